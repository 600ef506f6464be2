//! BERT, built from its weights alone, with a stage for the embeddings and for each layer.

pub(crate) mod checkpoint;
pub(crate) mod export;
mod onnx;
mod stages;
mod tensor_file;
mod wiring;

pub(crate) use wiring::VERSION;
