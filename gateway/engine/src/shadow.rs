//! Sampled shadow traffic. It starts after the answer has gone, and needs its own permit.

use decigate_specs::{Spec, top_class};

use crate::answers::Answers;
use crate::case::{Case, Purpose};
use crate::engine::Engine;
use crate::host::Host;
use crate::intake::{Arrival, Intake, Right};
use crate::judgement::Judgement;
use crate::reply::Reply;
use crate::request::Task;
use crate::sign_in::{self, Principal};

pub struct Shadow {
    /// The id of the record to compare with.
    decision: String,
    /// The top class of each question that has a result.
    top_classes: Vec<(String, usize)>,
}

impl Shadow {
    pub(crate) fn draw<H: Host>(
        engine: &Engine<H>,
        spec: &Spec,
        judgement: &Judgement,
    ) -> Option<Self> {
        if !engine.host.draw(spec.shadow.as_ref()?.rate) {
            return None;
        }
        let mut top_classes = Vec::new();
        for judged in &judgement.questions {
            // With no answer there is nothing to compare, and the call would be a fallback in
            // disguise.
            let assessment = judged.assessment.as_ref()?;
            top_classes.push((judged.name.clone(), top_class(&assessment.probabilities)));
        }
        Some(Self {
            decision: String::new(),
            top_classes,
        })
    }

    /// Only a decision that was committed and released is compared.
    pub(crate) fn of_reply(self, reply: &Reply) -> Option<Self> {
        let receipt = reply.receipt().filter(|_| reply.refusal.is_none())?;
        Some(Self {
            decision: receipt.id().into(),
            ..self
        })
    }

    /// Takes the request in again, under the bundle that is now in force.
    pub async fn run<H: Host>(
        self,
        engine: &Engine<H>,
        principal: &Principal,
        surface: &'static str,
        task: &Task,
    ) {
        let standing = sign_in::standing(engine, engine.snapshot(), principal, task.spec_id());
        let arrival = Arrival {
            principal,
            standing: &standing,
            surface,
            task,
        };
        let intake = Intake::take(&arrival, Right::Use, &engine.digests);
        let (Some(request), None) = (&intake.request, &intake.refusal) else {
            return;
        };
        let backends = &standing.session.snapshot.rules.book.backends;
        let Some(backend) = request
            .spec
            .shadow
            .as_ref()
            .and_then(|shadow| backends.get(&shadow.backend))
        else {
            return;
        };
        let plan = [backend];
        let case = Case::open(engine, &intake, request, &plan, Purpose::Shadow).await;
        let answers = Answers::gather(&case, &()).await;
        let mut agreement = Vec::new();
        for (name, top) in &self.top_classes {
            let attempted = request
                .spec
                .questions
                .get_index_of(name)
                .and_then(|index| answers.each.get(index));
            let assessment = attempted.and_then(|attempted| attempted.assessment());
            agreement
                .push(assessment.map(|assessment| top_class(&assessment.probabilities) == *top));
        }
        let event = answers
            .calls
            .into_event(Purpose::Shadow, Some(self.decision), agreement);
        // If this fails, the disclosure stands without a result, and `audit report` lists it.
        drop(engine.host.commit(standing.session.tenant(), &event).await);
    }
}
