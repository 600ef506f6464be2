//! A stream's sender, and its text as a request.

use decigate_rulepacks::Text;
use decigate_specs::Spec;

use super::wire::Opening;
use crate::engine::Engine;
use crate::host::Host;
use crate::intake::{Arrival, Intake, Right};
use crate::refusal::Refusal;
use crate::request::{DecideRequest, Options, STREAM_ROUTE, ScanRequest, Task};
use crate::session::Session;
use crate::sign_in::{self, Principal, Standing};
use crate::tripwires::{self, Tripwires};

/// Who sends a stream, and what they said of it.
pub(super) struct Source {
    pub principal: Principal,
    pub surface: &'static str,
    pub opening: Opening,
}

impl Source {
    pub fn standing<H: Host>(&self, engine: &Engine<H>) -> Standing<H::Backends> {
        let spec = self.opening.spec.as_deref();
        sign_in::standing(engine, engine.snapshot(), &self.principal, spec)
    }

    /// Some of the reply as a request, so that it needs the same rights as one and has its digests.
    pub fn task(&self, text: &str) -> Task {
        let reference = self.opening.reference.clone();
        let subject = self.opening.subject.clone();
        let Some(spec) = &self.opening.spec else {
            return Task::Scan(ScanRequest {
                reference,
                subject,
                ..ScanRequest::new(text)
            });
        };
        let options = Options {
            data_class: self.opening.data_class,
            reference,
            subject,
            ..Options::default()
        };
        Task::Decide(DecideRequest {
            options,
            ..DecideRequest::new(spec, text)
        })
    }

    pub fn intake<'a, H: Host>(
        &'a self,
        engine: &Engine<H>,
        standing: &'a Standing<H::Backends>,
        task: &'a Task,
    ) -> Intake<'a, H::Backends> {
        let arrival = Arrival {
            principal: &self.principal,
            standing,
            surface: self.surface,
            task,
        };
        let mut intake = Intake::unscanned(&arrival, Right::Use, &engine.digests);
        intake.context.route = STREAM_ROUTE.into();
        intake
    }

    pub fn packs<B>(&self, standing: &Standing<B>) -> Result<Vec<String>, Refusal> {
        let session = &standing.session;
        tripwires::for_reply(session, self.spec(session), self.opening.pack.as_deref())
    }

    fn spec<'a, B>(&self, session: &'a Session<B>) -> Option<&'a Spec> {
        let spec = session.spec(self.opening.spec.as_deref()?).ok()?;
        Some(spec)
    }

    pub fn has_guards<B>(&self, session: &Session<B>) -> bool {
        self.spec(session)
            .is_some_and(|spec| !spec.guards.is_empty())
    }

    pub fn scan<'a, B>(&self, standing: &'a Standing<B>, text: &str) -> Tripwires<'a> {
        let session = &standing.session;
        let packs = self.packs(standing);
        let packs = packs.unwrap_or_else(|_| tripwires::for_refused_reply(session));
        Tripwires::scan(&session.snapshot.rules, &packs, &[&Text::of(text)])
    }
}
