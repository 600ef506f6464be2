//! From what the stages found to a judgement: each question's outcome, and the record that explains it.

use std::collections::BTreeSet;

use decigate_audit::record::{self, Context, Decision, GuardResult};
use decigate_policies::Route;
use decigate_rulepacks::Text;
use decigate_specs::outcome::{Standing, judge};
use decigate_specs::{Answer, Outcome, Reason, Spec, Stage, json, top_class};
use serde_json::Value;

use super::case::recorded;
use super::dispatch::Slot;
use super::reply::Finding;
use super::{
    Case, ErrorType, Judgement, Purpose, QuestionResult, Refusal, Request, Submission, Trace,
    request, screen,
};
use crate::Gateway;
use crate::auth::Principal;

impl Judgement {
    pub(crate) fn new(submission: &Submission) -> Self {
        let principal = &submission.principal;
        let context = Context {
            caller: principal.actor.clone(),
            surface: submission.surface.into(),
            route: submission.route.as_str().into(),
            bundle: principal.snapshot.signed.digest.clone(),
            data_class: principal.caller.data_class,
            ..Context::default()
        };
        Self::of(Decision {
            context,
            ..Decision::default()
        })
    }

    /// Notes what was asked, as digests, and checks that this caller may ask it.
    pub(crate) fn authorise<'a>(
        &mut self,
        gateway: &Gateway,
        principal: &Principal,
        request: Request<'a>,
    ) -> Result<Request<'a>, Refusal> {
        let tenant = principal.tenant();
        let digests = &gateway.digests;
        let spec = &request.spec;
        let context = &mut self.record.context;
        context.spec = (!spec.is_inline()).then(|| spec.id.clone());
        context.data_class = request.classes.trusted;
        context.claimed_class = request.classes.claimed;
        context.input = Some(digests.of_state(tenant, request.state));
        context.questions = spec
            .is_inline()
            .then(|| digests.of(tenant, "questions", &spec.asked().collect::<Vec<_>>()));
        context.reference = request
            .reference
            .as_ref()
            .map(|reference| digests.of(tenant, "ref", reference));
        context.subject = request
            .subject
            .as_ref()
            .map(|subject| digests.of(tenant, "subject", subject));
        self.spec.clone_from(&context.spec);
        self.record.model = request.model.map(Into::into);
        self.record.group = request.declared_group().map(Into::into);
        let verdict =
            principal
                .snapshot
                .rules
                .book
                .may_use(&principal.caller, spec, request.classes);
        self.record.access = Some(recorded("", &verdict, false));
        let what = if spec.is_inline() {
            "this caller may not ask unsigned questions"
        } else {
            "this caller may not use this spec"
        };
        verdict
            .denied
            .map_or(Ok(request), |_| Err(Refusal::policy(what, &verdict)))
    }

    /// Scans a request that could not be taken, with its tenant's packs and those of any spec that it names.
    pub(super) fn refuse_after_tripwires(
        mut self,
        refusal: Refusal,
        submission: &Submission,
    ) -> Self {
        let Submission {
            principal,
            body,
            route,
            ..
        } = submission;
        let spec = request::signed_spec(body.get("spec").and_then(Value::as_str), principal)
            .ok()
            .filter(|_| *route == Route::Decide);
        // A body that cannot be read may have been meant for any of the tenant's specs.
        let meant = |candidate: &&Spec| {
            *route == Route::Decide && spec.as_ref().is_none_or(|spec| spec.id == candidate.id)
        };
        let own = principal
            .specs()
            .filter(meant)
            .flat_map(|spec| &spec.tripwires);
        let packs = Vec::from_iter(BTreeSet::from_iter(
            own.chain(&principal.caller.tenant.tripwires).cloned(),
        ));
        let mut pieces = Vec::new();
        json::pieces(body, &mut pieces);
        pieces.retain(|piece| spec.as_ref().is_none_or(|spec| *piece != spec.id));
        screen::scan(&packs, &Text::new(pieces), principal, &mut self.record);
        let escalates = self.record.outcome == Some(Outcome::Escalate);
        self.refused(if escalates && submission.all_or_nothing {
            tripwire_refusal()
        } else {
            refusal
        })
    }

    /// Invariant 11: a refusal by policy does not excuse the guards, whose escalation it then carries.
    pub(super) fn refuse_after_guards(
        mut self,
        refusal: Refusal,
        guards: Vec<GuardResult>,
        trace: Trace,
    ) -> Self {
        let escalates = guards
            .iter()
            .any(|guard| guard.reason == Some(Reason::GuardEscalate));
        self.record.outcome = escalates.then_some(Outcome::Escalate);
        self.note_calls(guards, trace);
        self.refused(refusal)
    }

    fn note_calls(&mut self, guards: Vec<GuardResult>, trace: Trace) {
        self.usage = trace.usage;
        self.undisclosed = trace.undisclosed;
        self.record.attempts = trace.attempts;
        self.record.guards = guards;
        self.record.verdicts.extend(trace.verdicts);
    }

    pub(super) fn tripped(mut self, request: &Request<'_>, submission: &Submission) -> Self {
        if submission.all_or_nothing {
            return self.refused(tripwire_refusal());
        }
        for name in request.spec.questions.keys() {
            self.add(
                name,
                QuestionResult::unanswered(Outcome::Escalate, vec![Reason::Tripwire]),
                None,
            );
        }
        self.sample(request);
        self
    }

    pub(super) fn conclude(
        &mut self,
        case: &Case<'_>,
        slots: Vec<Slot<'_>>,
        guards: Vec<GuardResult>,
        trace: Trace,
        purpose: Purpose,
    ) {
        let spec = &case.request.spec;
        let expired = case.is_expired();
        // An evaluation shows what the spec would do at stage `act`.
        let stage = if purpose == Purpose::Evaluation || spec.is_inline() {
            Stage::Act
        } else {
            spec.stage
        };
        let mut common: Vec<_> = guards
            .iter()
            .filter_map(|guard| guard.reason)
            .chain(expired.then_some(Reason::BundleExpired))
            .collect();
        // A server will score anything, but no calibration speaks for an input that says nothing.
        common.extend(
            (!spec.is_inline() && json::is_blank(case.request.state)).then_some(Reason::EmptyInput),
        );
        let drifted = |slot: &Slot<'_>| {
            let artifact = slot.found.as_ref().and_then(|found| found.artifact);
            artifact.is_some_and(|artifact| {
                case.gateway
                    .log
                    .controls()
                    .is_demoted(case.principal.tenant(), &artifact.id)
            })
        };
        common.extend(slots.iter().any(drifted).then_some(Reason::Drift));
        // For each question so far: its answer if it applies, and whether it reached Act.
        let mut levels: Vec<(Option<usize>, bool)> = Vec::new();
        for slot in slots {
            let parent = slot.question.when.map(|(parent, class)| {
                levels
                    .get(parent)
                    .map_or((false, false), |(top, acts)| (*top == Some(class), *acts))
            });
            let holds: Vec<_> = common
                .iter()
                .copied()
                .chain(
                    parent
                        .filter(|(_, acts)| !acts)
                        .map(|_| Reason::ParentNotAct),
                )
                .collect();
            let standing = Standing {
                stage,
                clinical: spec.is_clinical(case.principal.caller.tenant.clinical),
                holds: &holds,
            };
            let name = slot.name;
            let applies = parent.is_none_or(|(applies, _)| applies);
            let (result, finding) = result_of(slot, &standing, expired || stage == Stage::Shadow);
            let top = finding
                .as_ref()
                .map(|finding| top_class(&finding.assessment.probabilities));
            levels.push((top.filter(|_| applies), result.outcome == Outcome::Act));
            // A branch that was not taken has no result, unless it escalates.
            if applies || result.outcome == Outcome::Escalate {
                self.add(name, result, finding);
            }
        }
        self.note_calls(guards, trace);
        self.sample(case.request);
    }

    /// The refusal that stands for the questions that got no answer, if there are any.
    pub(super) fn unanswered(&self, case: &Case<'_>) -> Option<Refusal> {
        let unanswered = self
            .results
            .values()
            .filter(|result| result.answer.is_none());
        let mut refusal = Refusal::unanswered(
            &unanswered
                .flat_map(|result| result.reasons.iter().copied())
                .collect::<Vec<_>>(),
        )?;
        if refusal.error_type == ErrorType::Unanswerable && case.request.spec.is_inline() {
            refusal.message = format!(
                "{} Or name another backend in `model`; see GET /v1/models.",
                refusal.message
            )
            .into();
        }
        Some(refusal)
    }

    fn add(&mut self, name: &str, result: QuestionResult, finding: Option<Finding>) {
        let signed = self.spec.is_some();
        let assessment = finding.as_ref().map(|finding| &finding.assessment);
        self.record.outcome = self.record.outcome.max(Some(result.outcome));
        self.record.results.push(record::QuestionResult {
            question: signed.then(|| name.into()),
            outcome: result.outcome,
            reasons: result.reasons.clone(),
            answer: finding
                .as_ref()
                .filter(|_| signed)
                .map(|finding| finding.answer.clone()),
            probabilities: assessment
                .iter()
                .flat_map(|assessment| &assessment.probabilities)
                .copied()
                .map(Answer::round)
                .collect(),
            set: assessment.and_then(|assessment| assessment.set.clone()),
            backend: result.backend.clone(),
            locality: result.locality,
            model: result.model.clone(),
            calibration: result.calibration.clone(),
        });
        self.findings.push(finding);
        self.results.insert(name.into(), result);
    }

    /// Over all three outcomes, so that confident mistakes get labels too.
    fn sample(&mut self, request: &Request<'_>) {
        self.record.sampled = fastrand::f64() < request.spec.sample_rate;
    }
}

fn result_of(
    slot: Slot<'_>,
    standing: &Standing<'_>,
    withheld: bool,
) -> (QuestionResult, Option<Finding>) {
    let guard_escalates = standing.holds.contains(&Reason::GuardEscalate);
    let Some(found) = slot.found else {
        let mut reasons = if slot.failures.is_empty() {
            vec![Reason::NoEligibleBackend]
        } else {
            slot.failures
        };
        // The last backend tried comes first: it is the one whose limit decided the matter.
        reasons.reverse();
        let optional_model_missing = reasons.first() != Some(&Reason::ModelMissing);
        reasons.retain(|&reason| !(optional_model_missing && reason == Reason::ModelMissing));
        let fix = slot
            .fix
            .filter(|_| matches!(reasons.first(), Some(Reason::ModelMissing)));
        reasons.extend(standing.holds);
        let result = QuestionResult::unanswered(
            if guard_escalates {
                Outcome::Escalate
            } else {
                Outcome::Review
            },
            reasons,
        );
        return (
            QuestionResult {
                message: fix.map(Into::into).or(result.message.clone()),
                ..result
            },
            None,
        );
    };
    let question = &slot.question.question;
    let assessment = found.assessment;
    let (outcome, reasons) = judge(slot.question, &assessment, standing);
    let result = QuestionResult {
        answer: (!withheld).then(|| {
            Answer::new(
                question,
                &assessment.probabilities,
                assessment.set.as_deref(),
            )
        }),
        calibration: found.artifact.map(|artifact| artifact.id.clone()),
        evidence: found
            .artifact
            .filter(|artifact| artifact.is_synthetic())
            .map(|_| "synthetic"),
        backend: Some(found.backend.name.clone()),
        locality: Some(found.backend.locality()),
        model: found
            .model
            .as_deref()
            .into_iter()
            .chain([&*found.backend.model, &found.backend.name])
            .find(|name| !name.is_empty())
            .map(Into::into),
        ..QuestionResult::unanswered(outcome, reasons)
    };
    (
        result,
        Some(Finding {
            answer: question
                .class(assessment.answer_class(slot.question))
                .into(),
            assessment,
        }),
    )
}

fn tripwire_refusal() -> Refusal {
    Refusal::new(
        ErrorType::Tripwire,
        "a tripwire matched, so there is no answer; bring in a person now",
    )
}
