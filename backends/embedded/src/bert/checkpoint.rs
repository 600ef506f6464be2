//! A BERT-family encoder's weights, from its config.json and model.safetensors, rounded to int8.

use std::path::Path;

use decigate_sentence::bert::onnx::Tensor;
use decigate_sentence::bert::wiring::{self, Gelu, Lookup, SQUARE, Shape};
use serde::Deserialize;

use super::stages;
use super::tensor_file::TensorFile;
use crate::error::Error;
use crate::sentence::{Input, Network, Tables};

/// Names this rounding in a calibration's identity. Change it with the rounding.
pub(crate) const VERSION: &str = "int8/1";
const CONFIG: &str = "config.json";
/// A matrix has seven bits, so that its products cannot saturate on any processor.
const MATRIX_LEVELS: f32 = 63.0;
const WORD_LEVELS: f32 = 127.0;

#[derive(Deserialize)]
struct Family {
    model_type: String,
}

#[derive(Deserialize)]
struct Config {
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: u16,
    vocab_size: usize,
    type_vocab_size: usize,
    max_position_embeddings: usize,
    layer_norm_eps: f32,
    hidden_act: String,
    position_embedding_type: Option<String>,
    pad_token_id: Option<u16>,
    /// The row of the position table that a text's first token has.
    #[serde(skip)]
    first_position: usize,
}

struct Checkpoint {
    config: Config,
    file: TensorFile,
    weights: Vec<Tensor>,
}

/// A matrix in int8, with a scale for each row.
struct Rounded {
    levels: Vec<i8>,
    scales: Vec<f32>,
}

pub(crate) fn load(folder: &Path, config: &[u8], threads: usize) -> Result<Network, Error> {
    let config = Config::read(config)?;
    let shape = Shape {
        layers: config.num_hidden_layers,
        heads: config.num_attention_heads,
        epsilon: config.layer_norm_eps,
        lookup: Lookup::Outside,
        gelu: Gelu::Exact,
    };
    let mut checkpoint = Checkpoint {
        config,
        file: TensorFile::open(folder)?,
        weights: Vec::new(),
    };
    let tables = checkpoint.tables()?;
    checkpoint.add_normalisation("embeddings")?;
    for layer in 0..shape.layers {
        checkpoint.add_layer(&format!("encoder.layer.{layer}"))?;
    }
    Ok(Network {
        input: Input::Vectors(tables),
        copies: stages::load(wiring::graphs(shape), checkpoint.weights, threads)?,
    })
}

impl Config {
    fn read(bytes: &[u8]) -> Result<Self, Error> {
        let malformed = |error| Error::malformed(CONFIG, error);
        let refused = |fix: &str| Error::Setting {
            file: CONFIG,
            fix: format!("{fix}; export any other model to ONNX"),
        };
        let family: Family = serde_json::from_slice(bytes).map_err(malformed)?;
        let counts_from_padding = match family.model_type.as_str() {
            "bert" => false,
            "roberta" | "xlm-roberta" => true,
            _ => return Err(refused("model_type must be bert, roberta or xlm-roberta")),
        };
        let mut config: Self = serde_json::from_slice(bytes).map_err(malformed)?;
        if counts_from_padding {
            config.first_position = usize::from(config.pad_token_id.unwrap_or(1)) + 1;
        }
        if config.hidden_act != "gelu" {
            return Err(refused("hidden_act must be gelu"));
        }
        let positions = config.position_embedding_type.as_deref();
        if positions.is_some_and(|kind| kind != "absolute") {
            return Err(refused("position_embedding_type must be absolute"));
        }
        let heads = usize::from(config.num_attention_heads);
        if config.hidden_size.checked_rem(heads) != Some(0) {
            return Err(refused("num_attention_heads must divide hidden_size"));
        }
        Ok(config)
    }
}

impl Checkpoint {
    fn tables(&mut self) -> Result<Tables, Error> {
        let width = self.config.hidden_size;
        let name = |table| format!("embeddings.{table}_embeddings.weight");
        let words = self.rounded(&name("word"), [self.config.vocab_size, width], WORD_LEVELS)?;
        let kinds = [self.config.type_vocab_size, width];
        let kinds = self.file.numbers(&name("token_type"), &kinds)?;
        let positions = [self.config.max_position_embeddings, width];
        let positions = self.file.numbers(&name("position"), &positions)?;
        let mut places = Vec::new();
        for row in positions.chunks(width).skip(self.config.first_position) {
            // Every token is of the first kind.
            places.extend(row.iter().zip(&kinds).map(|(place, kind)| place + kind));
        }
        Ok(Tables {
            width,
            words: words.levels,
            scales: words.scales,
            places,
        })
    }

    fn add_layer(&mut self, name: &str) -> Result<(), Error> {
        let width = self.config.hidden_size;
        let wide = self.config.intermediate_size;
        for part in SQUARE {
            self.add_dense(&format!("{name}.{part}"), width, width)?;
        }
        self.add_normalisation(&format!("{name}.attention.output"))?;
        self.add_dense(&format!("{name}.intermediate.dense"), width, wide)?;
        self.add_dense(&format!("{name}.output.dense"), wide, width)?;
        self.add_normalisation(&format!("{name}.output"))
    }

    fn add_dense(&mut self, name: &str, inputs: usize, outputs: usize) -> Result<(), Error> {
        let rounded = self.rounded(&format!("{name}.weight"), [outputs, inputs], MATRIX_LEVELS)?;
        // The file has a row for each output, and the runtime wants one for each input.
        let mut transposed = Vec::with_capacity(rounded.levels.len());
        for input in 0..inputs {
            transposed.extend(rounded.levels.iter().skip(input).step_by(inputs));
        }
        let [matrix, scales] = wiring::matrix_names(name);
        self.weights.extend([
            Tensor::matrix(matrix, [inputs, outputs], transposed),
            Tensor::vector(scales, rounded.scales),
        ]);
        self.add_vector(format!("{name}.bias"), outputs)
    }

    fn add_normalisation(&mut self, name: &str) -> Result<(), Error> {
        self.add_vector(format!("{name}.LayerNorm.weight"), self.config.hidden_size)?;
        self.add_vector(format!("{name}.LayerNorm.bias"), self.config.hidden_size)
    }

    fn add_vector(&mut self, name: String, length: usize) -> Result<(), Error> {
        let numbers = self.file.numbers(&name, &[length])?;
        self.weights.push(Tensor::vector(name, numbers));
        Ok(())
    }

    /// Each row's largest number becomes the level `top`.
    fn rounded(&mut self, name: &str, shape: [usize; 2], top: f32) -> Result<Rounded, Error> {
        let mut levels = Vec::new();
        let mut scales = Vec::new();
        self.file.each_row(name, &shape, |row| {
            // Only now is the shape known to be the file's, and so safe to make room for.
            if levels.is_empty() {
                levels.reserve_exact(shape.iter().product());
            }
            let largest = row.iter().map(|number| number.abs()).fold(0.0, f32::max);
            let scale = (largest / top).max(f32::MIN_POSITIVE);
            levels.extend(row.iter().map(|number| (number / scale).round() as i8));
            scales.push(scale);
        })?;
        Ok(Rounded { levels, scales })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::{Duration, Instant};

    use decigate_specs::Reason;
    use serde_json::json;

    use super::*;
    use crate::testing::TinyBert;

    const POSITIONS: &str = "embeddings.position_embeddings.weight";

    async fn embedding(model: &TinyBert, text: &str) -> Result<Vec<Arc<[f32]>>, Reason> {
        let deadline = Instant::now() + Duration::from_secs(3600);
        let embedder = model.embedder().unwrap();
        embedder.passages("", vec![text.into()], deadline).await
    }

    #[tokio::test]
    async fn roberta_is_bert_with_its_positions_shifted() {
        let bert = embedding(&TinyBert::new(), "one two").await.unwrap();
        let mut roberta = TinyBert::new();
        roberta.config["model_type"] = json!("roberta");
        assert_ne!(embedding(&roberta, "one two").await.unwrap(), bert);
        let (shape, positions) = roberta.tensors.get_mut(POSITIONS).unwrap();
        positions.rotate_right(2 * shape[1]);
        assert_eq!(embedding(&roberta, "one two").await.unwrap(), bert);
    }

    #[tokio::test]
    async fn a_text_with_more_tokens_than_the_model_has_positions_is_refused() {
        let model = TinyBert::new();
        assert!(embedding(&model, &"one ".repeat(38)).await.is_ok());
        let refused = embedding(&model, &"one ".repeat(39)).await;
        assert_eq!(refused, Err(Reason::InputTooLong));
    }

    #[test]
    fn what_the_wiring_would_get_wrong_is_refused_by_name() {
        for (key, value, named) in [
            ("model_type", json!("mpnet"), "model_type"),
            ("hidden_act", json!("relu"), "hidden_act"),
            ("position_embedding_type", json!("rotary"), "absolute"),
            ("num_attention_heads", json!(0), "num_attention_heads"),
            ("num_hidden_layers", json!(3), "encoder.layer.2"),
            ("vocab_size", json!(1_u64 << 60), "word_embeddings"),
        ] {
            let mut model = TinyBert::new();
            model.config[key] = value;
            let error = model.embedder().err().unwrap().to_string();
            assert!(error.contains(named), "{error}");
        }
        let mut model = TinyBert::new();
        model.tensors.get_mut(POSITIONS).unwrap().1[5] = f32::NAN;
        let name = POSITIONS.into();
        assert_eq!(model.embedder().err(), Some(Error::Weights { name }));
    }

    #[test]
    fn a_cut_file_is_refused() {
        let folder = TinyBert::new().saved();
        let path = folder.path().join("model.safetensors");
        let whole = std::fs::read(&path).unwrap();
        assert!(TensorFile::open(folder.path()).is_ok());
        for length in [0, 20, whole.len() - 1] {
            std::fs::write(&path, &whole[..length]).unwrap();
            let error = TensorFile::open(folder.path()).err();
            assert!(matches!(error, Some(Error::Malformed { .. })), "{length}");
        }
    }
}
