//! Reads a safetensors file a row at a time, so that it is never in memory whole.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::Metadata;

use crate::error::Error;

const FILE: &str = "model.safetensors";
/// A model that was saved with a task's head has its encoder under one of these.
const PREFIXES: [&str; 3] = ["", "bert.", "roberta."];

pub(super) struct TensorFile {
    file: BufReader<File>,
    header: Metadata,
    data_start: u64,
}

impl TensorFile {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let file = File::open(folder.join(FILE))?;
        let file_length = file.metadata()?.len();
        let mut file = BufReader::with_capacity(1 << 16, file);
        let mut header_length = [0; 8];
        file.read_exact(&mut header_length)
            .map_err(|error| Error::malformed(FILE, error))?;
        let header = file.by_ref().take(u64::from_le_bytes(header_length));
        let header: Metadata =
            serde_json::from_reader(header).map_err(|error| Error::malformed(FILE, error))?;
        let data_start = file.stream_position()?;
        if file_length.checked_sub(data_start) != Some(header.data_len() as u64) {
            return Err(Error::malformed(FILE, "its length is not its header's"));
        }
        Ok(Self {
            file,
            header,
            data_start,
        })
    }

    /// All of a tensor, which must have this shape.
    pub fn numbers(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        let mut numbers = Vec::new();
        self.each_row(name, shape, |row| numbers.extend_from_slice(row))?;
        Ok(numbers)
    }

    pub fn each_row(
        &mut self,
        name: &str,
        shape: &[usize],
        mut take: impl FnMut(&[f32]),
    ) -> Result<(), Error> {
        let unusable = || Error::Weights { name: name.into() };
        let info = PREFIXES
            .iter()
            .find_map(|prefix| self.header.info(&format!("{prefix}{name}")))
            .filter(|info| info.shape == shape && !shape.contains(&0))
            .ok_or_else(unusable)?;
        let (width, outer) = shape.split_last().ok_or_else(unusable)?;
        let (start, _) = info.data_offsets;
        self.file
            .seek(SeekFrom::Start(self.data_start + start as u64))?;
        let mut bytes = vec![0; width * info.dtype.bitsize() / 8];
        for _ in 0..outer.iter().product::<usize>() {
            self.file.read_exact(&mut bytes)?;
            match decode(info.dtype, &bytes) {
                Some(row) if row.iter().all(|number| number.is_finite()) => take(&row),
                _ => return Err(unusable()),
            }
        }
        Ok(())
    }
}

fn decode(kind: Dtype, bytes: &[u8]) -> Option<Vec<f32>> {
    let singles = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes);
    let halves = bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes);
    match kind {
        Dtype::F32 => Some(singles.collect()),
        Dtype::F16 => Some(halves.map(from_half).collect()),
        Dtype::BF16 => Some(halves.map(from_bfloat).collect()),
        _ => None,
    }
}

fn from_bfloat(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

fn from_half(bits: u16) -> f32 {
    let fraction = f32::from(bits & 0x3ff) / 1024.0;
    let magnitude = match (bits >> 10) & 0x1f {
        0 => fraction * 2_f32.powi(-14),
        0x1f => f32::NAN,
        exponent => (1.0 + fraction) * 2_f32.powi(i32::from(exponent) - 15),
    };
    if bits >> 15 == 1 {
        -magnitude
    } else {
        magnitude
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sixteen_bit_numbers_are_widened() {
        let halves = [0x3c00, 0xc100, 0x7bff, 0x0001].map(u16::to_le_bytes);
        let widened = decode(Dtype::F16, halves.as_flattened()).unwrap();
        assert_eq!(widened, [1.0, -2.5, 65504.0, 2_f32.powi(-24)]);
        assert_eq!(decode(Dtype::BF16, &[0x20, 0xc0]), Some(vec![-2.5]));
        assert_eq!(decode(Dtype::I8, &[1]), None);
    }
}
