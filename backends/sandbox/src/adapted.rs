//! A backend behind a Wasm adapter. The adapter shapes bodies; the host alone chooses where they
//! go.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use decigate_backend_api::{Ask, Authority, Reading, Readings, limits};
use decigate_policies::Backend;
use decigate_remote::Remote;
use decigate_specs::{Question, Reason};
use serde_json::{Value, json};

use crate::adapter::{Adapter, Call, Scored, Step};
use crate::error::AdapterError;

pub struct Adapted {
    guest: Arc<Guest>,
    pub remote: Option<Remote>,
}

struct Guest {
    adapter: Adapter,
    config: String,
    model: String,
}

/// Checks an adapter and its config, as loading a bundle would.
pub fn check_adapter(backend: &Backend, component: &[u8]) -> Result<(), AdapterError> {
    Adapted::new(backend, component, None).map(drop)
}

impl Adapted {
    pub fn new(
        backend: &Backend,
        component: &[u8],
        remote: Option<Remote>,
    ) -> Result<Self, AdapterError> {
        let config = json!(backend.config.clone().unwrap_or_default()).to_string();
        let adapter = Adapter::load(component)?;
        adapter.check_config(&config)?;
        Ok(Self {
            guest: Arc::new(Guest {
                adapter,
                config,
                model: backend.model.clone(),
            }),
            remote,
        })
    }

    pub async fn answer(
        &self,
        backend: &Backend,
        ask: &Ask<'_>,
        authority: &mut impl Authority,
    ) -> Readings {
        let deadline = Instant::now() + ask.time_left;
        let mut readings = Readings::default();
        for asked in ask.questions {
            let scored = self
                .score(backend, ask.state, asked.question, deadline, authority)
                .await;
            readings.each.push(scored.map(|scored| {
                readings.usage += scored.usage;
                Reading {
                    model: scored.model.map(Into::into),
                    maybe_cut: self.remote.is_some()
                        && limits::maybe_cut(ask.state, scored.usage, &backend.limits),
                    ..Reading::scores(scored.probabilities)
                }
            }));
        }
        readings
    }

    async fn score(
        &self,
        backend: &Backend,
        state: &Value,
        question: &Question,
        deadline: Instant,
        authority: &mut impl Authority,
    ) -> Result<Scored, Reason> {
        if !limits::takes_question(question, &backend.limits) {
            return Err(Reason::Unsupported);
        }
        if Instant::now() >= deadline {
            return Err(Reason::BackendUnavailable);
        }
        // The adapter sees the content, so it needs leave as much as the server does.
        let _permit = authority.permit().ok_or(Reason::NoEligibleBackend)?;
        let step = match self
            .guest
            .adapter
            .prepare_briefly(&self.guest.call(state, question))
        {
            Some(step) => step,
            None => self.slowly(state, question, Adapter::prepare).await,
        };
        let scored = match (step, &self.remote) {
            (Ok(Step::Send(body)), Some(remote)) => {
                let read = |response| self.read(backend, state, question, response);
                return remote.call(body.into(), deadline, authority, read).await;
            }
            (Ok(Step::Send(_)), None) => Err(Reason::BackendInvalid),
            (Ok(Step::Scored(scored)), _) => Ok(scored),
            (Err(reason), _) => Err(reason),
        };
        authority.attempted(None, scored.as_ref().err().copied());
        scored
    }

    async fn read(
        &self,
        backend: &Backend,
        state: &Value,
        question: &Question,
        response: Bytes,
    ) -> Result<Scored, Reason> {
        let scored = match self
            .guest
            .adapter
            .read_briefly(&self.guest.call(state, question), &response)
        {
            Some(scored) => scored,
            None => {
                self.slowly(state, question, move |adapter, call| {
                    adapter.read(call, &response)
                })
                .await
            }
        }?;
        limits::require_uncut(scored.usage, &backend.limits)?;
        Ok(scored)
    }

    /// Moves a call that proved slow off the threads that carry other traffic.
    async fn slowly<T: Send + 'static>(
        &self,
        state: &Value,
        question: &Question,
        work: impl FnOnce(&Adapter, &Call<'_>) -> Result<T, Reason> + Send + 'static,
    ) -> Result<T, Reason> {
        // A few at a time, so that a looping adapter cannot take every core and instance.
        static SLOW_CALLS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(2);
        let waiting = tokio::time::timeout(Duration::from_secs(2), SLOW_CALLS.acquire());
        let _turn = waiting.await.map_err(|_| Reason::BackendUnavailable)?;
        let guest = self.guest.clone();
        let state = state.clone();
        let question = question.clone();
        let running = tokio::task::spawn_blocking(move || {
            work(&guest.adapter, &guest.call(&state, &question))
        });
        running.await.unwrap_or(Err(Reason::BackendInvalid))
    }
}

impl Guest {
    fn call<'a>(&'a self, state: &'a Value, question: &'a Question) -> Call<'a> {
        Call {
            config: &self.config,
            model: &self.model,
            state,
            question,
        }
    }
}
