//! MiniLM's published weights, wired with the runtime's fused operators: fewer than half the nodes, and the same function.

use ort::session::Session;
use prost::Message;

use super::onnx::{
    Attribute, FLOAT, Graph, INT64, Model, Node, Opset, Port, PortType, Tensor, TensorType,
};
use crate::pass::Stages;
use crate::{Error, runtime};

/// Names this wiring in a calibration's identity. Change it with the wiring.
pub(super) const VERSION: &str = "fused/1";
const LAYERS: usize = 6;
const HEADS: i64 = 12;
const EPSILON: f32 = 1e-12;
const MICROSOFT: &str = "com.microsoft";

/// Copies of the model, with a stage for each layer. They share the large weights.
pub(super) fn copies(published: &[u8], count: usize) -> Result<Vec<Stages>, Error> {
    let unusable = || {
        Error("MiniLM's file is not laid out as expected; run `decigate models pull minilm`".into())
    };
    let Graph {
        node: old,
        initializer: mut weights,
        ..
    } = Model::decode(published)
        .ok()
        .and_then(|model| model.graph)
        .ok_or_else(unusable)?;
    let one = 1i64.to_le_bytes().into();
    weights.push(Tensor {
        name: "one".into(),
        data_type: INT64,
        raw_data: one,
        ..Tensor::default()
    });
    let port = |name: &str, elem_type| Port {
        name: name.into(),
        kind: Some(PortType {
            tensor: Some(TensorType { elem_type }),
        }),
    };

    let mut wiring = Wiring {
        old: &old,
        nodes: Vec::new(),
        count: 0,
    };
    let mut input = ["input_ids", "attention_mask", "token_type_ids"]
        .map(|name| port(name, INT64))
        .into();
    let mut states = wiring.embeddings();
    let mut copies: Vec<_> = (0..count).map(|_| Stages::new()).collect();
    for layer in 0..LAYERS {
        states = wiring
            .layer(&format!("encoder.layer.{layer}"), &states)
            .ok_or_else(unusable)?;
        let node = std::mem::take(&mut wiring.nodes);
        let initializer = weights.extract_if(.., |tensor| {
            node.iter().any(|node| node.input.contains(&tensor.name))
        });
        let initializer = initializer.collect();
        let output = vec![port(&states, FLOAT)];
        let stage = sessions(
            Graph {
                node,
                name: VERSION.into(),
                initializer,
                input,
                output,
            },
            count,
        )?;
        copies
            .iter_mut()
            .zip(stage)
            .for_each(|(stages, session)| stages.push(session));
        input = vec![port(&states, FLOAT)];
    }
    Ok(copies)
}

fn sessions(graph: Graph, count: usize) -> Result<Vec<Session>, Error> {
    let shared = graph
        .initializer
        .iter()
        .filter(|tensor| tensor.dims.len() == 2)
        .filter_map(Tensor::to_value)
        .collect();
    let opset_import = vec![
        Opset {
            domain: String::new(),
            version: 13,
        },
        Opset {
            domain: MICROSOFT.into(),
            version: 1,
        },
    ];
    runtime::sharing(
        &Model {
            ir_version: 8,
            graph: Some(graph),
            opset_import,
        }
        .encode_to_vec(),
        shared,
        count,
    )
}

/// Each method adds nodes, and returns the name of their result.
struct Wiring<'a> {
    old: &'a [Node],
    nodes: Vec<Node>,
    /// Nodes added so far, to any stage.
    count: usize,
}

impl Wiring<'_> {
    fn embeddings(&mut self) -> String {
        // A text is never padded, so counting its mask gives each token's position.
        let positions = self.add(
            "",
            "CumSum",
            &["attention_mask", "one"],
            Some(Attribute::int("exclusive", 1)),
        );
        let [words, kinds, places] = [
            ("word", "input_ids"),
            ("token_type", "token_type_ids"),
            ("position", &positions),
        ]
        .map(|(table, ids)| {
            let [weights, scale, zero] = ["quantized", "scale", "zero_point"]
                .map(|part| format!("embeddings.{table}_embeddings.weight_{part}"));
            let rows = self.add("", "Gather", &[&weights, ids], None);
            self.add("", "DequantizeLinear", &[&rows, &scale, &zero], None)
        });
        let tokens = self.add("", "Add", &[&words, &kinds], None);
        self.normalised("embeddings", &tokens, &places)
    }

    fn layer(&mut self, name: &str, input: &str) -> Option<String> {
        let [query, key, value] = ["query", "key", "value"]
            .map(|part| self.dense(&format!("{name}.attention.self.{part}"), input));
        let attended = self.add(
            MICROSOFT,
            "MultiHeadAttention",
            &[&query?, &key?, &value?],
            Some(Attribute::int("num_heads", HEADS)),
        );
        let projected = self.dense(&format!("{name}.attention.output.dense"), &attended)?;
        let middle = self.normalised(&format!("{name}.attention.output"), &projected, input);
        let widened = self.dense(&format!("{name}.intermediate.dense"), &middle)?;
        let activated = self.add(MICROSOFT, "Gelu", &[&widened], None);
        let narrowed = self.dense(&format!("{name}.output.dense"), &activated)?;
        Some(self.normalised(&format!("{name}.output"), &narrowed, &middle))
    }

    fn dense(&mut self, name: &str, input: &str) -> Option<String> {
        // The export numbered its matrices, so each is found through the node that used it.
        let is_it = |node: &&Node| node.name.replace('/', ".") == format!(".{name}.MatMul_quant");
        let weights = self.old.iter().find(is_it)?.input.get(1)?;
        let scale = weights.replace("_quantized", "_scale");
        Some(self.add(
            MICROSOFT,
            "DynamicQuantizeMatMul",
            &[input, weights, &scale, "", &format!("{name}.bias")],
            None,
        ))
    }

    fn normalised(&mut self, name: &str, input: &str, skip: &str) -> String {
        let [weight, bias] = ["weight", "bias"].map(|part| format!("{name}.LayerNorm.{part}"));
        let epsilon = Attribute {
            name: "epsilon".into(),
            f: Some(EPSILON),
            i: None,
            kind: FLOAT,
        };
        self.add(
            MICROSOFT,
            "SkipLayerNormalization",
            &[input, skip, &weight, &bias],
            Some(epsilon),
        )
    }

    fn add(
        &mut self,
        domain: &str,
        operator: &str,
        inputs: &[&str],
        attribute: Option<Attribute>,
    ) -> String {
        self.count += 1;
        let name = format!("{operator}{}", self.count);
        let input = inputs.iter().map(|&input| input.into()).collect();
        let output = vec![name.clone()];
        let attribute = attribute.into_iter().collect();
        self.nodes.push(Node {
            input,
            output,
            name: name.clone(),
            op_type: operator.into(),
            attribute,
            domain: domain.into(),
        });
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::{Assets, Listing};
    use crate::pass::Pass;

    #[tokio::test]
    async fn the_rewired_graph_gives_what_the_published_one_does() {
        crate::testing::runtime();
        let assets = Assets::locate().unwrap();
        let listing = Listing::find("minilm", &Default::default()).unwrap();
        assets.pull(&listing, None, None).await.unwrap();
        let path = assets.folder(&listing).join("model.onnx");
        let mut published = vec![runtime::session(&path).unwrap()];
        let mut rewired = copies(&std::fs::read(&path).unwrap(), 2).unwrap();
        let states = |stages: &mut Stages, ids: &[i64]| -> Vec<f32> {
            Pass::new(ids.into(), true)
                .unwrap()
                .finish(stages)
                .unwrap()
                .states()
                .unwrap()
                .flatten()
                .copied()
                .collect()
        };
        let cosine = |a: &[f32], b: &[f32]| {
            let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
            dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
        };
        let mut random = fastrand::Rng::with_seed(8);
        for length in [3, 17, 256] {
            let mut ids: Vec<_> = (0..length).map(|_| random.i64(2000..9000)).collect();
            let theirs = states(&mut published, &ids);
            let ours = states(&mut rewired[0], &ids);
            // A last-bit difference can tip an int8 rounding, so the two are close and not equal.
            assert!(
                cosine(&theirs, &ours) > 0.98,
                "{length}: {}",
                cosine(&theirs, &ours)
            );
            assert_eq!(ours, states(&mut rewired[1], &ids));
            ids.reverse();
            assert!(cosine(&theirs, &states(&mut rewired[0], &ids)) < 0.95);
        }
    }
}
