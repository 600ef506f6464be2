//! Unit vectors, stored at one signed byte for each number.

use base64::prelude::{BASE64_STANDARD, Engine};
use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

/// A stored check and a fresh one give the same verdicts, since both are read from the bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub(super) struct Directions {
    bytes: Vec<u8>,
    rows: Array2<f32>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    width: usize,
    i8: String,
}

#[derive(Debug, thiserror::Error)]
#[error("the clause check's centroids are damaged; run `decigate calibrate fit` again")]
pub(super) struct Damaged;

impl Directions {
    pub fn new(vectors: ArrayView2<f32>) -> Result<Self, Damaged> {
        let mut bytes = Vec::with_capacity(vectors.len());
        for vector in vectors.rows() {
            let largest = vector.fold(0.0_f32, |largest, value| largest.max(value.abs()));
            let rounded = vector
                .iter()
                .map(|value| (value / largest * 127.0).round() as i8);
            bytes.extend(rounded.map(i8::cast_unsigned));
        }
        Self::from_bytes(bytes, vectors.ncols())
    }

    pub fn from_bytes(bytes: Vec<u8>, width: usize) -> Result<Self, Damaged> {
        let count = bytes.len().checked_div(width).ok_or(Damaged)?;
        let values = bytes
            .iter()
            .map(|byte| f32::from(byte.cast_signed()))
            .collect();
        let mut rows = Array2::from_shape_vec((count, width), values).map_err(|_| Damaged)?;
        normalise(&mut rows);
        Ok(Self { bytes, rows })
    }

    pub fn len(&self) -> usize {
        self.rows.nrows()
    }

    pub fn width(&self) -> usize {
        self.rows.ncols()
    }

    pub fn rows(&self) -> ArrayView2<'_, f32> {
        self.rows.view()
    }
}

/// Scales each row to unit length. A row of zeros stays as it is.
pub(super) fn normalise(rows: &mut Array2<f32>) {
    for mut row in rows.rows_mut() {
        row /= row.dot(&row).sqrt().max(f32::EPSILON);
    }
}

/// A row for each of `embeddings`, with its cosine to each of `directions`.
pub(super) fn cosines(embeddings: ArrayView2<f32>, directions: ArrayView2<f32>) -> Array2<f32> {
    // A matrix product first copies its operands, which pays only for many rows.
    if embeddings.nrows() >= 8 {
        return embeddings.dot(&directions.t());
    }
    let shape = (embeddings.nrows(), directions.nrows());
    Array2::from_shape_fn(shape, |(row, column)| {
        embeddings.row(row).dot(&directions.row(column))
    })
}

impl TryFrom<Stored> for Directions {
    type Error = Damaged;

    fn try_from(stored: Stored) -> Result<Self, Damaged> {
        let bytes = BASE64_STANDARD.decode(stored.i8).map_err(|_| Damaged)?;
        Self::from_bytes(bytes, stored.width)
    }
}

impl From<Directions> for Stored {
    fn from(directions: Directions) -> Self {
        Self {
            width: directions.width(),
            i8: BASE64_STANDARD.encode(directions.bytes),
        }
    }
}
