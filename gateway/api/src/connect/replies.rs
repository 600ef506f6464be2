//! From the engine's replies to the service's.

use std::time::Instant;

use buffa::{EnumValue, MessageField};
use decigate_backend_api::Backends;
use decigate_engine::{QuestionResult, Reply};
use decigate_proto::v1::{self, answer::Value as Top};
use decigate_runtime::Gateway;
use decigate_specs::{Answer, Outcome, json};
use indexmap::IndexSet;

pub(super) fn advice(gateway: &Gateway, reply: &Reply, started: Instant) -> v1::DecideResponse {
    let mut response = v1::DecideResponse::default();
    let mut usage = v1::Usage {
        input_tokens: count(reply.usage.input_tokens),
        output_tokens: count(reply.usage.output_tokens),
        ..Default::default()
    };
    for (name, result) in &reply.results {
        response
            .answers
            .extend(answer(result).map(|answer| (name.clone(), answer)));
        if let Some(Answer::Choice { probabilities, .. }) = &result.answer {
            let options = v1::OptionUsage {
                total: count(probabilities.len()),
                distinct: count(probabilities.len()),
                tokens_per_option: None,
            };
            usage.options.insert(name.clone(), options);
        }
    }
    let provenance = provenance(gateway, reply, started);
    response.model = provenance.checkpoint.clone();
    response.usage = MessageField::some(usage);
    response.decigate = MessageField::some(provenance);
    response
}

pub(super) fn decision(reply: &Reply) -> v1::DecideSpecResponse {
    let results = reply.results.iter();
    v1::DecideSpecResponse {
        spec: reply.spec.clone().unwrap_or_default(),
        outcome: outcome(reply.outcome),
        results: results
            .map(|(name, own)| (name.clone(), result(own)))
            .collect(),
        tripwires: tripwires(reply),
        sampled: reply.sampled,
        audit: MessageField::some(audit(reply)),
    }
}

pub(super) fn outcome(outcome: Option<Outcome>) -> EnumValue<v1::Outcome> {
    EnumValue::from(match outcome {
        Some(Outcome::Act) => v1::Outcome::OUTCOME_ACT,
        Some(Outcome::Review) => v1::Outcome::OUTCOME_REVIEW,
        Some(Outcome::Escalate) => v1::Outcome::OUTCOME_ESCALATE,
        None => v1::Outcome::OUTCOME_UNSPECIFIED,
    })
}

pub(super) fn tripwires(reply: &Reply) -> Vec<v1::Tripwire> {
    let each = reply.tripwires.iter().map(|tripwire| v1::Tripwire {
        rule: tripwire.rule.clone(),
        category: tripwire.category.clone(),
        severity: tripwire.severity.into(),
    });
    each.collect()
}

pub(super) fn audit(reply: &Reply) -> v1::Audit {
    let committed = reply.receipt().map(|receipt| v1::Audit {
        committed: true,
        id: receipt.id().into(),
        receipt: serde_json::json!(reply.audit).to_string(),
    });
    committed.unwrap_or_default()
}

pub(super) fn count(number: impl TryInto<u32>) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

fn result(result: &QuestionResult) -> v1::QuestionResult {
    let set = result.answer.as_ref().and_then(|answer| match answer {
        Answer::Choice { set, .. } | Answer::Score { set, .. } | Answer::Noul { set, .. } => {
            set.clone()
        }
    });
    let text = |text: Option<&str>| text.unwrap_or_default().to_owned();
    v1::QuestionResult {
        outcome: outcome(Some(result.outcome)),
        reasons: result.reasons.iter().map(ToString::to_string).collect(),
        message: text(result.message.as_deref()),
        answer: answer(result).into(),
        set: set.unwrap_or_default(),
        calibration: text(result.calibration.as_deref()),
        evidence: text(result.evidence),
        backend: text(result.backend.as_deref()),
        locality: text(result.locality.map(|locality| locality.as_str())),
        model: text(result.model.as_deref()),
        route_reason: text(result.route_reason.as_deref()),
        warnings: result.warnings.clone(),
    }
}

fn answer(result: &QuestionResult) -> Option<v1::Answer> {
    let answer = result.answer.as_ref()?;
    let top = Answer::round(answer.top().1);
    // A signed spec's probabilities are those of its own calibration.
    let advised = result.confidence.as_ref();
    let mut shown = v1::Answer {
        answer_confidence: Some(top),
        calibrated_confidence: advised.map_or(top, |confidence| confidence.calibrated),
        low_confidence: advised.is_some_and(|confidence| confidence.is_low == Some(true)),
        ..Default::default()
    };
    match answer {
        Answer::Choice {
            choice,
            confidence,
            probabilities,
            ..
        } => {
            shown.r#type = v1::QuestionType::CHOICE.into();
            shown.value = Some(Top::Choice(choice.clone()));
            shown.confidence = Some(*confidence);
            shown.probabilities.extend(probabilities.clone());
        }
        Answer::Score {
            score,
            confidence,
            legend,
            probabilities,
            ..
        } => {
            shown.r#type = v1::QuestionType::SCORE.into();
            shown.value = Some(Top::Score(*score));
            shown.confidence = Some(*confidence);
            shown.probabilities.extend(probabilities.clone());
            for (level, meaning) in legend {
                shown
                    .legend
                    .insert(level.clone(), json::plain_text(meaning).into_owned());
            }
        }
        Answer::Noul { noul, .. } => {
            shown.r#type = v1::QuestionType::NOUL.into();
            shown.value = Some(Top::Noul(*noul));
        }
    }
    Some(shown)
}

fn provenance(gateway: &Gateway, reply: &Reply, started: Instant) -> v1::Provenance {
    let snapshot = gateway.snapshot();
    let results = || reply.results.values();
    let names = || results().filter_map(|result| result.backend.as_deref());
    let pipelines = snapshot.backends.pipelines();
    let is_in_process = |name| {
        let backend = snapshot.rules.book.backends.get(name);
        backend.is_some_and(|backend| backend.in_process())
    };
    let confidences = || results().filter_map(|result| result.confidence.as_ref());
    let mut calibration = String::new();
    if confidences().all(|own| !own.calibrations.is_empty()) {
        calibration = joined(
            confidences()
                .flat_map(|own| &own.calibrations)
                .map(String::as_str),
        );
    }
    let warnings: IndexSet<_> = results()
        .flat_map(|result| result.warnings.clone())
        .collect();
    let route_reason = results().find_map(|result| result.route_reason.as_deref());
    v1::Provenance {
        backend: joined(names()),
        checkpoint: joined(results().filter_map(|result| result.model.as_deref())),
        revision: joined(names().filter_map(|name| pipelines.of(name, false))),
        device: if names().all(is_in_process) {
            "cpu"
        } else {
            ""
        }
        .into(),
        locality: joined(results().filter_map(|result| Some(result.locality?.as_str()))),
        latency_ms: started.elapsed().as_micros() as f64 / 1000.0,
        calibration,
        warnings: Vec::from_iter(warnings),
        route_reason: route_reason.unwrap_or_default().into(),
        outcome: outcome(reply.outcome),
        audit: MessageField::some(audit(reply)),
    }
}

fn joined<'a>(values: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(values.collect::<IndexSet<_>>()).join("+")
}
