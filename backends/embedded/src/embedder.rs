//! Sentence models. Each text runs alone and unpadded, so a vector never depends on what else is in flight.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use decigate_backend_api::{Ask, Asked, Reading, Readings, Wants};
use decigate_rulepacks::Text;
use decigate_rulepacks::gate::{self, Findings, Token};
use decigate_specs::calibration::{Evidence, WINDOW_STRIDE, WINDOW_TOKENS};
use decigate_specs::{Question, QuestionType, Reason, json};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokenizers::Tokenizer;

use crate::Error;
use crate::pass::{Pass, Stages};
use crate::workers::Workers;

/// Word pieces in one run, besides the two markers.
const MAX_TOKENS: usize = 254;
const MAX_DOCUMENT_TOKENS: usize = 32_768;
/// Text longer than this for each token allowed is refused before it is tokenised.
const MAX_BYTES_PER_TOKEN: usize = 32;
const USUAL_BYTES_PER_TOKEN: usize = 4;
/// Spreads cosines into probabilities. They only rank options, and are reported as uncalibrated.
const SIMILARITY_TEMPERATURE: f64 = 0.05;
const MAX_CACHED_OPTIONS: usize = 8192;

pub(crate) struct Embedder {
    graph: Arc<Graph>,
    workers: Workers<Stages>,
    /// Vectors of option texts, by digest.
    options: Mutex<HashMap<blake3::Hash, Arc<[f32]>>>,
}

struct Graph {
    tokenizer: Tokenizer,
    /// The markers that the tokenizer puts before and after a text.
    markers: [u32; 2],
    takes_token_types: bool,
}

impl Embedder {
    /// Names how a text becomes evidence. Change it whenever that changes.
    pub fn recipe(long_documents: bool) -> String {
        let windows = if long_documents {
            format!("windows {WINDOW_TOKENS}/{WINDOW_STRIDE}")
        } else {
            "whole".into()
        };
        format!("mean-pooled/1 {} {windows}", json::PLAIN_TEXT_VERSION)
    }

    pub fn new(tokenizer: &[u8], copies: Vec<Stages>) -> Result<Self, Error> {
        let unusable = |error| Error(format!("the tokenizer is not usable: {error}"));
        let mut tokenizer = Tokenizer::from_bytes(tokenizer).map_err(unusable)?;
        // Published files pad and silently cut; and a caller's "[SEP]" must stay text.
        tokenizer
            .with_padding(None)
            .with_truncation(None)
            .map_err(unusable)?;
        tokenizer.set_encode_special_tokens(true);
        let markers = tokenizer
            .encode("", true)
            .map_err(unusable)?
            .get_ids()
            .try_into();
        let markers =
            markers.map_err(|_| unusable("it must mark the start and end of a text".into()))?;
        let takes_token_types = copies.iter().any(Pass::needs_token_types);
        let graph = Arc::new(Graph {
            tokenizer,
            markers,
            takes_token_types,
        });
        Ok(Self {
            graph,
            workers: Workers::start(copies)?,
            options: Mutex::default(),
        })
    }

    /// Embeds the state once for all its questions.
    pub async fn answer(&self, ask: &Ask<'_>) -> Readings {
        let answerable = |asked: &Asked<'_>| match asked.wants {
            Wants::Embedding => true,
            Wants::Ranking => asked.question.kind() == QuestionType::Choice,
            Wants::Scores => false,
        };
        let evidence = match ask.questions.iter().any(answerable) {
            true => self.evidence(ask).await.map(Arc::new),
            false => Err(Reason::NeedsLabels),
        };
        let mut readings = Readings::default();
        for asked in ask.questions {
            let evidence = match &evidence {
                _ if !answerable(asked) => Err(Reason::NeedsLabels),
                Ok(evidence) if asked.wants == Wants::Ranking => self
                    .rank(ask.tenant, asked.question, evidence)
                    .await
                    .map(Arc::new),
                evidence => evidence.clone(),
            };
            readings.each.push(evidence.map(Reading::of));
        }
        readings
    }

    pub async fn scan(
        &self,
        tenant: &str,
        model: Arc<gate::Model>,
        pieces: Vec<String>,
        deadline: Instant,
    ) -> Findings {
        let graph = self.graph.clone();
        let scanning = self.workers.run(tenant, move |stages| {
            let text = Text::new(pieces.into_iter().map(Into::into).collect());
            Ok(model.scan(
                &text,
                &mut TokenReader {
                    graph: &graph,
                    stages,
                    deadline: Some(deadline),
                },
            ))
        });
        tokio::time::timeout_at(deadline.into(), scanning)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or(Findings::FAILED)
    }

    /// Lends the model to long work on token vectors, such as refitting the gate.
    pub async fn lend<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn gate::Encode) -> T + Send + 'static,
    ) -> Result<T, Reason> {
        let graph = self.graph.clone();
        self.workers
            .run("", move |stages| {
                Ok(work(&mut TokenReader {
                    graph: &graph,
                    stages,
                    deadline: None,
                }))
            })
            .await
    }

    async fn evidence(&self, ask: &Ask<'_>) -> Result<Evidence, Reason> {
        let text = json::plain_text(ask.state).into_owned();
        if !ask.long_documents {
            return self.embed(ask.tenant, text).await.map(Evidence::Embedding);
        }
        let graph = self.graph.clone();
        let ids = self
            .workers
            .run(ask.tenant, move |_| {
                graph.tokens(&text, MAX_DOCUMENT_TOKENS)
            })
            .await?;
        // The last window ends at the last token, so every token is read, in a window of full length.
        let last = ids.len().saturating_sub(WINDOW_TOKENS);
        let windows = (0..last).step_by(WINDOW_STRIDE).chain([last]).map(|start| {
            let window: Vec<_> = ids
                .iter()
                .skip(start)
                .take(WINDOW_TOKENS)
                .copied()
                .collect();
            self.pooled(
                ask.tenant,
                window.len() * USUAL_BYTES_PER_TOKEN,
                move |graph| graph.pass(&window),
            )
        });
        stream::iter(windows.collect::<Vec<_>>())
            .buffered(4)
            .try_collect()
            .await
            .map(Evidence::Windows)
    }

    async fn embed(&self, tenant: &str, text: String) -> Result<Vec<f32>, Reason> {
        self.pooled(tenant, text.len(), move |graph| {
            graph.pass(&graph.tokens(&text, MAX_TOKENS)?)
        })
        .await
    }

    /// Runs a pass one stage at a time. It is begun on the model's thread, since tokenising is work too.
    async fn pooled(
        &self,
        tenant: &str,
        size: usize,
        begin: impl Fn(&Graph) -> Result<Pass, Reason> + Send + 'static,
    ) -> Result<Vec<f32>, Reason> {
        let graph = self.graph.clone();
        let mut begun = None;
        let step = move |stages: &mut Stages| {
            let pass = begun.take().map_or_else(|| begin(&graph), Ok)?;
            let pass = begun.insert(pass);
            pass.advance(stages)?.then(|| pass.pooled()).transpose()
        };
        self.workers.run_in_steps(tenant, size, step).await
    }

    /// Invariant 10: similarity may rank a choice's options, and nothing else.
    async fn rank(
        &self,
        tenant: &str,
        question: &Question,
        state: &Evidence,
    ) -> Result<Evidence, Reason> {
        let windows = match state {
            Evidence::Embedding(vector) => std::slice::from_ref(vector),
            Evidence::Windows(windows) => windows,
            Evidence::Scores(_) => return Err(Reason::Unsupported),
        };
        let mut weights = Vec::new();
        for (label, description) in question.classes().zip(question.descriptions()) {
            let label = label.replace(['_', '-'], " ");
            let description = json::plain_text(description);
            let option = self
                .option(
                    tenant,
                    if description.is_empty() {
                        label
                    } else {
                        format!("{label}: {description}")
                    },
                )
                .await?;
            let cosine = |window: &Vec<f32>| {
                window
                    .iter()
                    .zip(option.iter())
                    .map(|(a, b)| a * b)
                    .sum::<f32>()
            };
            weights.push(
                (f64::from(windows.iter().map(cosine).fold(-1.0, f32::max))
                    / SIMILARITY_TEMPERATURE)
                    .exp(),
            );
        }
        let total: f64 = weights.iter().sum();
        Ok(Evidence::Scores(
            weights.into_iter().map(|weight| weight / total).collect(),
        ))
    }

    async fn option(&self, tenant: &str, text: String) -> Result<Arc<[f32]>, Reason> {
        // Keyed by tenant too: a quick answer must not show what another tenant has asked.
        let key = blake3::hash(format!("{tenant}\n{text}").as_bytes());
        if let Some(vector) = self.options.lock().get(&key) {
            return Ok(vector.clone());
        }
        let vector: Arc<[f32]> = match self.embed(tenant, text).await {
            Err(Reason::InputTooLong | Reason::EmptyInput) => return Err(Reason::Unsupported),
            vector => vector?.into(),
        };
        let mut options = self.options.lock();
        if options.len() == MAX_CACHED_OPTIONS {
            options.clear();
        }
        options.insert(key, vector.clone());
        Ok(vector)
    }
}

impl Graph {
    fn tokens(&self, text: &str, limit: usize) -> Result<Vec<u32>, Reason> {
        if text.len() > limit * MAX_BYTES_PER_TOKEN {
            return Err(Reason::InputTooLong);
        }
        let encoding = self
            .tokenizer
            .encode_fast(text, false)
            .map_err(|_| Reason::Unsupported)?;
        match encoding.len() {
            0 => Err(Reason::EmptyInput),
            count if count > limit => Err(Reason::InputTooLong),
            _ => Ok(encoding.get_ids().into()),
        }
    }

    fn pass(&self, ids: &[u32]) -> Result<Pass, Reason> {
        let [start, end] = self.markers;
        Pass::new(
            [start]
                .iter()
                .chain(ids)
                .chain(&[end])
                .map(|&id| id.into())
                .collect(),
            self.takes_token_types,
        )
    }
}

struct TokenReader<'a> {
    graph: &'a Graph,
    stages: &'a mut Stages,
    deadline: Option<Instant>,
}

impl gate::Encode for TokenReader<'_> {
    fn encode(&mut self, text: &str) -> Option<Vec<Token>> {
        let encoding = self.graph.tokenizer.encode(text, false).ok()?;
        if encoding.len() > MAX_TOKENS
            || self
                .deadline
                .is_some_and(|deadline| Instant::now() > deadline)
        {
            return None;
        }
        let tokens = encoding.get_ids().iter().zip(encoding.get_offsets());
        let token = |((&id, &(start, end)), vector): (_, &[f32])| Token {
            id,
            start,
            end,
            vector: vector.into(),
        };
        let pass = self
            .graph
            .pass(encoding.get_ids())
            .ok()?
            .finish(self.stages)
            .ok()?;
        Some(tokens.zip(pass.states().ok()?.skip(1)).map(token).collect())
    }
}
