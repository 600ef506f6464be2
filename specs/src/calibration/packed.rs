//! A matrix in JSON: its width, and its rows as little-endian `f32` in base64.

use base64::prelude::{BASE64_STANDARD, Engine};
use ndarray::Array2;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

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
    let bytes: Vec<_> = matrix
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect();
    Packed {
        width: matrix.ncols(),
        f32le: BASE64_STANDARD.encode(bytes),
    }
    .serialize(serializer)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Array2<f32>, D::Error> {
    let Packed { width, f32le } = Packed::deserialize(deserializer)?;
    let damaged =
        || D::Error::custom("the weights are damaged; run `decigate calibrate fit` again");
    let bytes = BASE64_STANDARD.decode(f32le).map_err(|_| damaged())?;
    let (chunks, []) = bytes.as_chunks() else {
        return Err(damaged());
    };
    let values: Vec<_> = chunks.iter().copied().map(f32::from_le_bytes).collect();
    let rows = values.len().checked_div(width).ok_or_else(damaged)?;
    Array2::from_shape_vec((rows, width), values).map_err(|_| damaged())
}
