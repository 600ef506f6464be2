//! A matrix in JSON: its width, and its rows as little-endian numbers in base64.

use base64::prelude::{BASE64_STANDARD, Engine};
use ndarray::Array2;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const DAMAGED: &str = "the weights are damaged; run `decigate calibrate fit` again";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Packed {
    width: usize,
    f32le: String,
}

pub(super) fn serialize<S: Serializer>(
    matrix: &Array2<f32>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    Packed {
        width: matrix.ncols(),
        f32le: encode(matrix, f32::to_le_bytes),
    }
    .serialize(serializer)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Array2<f32>, D::Error> {
    let Packed { width, f32le } = Packed::deserialize(deserializer)?;
    decode(width, &f32le, f32::from_le_bytes).ok_or_else(|| D::Error::custom(DAMAGED))
}

/// The same at half the size, as bfloat16: the upper two bytes of each `f32`.
pub(super) mod half {
    use super::*;

    #[derive(Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Halved {
        width: usize,
        bf16le: String,
    }

    /// The nearest value that is stored exactly.
    pub fn round(value: f32) -> f32 {
        f32::from_bits(value.to_bits().wrapping_add(0x8000) & 0xffff_0000)
    }

    pub fn serialize<S: Serializer>(
        matrix: &Array2<f32>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let upper = |value: f32| {
            let [_, _, low, high] = value.to_le_bytes();
            [low, high]
        };
        Halved {
            width: matrix.ncols(),
            bf16le: encode(matrix, upper),
        }
        .serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Array2<f32>, D::Error> {
        let Halved { width, bf16le } = Halved::deserialize(deserializer)?;
        let widen = |[low, high]: [u8; 2]| f32::from_le_bytes([0, 0, low, high]);
        decode(width, &bf16le, widen).ok_or_else(|| D::Error::custom(DAMAGED))
    }
}

fn encode<const BYTES: usize>(matrix: &Array2<f32>, write: fn(f32) -> [u8; BYTES]) -> String {
    let bytes: Vec<_> = matrix.iter().copied().flat_map(write).collect();
    BASE64_STANDARD.encode(bytes)
}

fn decode<const BYTES: usize>(
    width: usize,
    text: &str,
    read: fn([u8; BYTES]) -> f32,
) -> Option<Array2<f32>> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    let (chunks, []) = bytes.as_chunks() else {
        return None;
    };
    let values: Vec<_> = chunks.iter().copied().map(read).collect();
    let rows = values.len().checked_div(width)?;
    Array2::from_shape_vec((rows, width), values).ok()
}
