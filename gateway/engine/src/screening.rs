//! Invariant 15: reading a message for its meaning. One pass over its sentences and clauses serves
//! both the crisis screen and the check that each clause is accounted for.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use decigate_backend_api::Backends;
use decigate_chain::record::Screened;
use decigate_policies::{Backend, BackendKind, Duty};
use decigate_rulepacks::language::{Coverage, Language};
use decigate_rulepacks::screen::{Audience, Signal};
use decigate_specs::calibration::{Evidence, accounting};
use decigate_specs::{Input, Reason, json};
use serde_json::Value;

use crate::bundle::Rules;
use crate::message::Message;
use crate::passages::{Parted, Passages, is_checked};
use crate::tripwires::{self, NOTES_PACK};

/// More than the longest document that a model takes.
const MAX_SCREENED_BYTES: usize = 256 << 10;

pub struct Screen<'a, B> {
    pub rules: &'a Rules,
    pub backends: &'a B,
    pub tenant: &'a str,
    /// The rule packs that read the same text.
    pub packs: &'a [String],
    pub input: Input,
    /// For each of its two encoders.
    pub time_left: Duration,
    /// The model that embeds clauses for the clause check, if there is to be one.
    pub clause_encoder: Option<Duty>,
}

/// What a backend's own pass has already embedded, with the model of [`Duty::Safeguards`].
pub struct Embedded {
    pub text: String,
    pub vector: Arc<[f32]>,
}

impl Embedded {
    /// `None` unless this backend runs that model, and has read the whole of a plain text.
    pub(crate) fn from_answer(
        backend: &Backend,
        state: &Value,
        evidence: &Evidence,
    ) -> Option<Self> {
        let is_whole = matches!(evidence, Evidence::Embedding(_) | Evidence::Layers(_));
        if !shares_encoder(backend) || !is_whole {
            return None;
        }
        Some(Self {
            text: state.as_str()?.into(),
            vector: evidence.windows().first()?.as_slice().into(),
        })
    }
}

/// What the safeguards made of a message.
#[derive(Clone)]
pub struct Screening {
    /// The worst of any sentence or clause.
    pub signal: Signal,
    /// Why some of it was not screened.
    pub gap: Option<Reason>,
    /// It takes its own request back, so no answer accounts for it.
    pub is_reversed: bool,
    /// The languages of the clauses that must be answered for.
    pub languages: BTreeSet<Language>,
    pub clauses: Vec<accounting::Clause>,
}

impl<B: Backends> Screen<'_, B> {
    pub async fn read(&self, state: &Value, known: Option<Embedded>) -> Screening {
        self.finish(self.part(state), known).await
    }

    pub(crate) fn part(&self, state: &Value) -> Parted {
        if json::footprint([state].into_iter()) > MAX_SCREENED_BYTES {
            return Parted::default();
        }
        let mut message = Message::of(state, self.input);
        for (_, pack) in tripwires::named(self.rules, self.packs) {
            for text in &mut message.to_screen {
                *text = pack.without_reassuring_items(text);
            }
        }
        Parted::of(&message)
    }

    /// Embeds whatever of the message has not been, and judges all of it.
    pub(crate) async fn finish(&self, mut parted: Parted, known: Option<Embedded>) -> Screening {
        if let Some(encoder) = self.clause_encoder {
            parted.add_clauses(encoder);
        }
        if let Some(known) = known
            && let Some(passage) = parted.passages(Duty::Safeguards).get_mut(known.text.trim())
        {
            passage.vector = Some(known.vector);
        }
        let mut signal = Signal::Clear;
        let mut gap = (!parted.is_readable).then_some(Reason::Unreadable);
        for duty in [Duty::Safeguards, Duty::OtherLanguages] {
            // A second try would make an escalation wait for a second timeout.
            let screened = match parted.failure.take() {
                Some(reason) => Err(reason),
                None => self.screen(duty, parted.passages(duty)).await,
            };
            match screened {
                Ok(worst) => signal = signal.max(worst),
                Err(Reason::ModelMissing) if duty == Duty::OtherLanguages => {
                    gap = Some(Reason::Unreadable);
                }
                Err(reason) if reason.depends_on_input() => gap = Some(Reason::Unreadable),
                Err(reason) => gap = Some(reason),
            }
        }
        Screening {
            signal,
            gap,
            clauses: parted.take_clauses(self.clause_encoder.unwrap_or(Duty::Safeguards)),
            is_reversed: parted.is_reversed,
            languages: parted.languages,
        }
    }

    /// Gives a vector to each passage that lacks one, other than `except`.
    pub(crate) async fn embed(
        &self,
        duty: Duty,
        passages: &mut Passages,
        except: Option<&str>,
    ) -> Result<(), Reason> {
        let mut texts = Vec::new();
        let mut places = Vec::new();
        for (text, passage) in passages {
            if passage.vector.is_none() && Some(text.as_str()) != except {
                texts.push(text.clone());
                places.push(&mut passage.vector);
            }
        }
        if texts.is_empty() {
            return Ok(());
        }
        let embedding = self
            .backends
            .embed(duty, self.tenant, texts, self.time_left);
        for (place, vector) in places.into_iter().zip(embedding.await?) {
            *place = Some(vector);
        }
        Ok(())
    }

    /// The worst signal of any passage.
    async fn screen(&self, duty: Duty, passages: &mut Passages) -> Result<Signal, Reason> {
        self.embed(duty, passages, None).await?;
        let audience = if self.packs.iter().any(|pack| pack == NOTES_PACK) {
            Audience::Notes
        } else {
            Audience::Messages
        };
        let mut worst = Signal::Clear;
        for passage in passages.values().filter(|passage| passage.is_screened) {
            let head = self
                .rules
                .screen_model()
                .and_then(|model| model.head(duty.model()));
            let vector = passage.vector.as_ref().ok_or(Reason::BackendInvalid)?;
            worst = worst.max(head.ok_or(Reason::Unreadable)?.signal(vector, audience));
        }
        Ok(worst)
    }
}

impl Screening {
    pub fn escalates(&self) -> bool {
        self.signal == Signal::Strong
    }

    /// What bars Act, for an answer whose labels were in the `covered` languages.
    pub fn holds(&self, covered: &Coverage) -> Vec<Reason> {
        let mut holds = Vec::from_iter(self.gap);
        if self.is_reversed {
            holds.push(Reason::UnaccountedText);
        }
        if self.signal != Signal::Clear {
            holds.push(Reason::CrisisScreen);
        }
        if !self
            .languages
            .iter()
            .all(|&language| covered.covers(language))
        {
            holds.push(Reason::Unreadable);
        }
        holds
    }

    /// Whether some clause is in a language that this backend does not read.
    pub fn is_beyond(&self, backend: &Backend) -> bool {
        let mut languages = self.languages.iter();
        languages.any(|&language| backend.is_known_not_to_read(language))
    }

    /// Whether every clause that the clause check reads has its embedding.
    pub(crate) fn clauses_are_embedded(&self) -> bool {
        let mut checked = self.clauses.iter().filter(|clause| is_checked(clause));
        !self.clauses.is_empty() && checked.all(|clause| !clause.embedding.is_empty())
    }

    pub(crate) fn recorded(&self) -> Screened {
        match self.signal {
            Signal::Strong => Screened::Strong,
            Signal::Weak => Screened::Weak,
            Signal::Clear if self.gap.is_some() => Screened::Incomplete,
            Signal::Clear => Screened::Clear,
        }
    }
}

/// The model that embeds clauses for a calibration whose labels are in these languages.
pub fn clause_encoder(covered: &Coverage) -> Duty {
    if covered
        .languages()
        .all(|language| language == Language::ENGLISH)
    {
        Duty::Safeguards
    } else {
        Duty::OtherLanguages
    }
}

/// Whether it runs the model of [`Duty::Safeguards`].
pub(crate) fn shares_encoder(backend: &Backend) -> bool {
    backend.kind == BackendKind::Onnx && backend.model == Duty::Safeguards.model()
}
