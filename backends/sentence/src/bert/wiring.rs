//! BERT in the runtime's fused operators: fewer than half an export's nodes, and the same function.

use prost::Message;

use super::onnx::{Attribute, FLOAT, Graph, INT64, Model, Node, Opset, Port, Tensor};

/// Names this wiring in a calibration's identity. Change it with anything that changes a vector.
pub const VERSION: &str = "fused/1";
const MICROSOFT: &str = "com.microsoft";
/// The inputs that take the tokens' vectors and their positions', with [`Lookup::Outside`].
pub const LOOKED_UP: [&str; 2] = ["words", "places"];
/// The matrices of one layer that take and give a hidden state.
pub const SQUARE: [&str; 4] = [
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
];

#[derive(Clone, Copy)]
pub struct Shape {
    pub layers: usize,
    pub heads: u16,
    pub epsilon: f32,
    pub lookup: Lookup,
    pub gelu: Gelu,
}

/// How a layer's activation is computed.
#[derive(Clone, Copy)]
pub enum Gelu {
    Exact,
    /// By tanh. It is quicker, and its error is far below that of int8.
    Approximate,
}

/// Where tokens become vectors.
#[derive(Clone, Copy)]
pub enum Lookup {
    InGraph,
    Outside,
}

/// The names of a dense layer's int8 matrix and of its scales.
pub fn matrix_names(dense: &str) -> [String; 2] {
    ["quantized", "scale"].map(|part| format!("{dense}.weight_{part}"))
}

/// The graph of each stage, without the model's weights.
pub fn graphs(shape: Shape) -> Vec<Graph> {
    let mut wiring = Wiring {
        shape,
        graph: Graph::default(),
        count: 0,
    };
    let [tokens, places] = match shape.lookup {
        Lookup::InGraph => wiring.look_up(),
        Lookup::Outside => LOOKED_UP.map(|name| wiring.input(name, FLOAT)),
    };
    let mut states = wiring.normalised("embeddings", &tokens, &places);
    let mut graphs = vec![wiring.cut(&states)];
    for layer in 0..shape.layers {
        wiring.input(&states, FLOAT);
        states = wiring.layer(&format!("encoder.layer.{layer}"), &states);
        graphs.push(wiring.cut(&states));
    }
    graphs
}

/// A graph of this wiring, as a runtime loads it.
pub fn file(graph: Graph) -> Vec<u8> {
    let opsets = [("", 13), (MICROSOFT, 1)].map(|(domain, version)| Opset {
        domain: domain.into(),
        version,
    });
    let model = Model {
        ir_version: 8,
        graph: Some(graph),
        opset_import: opsets.into(),
    };
    model.encode_to_vec()
}

/// Each method adds to the graph, and returns the name of its result.
struct Wiring {
    shape: Shape,
    graph: Graph,
    /// Nodes added so far, to any stage.
    count: usize,
}

impl Wiring {
    /// Ends a stage.
    fn cut(&mut self, output: &str) -> Graph {
        Graph {
            name: VERSION.into(),
            output: vec![Port::new(output, FLOAT)],
            ..std::mem::take(&mut self.graph)
        }
    }

    fn input(&mut self, name: &str, element: i32) -> String {
        self.graph.input.push(Port::new(name, element));
        name.into()
    }

    /// The tokens' vectors, and their positions'.
    fn look_up(&mut self) -> [String; 2] {
        let ids = self.input("input_ids", INT64);
        let mask = self.input("attention_mask", INT64);
        let kinds = self.input("token_type_ids", INT64);
        self.graph.initializer.push(Tensor {
            name: "one".into(),
            data_type: INT64,
            raw_data: 1_i64.to_le_bytes().into(),
            ..Tensor::default()
        });
        // A text is never padded, so counting its mask gives each token's position.
        let exclusive = Attribute::int("exclusive", 1);
        let positions = self.add("", "CumSum", &[&mask, "one"], Some(exclusive));
        let words = self.rows("word", &ids);
        let kinds = self.rows("token_type", &kinds);
        let places = self.rows("position", &positions);
        [self.add("", "Add", &[&words, &kinds], None), places]
    }

    fn rows(&mut self, table: &str, ids: &str) -> String {
        let [weights, scale, zero] = ["quantized", "scale", "zero_point"]
            .map(|part| format!("embeddings.{table}_embeddings.weight_{part}"));
        let rows = self.add("", "Gather", &[&weights, ids], None);
        self.add("", "DequantizeLinear", &[&rows, &scale, &zero], None)
    }

    fn layer(&mut self, name: &str, input: &str) -> String {
        let [query, key, value, projection] = SQUARE.map(|part| format!("{name}.{part}"));
        let [query, key, value] = [query, key, value].map(|part| self.dense(&part, input));
        let attended = self.add(
            MICROSOFT,
            "MultiHeadAttention",
            &[&query, &key, &value],
            Some(Attribute::int("num_heads", self.shape.heads.into())),
        );
        let projected = self.dense(&projection, &attended);
        let middle = self.normalised(&format!("{name}.attention.output"), &projected, input);
        let widened = self.dense(&format!("{name}.intermediate.dense"), &middle);
        let gelu = match self.shape.gelu {
            Gelu::Exact => "Gelu",
            Gelu::Approximate => "FastGelu",
        };
        let activated = self.add(MICROSOFT, gelu, &[&widened], None);
        let narrowed = self.dense(&format!("{name}.output.dense"), &activated);
        self.normalised(&format!("{name}.output"), &narrowed, &middle)
    }

    fn dense(&mut self, name: &str, input: &str) -> String {
        let [weights, scale] = matrix_names(name);
        let inputs = [input, &weights, &scale, "", &format!("{name}.bias")];
        self.add(MICROSOFT, "DynamicQuantizeMatMul", &inputs, None)
    }

    fn normalised(&mut self, name: &str, input: &str, skip: &str) -> String {
        let [weight, bias] = ["weight", "bias"].map(|part| format!("{name}.LayerNorm.{part}"));
        self.add(
            MICROSOFT,
            "SkipLayerNormalization",
            &[input, skip, &weight, &bias],
            Some(Attribute::float("epsilon", self.shape.epsilon)),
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
        self.graph.node.push(Node {
            input: inputs.iter().map(|&input| input.into()).collect(),
            output: vec![name.clone()],
            name: name.clone(),
            op_type: operator.into(),
            attribute: attribute.into_iter().collect(),
            domain: domain.into(),
        });
        name
    }
}
