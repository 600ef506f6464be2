//! What a loaded sentence model can be asked, and how each request is queued.

use std::sync::Arc;
use std::time::Instant;

use decigate_backend_api::{Ask, Readings};
use decigate_rulepacks::Text;
use decigate_rulepacks::gate::{self, Findings};
use decigate_sentence::{Embeds, MAX_DOCUMENT_TOKENS, windows};
use decigate_specs::Reason;
use decigate_specs::calibration::Evidence;
use futures::{StreamExt, TryStreamExt, stream};
use quick_cache::sync::Cache;

use super::admission::Admission;
use super::batch::{Batch, Passage};
use super::pass::{Network, Stages};
use super::reader::{Reader, TokenReader};
use crate::error::Error;
use crate::workers::{Length, ROUND, Workers};

const MAX_CACHED_OPTIONS: usize = 8192;
/// A document or a list of passages with more bytes than this is a long job.
const LONG_JOB: usize = 8 * ROUND;
/// Batches that a short job queues at once. Many requests share a tenant's lane.
const SHORT_JOB_BATCHES: usize = 2;

pub(crate) struct Embedder {
    reader: Arc<Reader>,
    workers: Workers<Stages>,
    admission: Arc<Admission>,
    /// Whether the graph has a stage for its embeddings and for each layer.
    has_layers: bool,
    /// Vectors of option texts, by digest.
    options: Cache<blake3::Hash, Arc<[f32]>>,
}

/// The model, in one tenant's turn and until one request's deadline.
struct Serving<'a> {
    embedder: &'a Embedder,
    tenant: &'a str,
    deadline: Instant,
}

impl Embedder {
    pub fn new(tokenizer: &[u8], prefix: &str, network: Network) -> Result<Self, Error> {
        let Network { input, copies } = network;
        Ok(Self {
            reader: Arc::new(Reader::new(tokenizer, prefix, input)?),
            admission: Arc::new(Admission::new(copies.len())),
            has_layers: copies.iter().all(|stages| stages.len() > 1),
            workers: Workers::start(copies)?,
            options: Cache::new(MAX_CACHED_OPTIONS),
        })
    }

    pub async fn answer(&self, ask: &Ask<'_>, deadline: Instant) -> Readings {
        let serving = Serving {
            embedder: self,
            tenant: ask.tenant,
            deadline,
        };
        decigate_sentence::answer(&serving, ask).await
    }

    pub async fn passages(
        &self,
        tenant: &str,
        passages: Vec<String>,
        deadline: Instant,
    ) -> Result<Vec<Arc<[f32]>>, Reason> {
        let passages: Vec<_> = passages.into_iter().map(Passage::Part).collect();
        let vectors = if size_of_all(&passages) <= LONG_JOB {
            self.embed_each(tenant, Length::Short, passages).await?
        } else {
            let tokenise = |reader: &Reader| {
                let tokens = passages.into_iter().map(|text| text.into_tokens(reader));
                tokens.map(|ids| ids.map(Passage::Tokens)).collect()
            };
            self.long_job(tenant, deadline, tokenise).await?
        };
        Ok(vectors.into_iter().map(Arc::from).collect())
    }

    pub async fn scan(
        &self,
        tenant: &str,
        model: Arc<gate::Model>,
        pieces: Vec<String>,
        deadline: Instant,
    ) -> Findings {
        let scanning = self.with_tokens(tenant, Some(deadline), move |tokens| {
            let text = Text::new(pieces.into_iter().map(Into::into).collect());
            model.scan(&text, tokens)
        });
        match tokio::time::timeout_at(deadline.into(), scanning).await {
            Ok(Ok(findings)) => findings,
            _ => Findings::FAILED,
        }
    }

    /// Lends the model to work on token vectors.
    pub async fn with_tokens<T: Send + 'static>(
        &self,
        tenant: &str,
        deadline: Option<Instant>,
        work: impl FnOnce(&mut dyn gate::Encode) -> T + Send + 'static,
    ) -> Result<T, Reason> {
        let reader = self.reader.clone();
        let job = move |stages: &mut Stages| {
            Ok(work(&mut TokenReader {
                reader: &reader,
                stages,
                deadline,
            }))
        };
        self.workers.run(tenant, job).await
    }

    async fn document(
        &self,
        tenant: &str,
        text: String,
        deadline: Instant,
    ) -> Result<Vec<Vec<f32>>, Reason> {
        let is_long = text.len() > LONG_JOB;
        let tokenise = move |reader: &Reader| {
            let ids = reader.tokeniser.some_tokens(&text, MAX_DOCUMENT_TOKENS)?;
            Ok(windows(&ids).into_iter().map(Passage::Tokens).collect())
        };
        if is_long {
            return self.long_job(tenant, deadline, tokenise).await;
        }
        let reader = self.reader.clone();
        let windows = self.workers.run(tenant, move |_| tokenise(&reader)).await?;
        self.embed_each(tenant, Length::Short, windows).await
    }

    async fn long_job(
        &self,
        tenant: &str,
        deadline: Instant,
        tokenise: impl FnOnce(&Reader) -> Result<Vec<Passage>, Reason> + Send + 'static,
    ) -> Result<Vec<Vec<f32>>, Reason> {
        let turn = self.admission.turn(tenant).await;
        let reader = self.reader.clone();
        // This takes longer than a round, so it stays off the model's threads. It cannot be
        // stopped, so it keeps the turn even if the caller gives up.
        let tokenising = tokio::task::spawn_blocking(move || (tokenise(&reader), turn));
        let (passages, _turn) = tokenising.await.map_err(|_| Reason::BackendUnavailable)?;
        let passages = passages?;
        self.admission
            .admit(size_of_all(&passages), Instant::now(), deadline)?;
        self.embed_each(tenant, Length::Long, passages).await
    }

    async fn embed(&self, tenant: &str, text: String) -> Result<Vec<f32>, Reason> {
        let passages = vec![Passage::Whole(text)];
        let mut vectors = self.embed_each(tenant, Length::Short, passages).await?;
        vectors.pop().ok_or(Reason::BackendInvalid)
    }

    async fn embed_each(
        &self,
        tenant: &str,
        length: Length,
        passages: Vec<Passage>,
    ) -> Result<Vec<Vec<f32>>, Reason> {
        let at_once = match length {
            Length::Short => SHORT_JOB_BATCHES,
            // A thread that ends a batch finds the next one waiting.
            Length::Long => 2 * self.workers.threads(),
        };
        // Even a few passages are shared out, so that no thread idles while a caller waits.
        let room = size_of_all(&passages).div_ceil(at_once).min(ROUND);
        let mut runs = Vec::new();
        for batch in Batch::split(passages, room) {
            runs.push(self.run(tenant, length, batch));
        }
        stream::iter(runs).buffered(at_once).try_concat().await
    }

    async fn run(
        &self,
        tenant: &str,
        length: Length,
        mut batch: Batch,
    ) -> Result<Vec<Vec<f32>>, Reason> {
        let reader = self.reader.clone();
        let admission = self.admission.clone();
        let size = batch.size;
        let step = move |stages: &mut Stages| {
            let vectors = batch.step(&reader, stages)?;
            if vectors.is_some() && length == Length::Long {
                admission.measured(size, batch.busy, Instant::now());
            }
            Ok(vectors)
        };
        self.workers.run_in_steps(tenant, length, size, step).await
    }
}

impl Embeds for Serving<'_> {
    async fn whole(&self, text: String) -> Result<Evidence, Reason> {
        let embedder = self.embedder;
        if embedder.has_layers {
            let layers = embedder.run(self.tenant, Length::Short, Batch::of_layers(text));
            Ok(Evidence::Layers(layers.await?))
        } else {
            let vector = embedder.embed(self.tenant, text).await?;
            Ok(Evidence::Embedding(vector))
        }
    }

    async fn document(&self, text: String) -> Result<Vec<Vec<f32>>, Reason> {
        let embedder = self.embedder;
        embedder.document(self.tenant, text, self.deadline).await
    }

    async fn option(&self, text: String) -> Result<Arc<[f32]>, Reason> {
        let Self {
            embedder, tenant, ..
        } = self;
        // Keyed by tenant too: a quick answer must not show what another tenant has asked.
        let key = blake3::hash(format!("{tenant}\n{text}").as_bytes());
        if let Some(vector) = embedder.options.get(&key) {
            return Ok(vector);
        }
        let vector: Arc<[f32]> = embedder.embed(tenant, text).await?.into();
        embedder.options.insert(key, vector.clone());
        Ok(vector)
    }
}

fn size_of_all(passages: &[Passage]) -> usize {
    passages.iter().map(Passage::size).sum()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::testing::TinyBert;

    const HOUR: Duration = Duration::from_secs(3600);

    #[tokio::test]
    async fn a_long_job_is_measured_and_one_that_cannot_finish_is_refused() {
        let embedder = TinyBert::new().embedder().unwrap();
        let deadline = Instant::now() + HOUR;
        let document = |words| embedder.document("t", "one ".repeat(words), deadline);
        let list = |count| embedder.passages("t", vec!["one".into(); count], deadline);
        let now = Instant::now;
        assert!(embedder.admission.admit(1, now(), now()).is_ok());
        assert_eq!(document(3200).await.unwrap().len(), 199);
        assert!(embedder.admission.admit(1, now(), now()).is_err());
        assert_eq!(list(200).await.unwrap().len(), 200);

        embedder.admission.measured(1, 1000 * HOUR, now());
        assert_eq!(document(3200).await, Err(Reason::Overloaded));
        assert_eq!(list(200).await, Err(Reason::Overloaded));
        assert_eq!(document(33_000).await, Err(Reason::InputTooLong));

        // Short jobs need neither admission nor the tenant's turn.
        let _turn = embedder.admission.turn("t").await;
        assert_eq!(document(64).await.unwrap().len(), 3);
        assert_eq!(list(20).await.unwrap().len(), 20);
    }

    #[tokio::test]
    async fn thousands_of_passages_keep_their_order_and_fit_the_lane() {
        let embedder = TinyBert::new().embedder().unwrap();
        let deadline = Instant::now() + HOUR;
        let few = ["one", "two three", ""].map(String::from).to_vec();
        let many = few.iter().cycle().take(9000).cloned().collect();
        let few = embedder.passages("t", few, deadline).await.unwrap();
        let many = embedder.passages("t", many, deadline).await.unwrap();
        assert!(few[0] != few[1] && few[1] != few[2]);
        assert!(many.iter().eq(few.iter().cycle().take(9000)));
    }
}
