//! MiniLM: its published files, and its weights, taken from its int8 ONNX export.

use std::collections::HashMap;

use decigate_policies::ModelProfile;
use prost::Message;

use crate::bert::onnx::{Graph, Model, Tensor};
use crate::bert::wiring::{self, Gelu, Lookup, Shape};
use crate::error::Error;
use crate::identity;

/// Each file's name here, its path in the publisher's repository, and its SHA-256.
pub const FILES: [[&str; 3]; 2] = [
    [
        "model.onnx",
        "onnx/model_quantized.onnx",
        "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    ],
    [
        "tokenizer.json",
        "tokenizer.json",
        "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    ],
];

/// Numbers in a hidden state.
pub const WIDTH: usize = 384;

/// On a gateway, whose stored calibrations rest on its exact numbers.
pub const SHAPE: Shape = Shape {
    layers: 6,
    heads: 12,
    epsilon: 1e-12,
    lookup: Lookup::InGraph,
    gelu: Gelu::Exact,
};

pub const DEVICE_SHAPE: Shape = Shape {
    gelu: Gelu::Approximate,
    ..SHAPE
};

/// What a calibration of MiniLM in this shape, on this runtime, is bound to.
pub fn pipeline(shape: Shape, runtime: &str, long_documents: bool) -> String {
    let files = FILES.map(|[name, _, sha256]| (name, sha256));
    let files = identity::of_files(ModelProfile::Embedding, files);
    let pooling = identity::of_pooling(long_documents);
    let recipe = match shape.gelu {
        Gelu::Exact => format!("{} {pooling}", wiring::VERSION),
        Gelu::Approximate => format!("{} tanh {pooling}", wiring::VERSION),
    };
    identity::of_pipeline(&files, runtime, &recipe)
}

/// A device's ONNX file, of all the stages. It has an output for each, in order.
pub fn in_one_graph(published: &[u8]) -> Result<Vec<u8>, Error> {
    let mut stages = wiring::graphs(DEVICE_SHAPE).into_iter();
    let mut whole: Graph = stages.next().unwrap_or_default();
    for stage in stages {
        whole.node.extend(stage.node);
        whole.output.extend(stage.output);
    }
    whole.take_weights(&mut weights(published)?);
    Ok(wiring::file(whole))
}

/// The graph's inputs by name, for tokens with their markers. Each is one row.
pub fn inputs(ids: &[u32]) -> [(&'static str, Vec<i64>); 3] {
    [
        ("input_ids", ids.iter().map(|&id| i64::from(id)).collect()),
        ("attention_mask", vec![1; ids.len()]),
        ("token_type_ids", vec![0; ids.len()]),
    ]
}

/// Under the names that the wiring uses.
pub fn weights(published: &[u8]) -> Result<Vec<Tensor>, Error> {
    let model = Model::decode(published).map_err(Error::graph)?;
    let Some(mut graph) = model.graph else {
        return Err(Error::graph("it has no graph"));
    };
    // The export numbered its matrices, so each is named after the node that used it.
    let mut new_names = HashMap::new();
    for node in &graph.node {
        if let Some(path) = node.name.strip_suffix("/MatMul_quant")
            && let Some(matrix) = node.input.get(1)
        {
            let dense = path.trim_start_matches('/').replace('/', ".");
            let old_names = [matrix.clone(), matrix.replace("_quantized", "_scale")];
            new_names.extend(old_names.into_iter().zip(wiring::matrix_names(&dense)));
        }
    }
    for tensor in &mut graph.initializer {
        if let Some(name) = new_names.remove(&tensor.name) {
            tensor.name = name;
        }
    }
    Ok(graph.initializer)
}
