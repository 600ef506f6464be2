//! Guarding an assistant's reply while it is being written.
//!
//! A host keeps one [`Stream`] for each reply, and gives it each [`Delta`] in turn. It ends in one
//! decision record: at a hit, at its last delta, at a refusal, or when the host calls
//! [`Stream::end`].

mod passages;
mod source;
mod wire;

use std::panic::AssertUnwindSafe;

use decigate_chain::record::Streamed;
use decigate_rulepacks::growing::{Finding, Growing};
use decigate_specs::{Outcome, Reason};
use futures::FutureExt;

use self::passages::Checks;
pub(crate) use self::passages::can_read_reply;
use self::source::Source;
pub use self::wire::{Delta, Opening, Progress, StreamOutcome};
use crate::engine::Engine;
use crate::host::Host;
use crate::judgement::Judgement;
use crate::refusal::{ErrorType, Refusal};
use crate::release::commit_and_release;
use crate::reply::Reply;
use crate::sign_in::{Principal, Standing};
use crate::tripwires::{self, Tripwires};

/// About ten thousand words. It counts the opening's fields too.
pub const MAX_STREAM_BYTES: usize = 64 << 10;
/// A guard is not asked about fewer bytes, since each call has a cost and a record of its own.
const LEAST_FOR_A_GUARD: usize = 200;

pub struct Stream {
    source: Source,
    text: Growing,
    next_seq: u64,
    /// In characters.
    cleared: usize,
    checks: Checks,
}

/// Why a stream ends.
enum End<'a> {
    Hit(Tripwires<'a>),
    /// A guard escalated.
    Guarded,
    Done,
    Unfinished,
    Refused(Refusal),
}

impl Stream {
    /// Give the first delta to [`Self::take`] too.
    pub fn new(principal: Principal, surface: &'static str, first: &Delta) -> Self {
        Self {
            source: Source {
                principal,
                surface,
                opening: first.opening.clone(),
            },
            text: Growing::default(),
            next_seq: 0,
            cleared: 0,
            checks: Checks::default(),
        }
    }

    /// Gives a reply if the stream has ended. The host must not drop this future part way.
    pub async fn take<H: Host>(&mut self, engine: &Engine<H>, delta: &Delta) -> Option<Reply> {
        let standing = self.source.standing(engine);
        let opening: usize = self.source.opening.texts().map(str::len).sum();
        let is_too_long = opening + self.size() + delta.text.len() > MAX_STREAM_BYTES;
        let room = MAX_STREAM_BYTES.saturating_sub(opening + self.size());
        let (within_limit, past_limit) = delta.text.split_at(delta.text.floor_char_boundary(room));
        self.text.push(within_limit);

        // Invariant 8: a bug in a stage is a refusal, with a record like any other.
        let reading = AssertUnwindSafe(self.read(engine, &standing, delta)).catch_unwind();
        let end = match reading.await {
            Ok(Ok(Some(end))) => end,
            Ok(Err(refusal)) => End::Refused(refusal),
            Err(_) => End::Refused(Refusal::internal()),
            Ok(Ok(None)) if is_too_long => End::Refused(too_long()),
            Ok(Ok(None)) if delta.abandon => End::Unfinished,
            Ok(Ok(None)) if delta.done => End::Done,
            Ok(Ok(None)) => return None,
        };
        match end {
            // How much follows a hit depends on the chunking, so the record leaves it out.
            End::Hit(_) | End::Guarded => self.text.drop_unread(),
            _ => self.text.push(past_limit),
        }
        Some(self.close(engine, &standing, end).await)
    }

    /// Ends a stream whose host has gone quiet.
    pub async fn end<H: Host>(&mut self, engine: &Engine<H>) -> Reply {
        let standing = self.source.standing(engine);
        self.close(engine, &standing, End::Unfinished).await
    }

    /// Ends a stream that cannot go on. Invariant 1: `last` is scanned all the same.
    pub async fn refuse<H: Host>(
        &mut self,
        engine: &Engine<H>,
        last: &str,
        refusal: Refusal,
    ) -> Reply {
        let standing = self.source.standing(engine);
        self.text.push(last);
        self.close(engine, &standing, End::Refused(refusal)).await
    }

    /// Whether a text, taken alone, trips the packs of this stream.
    pub fn is_tripped_by<H: Host>(&self, engine: &Engine<H>, text: &str) -> bool {
        let standing = self.source.standing(engine);
        self.source.scan(&standing, text).escalate()
    }

    /// Give it the reply in which the stream ended, if it has.
    pub fn progress(&self, ended: Option<Reply>) -> Progress {
        let Some(reply) = ended else {
            return Progress {
                id: None,
                outcome: StreamOutcome::Open,
                cleared: self.cleared,
                reasons: self.checks.holds(),
                tripwires: Vec::new(),
                refusal: None,
                audit: None,
            };
        };
        let mut progress = Progress::ended(reply, self.cleared);
        if progress.outcome == StreamOutcome::Clear {
            progress.cleared = self.text.text().chars().count();
        }
        progress
    }

    /// The bytes that the next delta may have it read again.
    pub fn backlog(&self) -> usize {
        self.text.pending().len()
    }

    /// The bytes of text that it holds, all of which its end reads again.
    pub fn size(&self) -> usize {
        self.text.text().len()
    }

    /// The same caller may show another credential, such as a token that it has renewed.
    pub fn continue_as(&mut self, principal: Principal) {
        self.source.principal = principal;
    }

    /// Reads what has been pushed, under the bundle and the rights that stand now.
    async fn read<'a, H: Host>(
        &mut self,
        engine: &Engine<H>,
        standing: &'a Standing<H::Backends>,
        delta: &Delta,
    ) -> Result<Option<End<'a>>, Refusal> {
        let session = &standing.session;
        let task = self.source.task("");
        if let Some(refusal) = self.source.intake(engine, standing, &task).refusal {
            return Err(refusal);
        }
        let names = self.source.packs(standing)?;
        self.require_next(delta)?;
        if self.next_seq == 0 {
            // A stream counts as one request. Its host bounds how many are open.
            drop(engine.host.admit(&session.caller)?);
        }
        self.next_seq += 1;

        let (names, packs): (Vec<_>, Vec<_>) =
            tripwires::named(&session.snapshot.rules, &names).unzip();
        let least = if self.source.has_guards(session) {
            LEAST_FOR_A_GUARD
        } else {
            1
        };
        while let Some(finding) = self.text.next(&packs, least) {
            let passage = match finding {
                Finding::Hit(hits) => return Ok(Some(End::Hit(Tripwires::of(&names, hits)))),
                Finding::Settled(passage) => passage,
            };
            let settled = self.text.text_of(&passage);
            self.checks
                .run(engine, standing, &self.source, settled, self.text.pending())
                .await;
            if self.checks.escalate() {
                return Ok(Some(End::Guarded));
            }
            if self.checks.holds().is_empty() {
                self.cleared += settled.chars().count();
                self.text.clear(passage);
            } else {
                self.text.hold();
            }
        }
        Ok(None)
    }

    fn require_next(&self, delta: &Delta) -> Result<(), Refusal> {
        let message = if delta.seq != self.next_seq {
            let expected = self.next_seq;
            format!("`seq` should have been {expected}; send each delta once the last is answered")
        } else if !delta.opening.agrees_with(&self.source.opening) {
            "only a stream's first delta can set `spec`, `pack`, `data_class`, `ref` or `subject`"
                .into()
        } else {
            return Ok(());
        };
        Err(Refusal::new(ErrorType::Conflict, message))
    }

    async fn close<'a, H: Host>(
        &mut self,
        engine: &Engine<H>,
        standing: &'a Standing<H::Backends>,
        end: End<'a>,
    ) -> Reply {
        let task = self.source.task(self.text.text());
        let mut intake = self.source.intake(engine, standing, &task);
        let is_complete = matches!(end, End::Done | End::Hit(_) | End::Guarded);
        let has_unchecked_text = matches!(end, End::Done | End::Unfinished);
        let mut refusal = intake.refusal.clone();
        match end {
            End::Hit(hits) => intake.tripwires = hits,
            other => {
                // Some matches, and some encodings, show only in the whole.
                intake.tripwires = self.source.scan(standing, self.text.text());
                if let End::Refused(cause) = other {
                    refusal = Some(cause);
                }
            }
        }
        if has_unchecked_text && refusal.is_none() && !intake.tripwires.escalate() {
            let rest = self.text.pending();
            let checking = self.checks.run(engine, standing, &self.source, rest, rest);
            if AssertUnwindSafe(checking).catch_unwind().await.is_err() {
                refusal = Some(Refusal::internal());
            }
        }

        let mut judgement = std::mem::take(&mut self.checks).into_judgement();
        if intake.tripwires.escalate() {
            judgement.reasons.insert(0, Reason::Tripwire);
            judgement.outcome = Some(Outcome::Escalate);
        }
        if !is_complete {
            judgement.reasons.push(Reason::Unfinished);
        }
        let received = self.text.text().chars().count();
        let mut cleared = received;
        if !judgement.reasons.is_empty() || refusal.is_some() {
            judgement.outcome = judgement.outcome.or(Some(Outcome::Review));
            cleared = self.cleared;
        }
        let judgement = Judgement {
            refusal,
            stream: Some(Streamed { received, cleared }),
            ..judgement
        };
        commit_and_release(engine, &intake, judgement, &()).await
    }
}

fn too_long() -> Refusal {
    let limit = MAX_STREAM_BYTES >> 10;
    let message = format!("a guarded reply may have {limit} KiB; have the model write less");
    Refusal::new(ErrorType::TooLarge, message)
}
