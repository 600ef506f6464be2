//! Gives each stage's graph its weights, and loads it.

use prost::Message;

use super::onnx::{Graph, Model, Opset, Tensor};
use super::wiring::MICROSOFT;
use crate::error::Error;
use crate::runtime;
use crate::sentence::Stages;

/// Copies of the model, which share the large weights.
pub(super) fn load(
    graphs: Vec<Graph>,
    mut weights: Vec<Tensor>,
    count: usize,
) -> Result<Vec<Stages>, Error> {
    let mut copies: Vec<_> = (0..count).map(|_| Stages::new()).collect();
    for mut graph in graphs {
        let nodes = &graph.node;
        let used = weights.extract_if(.., |tensor| {
            nodes.iter().any(|node| node.input.contains(&tensor.name))
        });
        graph.initializer.extend(used);
        let matrices = graph.initializer.iter().filter(|it| it.dims.len() == 2);
        let shared = matrices.filter_map(Tensor::to_value).collect();
        let opsets = [("", 13), (MICROSOFT, 1)].map(|(domain, version)| Opset {
            domain: domain.into(),
            version,
        });
        let model = Model {
            ir_version: 8,
            graph: Some(graph),
            opset_import: opsets.into(),
        };
        let sessions = runtime::sharing(&model.encode_to_vec(), shared, count)?;
        for (stages, session) in copies.iter_mut().zip(sessions) {
            stages.push(session);
        }
    }
    Ok(copies)
}
