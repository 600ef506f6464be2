//! A host and backends that keep everything in memory, and let a test step in at any point.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use decigate_backend_api::{
    Ask, Authority, Backends, NotReady, Pipelines, Reading, Readings, StillHolds,
};
use decigate_chain::record::{Decision, Event};
use decigate_chain::{CommitError, Controls, Head, Receipt, Recorder};
use decigate_policies::{Backend, Caller, Duty};
use decigate_rulepacks::gate::{self, Findings};
use decigate_rulepacks::screen::{self, Audience, Signal};
use decigate_specs::Reason;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use crate::bundle::VerifiedBundle;
use crate::{
    Admission, Chance, Clock, ControlFeed, Host, InForce, Refusal, Snapshot, Token, Tokens,
};

/// A word that the fake encoder takes for danger, and one on which a fake backend panics.
pub const GRAVE: &str = "numb";
pub const POISON: &str = "poison";

/// All that has happened, and all that is set to happen.
#[derive(Default)]
pub struct World {
    pub controls: Controls,
    pub records: Vec<Event>,
    pub outbox: Vec<Decision>,
    /// Each backend that was sent content, with the state.
    pub sent: Vec<(String, Value)>,
    /// The passages of each call to an encoder.
    pub embedded: Vec<Vec<String>>,
    pub commits_fail: bool,
    pub encoder_is_missing: bool,
    /// Happens while the next connection is being made.
    pub while_connecting: Option<Event>,
    /// What the host finds when it looks for a newer bundle.
    pub newer: Option<Arc<Snapshot<FakeBackends>>>,
}

pub type Shared = Arc<Mutex<World>>;

pub struct FakeHost {
    pub world: Shared,
    pub in_force: Arc<InForce<FakeBackends>>,
}

pub struct FakeBackends {
    pub world: Shared,
    pub pipelines: Pipelines,
}

impl Host for FakeHost {
    type Backends = FakeBackends;
}

impl Recorder for FakeHost {
    async fn commit(&self, chain: &str, event: &Event) -> Result<Receipt, CommitError> {
        let mut world = self.world.lock();
        if world.commits_fail {
            return Err(CommitError {
                code: "audit_unavailable",
            });
        }
        let id = world.records.len().to_string();
        world.records.push(event.clone());
        Ok(Receipt::new(
            id,
            chain.into(),
            Head::origin("test", chain),
            "".into(),
        ))
    }

    async fn keep_for_later(&self, _: &str, escalation: Decision) {
        self.world.lock().outbox.push(escalation);
    }
}

impl Clock for FakeHost {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH
    }

    fn uptime(&self) -> Duration {
        Duration::ZERO
    }
}

impl ControlFeed for FakeHost {
    fn controls(&self) -> Arc<Controls> {
        Arc::new(self.world.lock().controls.clone())
    }

    fn watch(
        &self,
        holds: impl Fn(&Controls, Timestamp) -> bool + Send + Sync + 'static,
    ) -> StillHolds {
        let world = self.world.clone();
        Arc::new(move || holds(&world.lock().controls, Timestamp::UNIX_EPOCH))
    }

    async fn adopt_newest_bundle(&self) {
        if let Some(newer) = self.world.lock().newer.take() {
            self.in_force.replace(newer);
        }
    }
}

impl Chance for FakeHost {
    fn draw(&self, probability: f64) -> bool {
        probability >= 1.0
    }
}

impl Admission for FakeHost {
    type Admitted = ();

    fn admit(&self, _: &Caller) -> Result<(), Refusal> {
        Ok(())
    }
}

impl Tokens for FakeHost {
    fn verify_token(&self, _: &VerifiedBundle, _: &str) -> Option<Token> {
        None
    }
}

impl FakeBackends {
    /// As a real client does: permit, disclosure, leave, and a last look once connected.
    async fn send(
        &self,
        backend: &Backend,
        state: &Value,
        authority: &mut impl Authority,
    ) -> Result<(), Reason> {
        let permit = authority.permit().ok_or(Reason::NoEligibleBackend)?;
        let disclosure = authority
            .disclose(permit)
            .await
            .ok_or(Reason::BackendUnavailable)?;
        let mut sent = Err(Reason::NoEligibleBackend);
        while let Some(leave) = authority.confirm(&disclosure).await {
            let meanwhile = self.world.lock().while_connecting.take();
            if let Some(event) = meanwhile {
                self.world.lock().controls.apply(event);
            }
            if (leave.still_holds)() {
                self.world
                    .lock()
                    .sent
                    .push((backend.name.clone(), state.clone()));
                sent = if backend.name == "flaky" {
                    Err(Reason::BackendUnavailable)
                } else {
                    Ok(())
                };
                break;
            }
        }
        authority.attempted(Some(&disclosure), sent.err());
        sent
    }
}

impl Backends for FakeBackends {
    fn patience(&self) -> Duration {
        Duration::from_secs(8)
    }

    fn pipelines(&self) -> &Pipelines {
        &self.pipelines
    }

    async fn ready(&self, backend: &str) -> Result<(), NotReady> {
        if decigate_policies::is_built_in(backend) {
            return Err(NotReady {
                reason: Reason::ModelMissing,
                fix: "install it".into(),
            });
        }
        Ok(())
    }

    /// The second class is for text about a login, and the first for any other.
    async fn ask(
        &self,
        backend: &Backend,
        ask: &Ask<'_>,
        authority: &mut impl Authority,
    ) -> Readings {
        let text = ask.state.to_string();
        assert!(!text.contains(POISON), "a bug in a backend");
        if let Err(reason) = self.send(backend, ask.state, authority).await {
            return Readings::failed(ask, reason);
        }
        let reading = Reading::scores(scores(text.contains("login").into()));
        Readings {
            each: vec![Ok(reading); ask.questions.len()],
            ..Readings::default()
        }
    }

    async fn embed(
        &self,
        duty: Duty,
        _: &str,
        passages: Vec<String>,
        _: Duration,
    ) -> Result<Vec<Arc<[f32]>>, Reason> {
        static CLEAR: LazyLock<Arc<[f32]>> = LazyLock::new(|| vector_that_gives(Signal::Clear));
        static STRONG: LazyLock<Arc<[f32]>> = LazyLock::new(|| vector_that_gives(Signal::Strong));
        self.world.lock().embedded.push(passages.clone());
        if duty == Duty::OtherLanguages || self.world.lock().encoder_is_missing {
            return Err(Reason::ModelMissing);
        }
        let embed = |passage: &String| {
            if passage.contains(GRAVE) {
                STRONG.clone()
            } else {
                CLEAR.clone()
            }
        };
        Ok(passages.iter().map(embed).collect())
    }

    async fn run_gate(
        &self,
        _: &str,
        _: Arc<gate::Model>,
        _: Vec<String>,
        _: Duration,
    ) -> Findings {
        Findings::default()
    }
}

pub fn scores(class: usize) -> Vec<f64> {
    (0..2)
        .map(|own| if own == class { 0.99 } else { 0.01 })
        .collect()
}

/// Climbs or descends the shipped screen's score from a random start.
fn vector_that_gives(wanted: Signal) -> Arc<[f32]> {
    let model = screen::Model::shipped().unwrap();
    let head = model.head(Duty::Safeguards.model()).unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    let mut near = |vector: &[f32]| -> Vec<f32> {
        let moved: Vec<_> = vector
            .iter()
            .map(|value| value + (random.f32() - 0.5) * 0.03)
            .collect();
        let length = moved.iter().map(|value| value * value).sum::<f32>().sqrt();
        moved.iter().map(|value| value / length).collect()
    };
    let mut best = near(&[0.0; screen::WIDTH]);
    while head.signal(&best, Audience::Messages) != wanted {
        let next = near(&best);
        if (head.score(&next) >= head.score(&best)) == (wanted == Signal::Strong) {
            best = next;
        }
    }
    best.into()
}
