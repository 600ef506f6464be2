//! `backends test`: does a backend speak the wire, and does it tell opposites apart?

use decigate_policies::{Backend, OppositePair};
use decigate_specs::calibration::Evidence;
use decigate_specs::{Question, Reason};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Ask, Asked, Authority, Backends, Wants};

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    /// `None` when the backend does not take this kind of question.
    pub passed: Option<bool>,
    pub detail: String,
}

/// A question, and two texts: the second should give the last class more probability than the first
/// does.
struct Case {
    name: &'static str,
    question: Value,
    texts: [Value; 2],
}

/// Every reply is validated as in service, so passing also shows that the backend speaks the wire.
pub async fn run(
    backends: &impl Backends,
    backend: &Backend,
    authority: &mut impl Authority,
) -> Vec<Check> {
    let mut checks = Vec::new();
    for case in cases(backend.self_test.as_ref()) {
        let Ok(question) = Question::from_value(case.question) else {
            continue;
        };
        let [first, second] = &case.texts;
        let low = last_probability(backends, backend, &question, first, authority).await;
        let high = last_probability(backends, backend, &question, second, authority).await;
        let (passed, detail) = match (low, high) {
            (Ok(low), Ok(high)) => {
                let detail = format!("opposite texts gave {low:.2} and {high:.2}");
                (Some(high > low + 0.1), detail)
            }
            (Err(reason), _) | (_, Err(reason)) => match reason {
                Reason::Unsupported | Reason::NeedsLabels => (None, reason.to_string()),
                _ => (Some(false), format!("{reason}: {}", reason.help())),
            },
        };
        checks.push(Check {
            name: case.name,
            passed,
            detail,
        });
    }
    checks
}

/// The probability that the backend gives to the question's last class.
async fn last_probability(
    backends: &impl Backends,
    backend: &Backend,
    question: &Question,
    state: &Value,
    authority: &mut impl Authority,
) -> Result<f64, Reason> {
    let ask = Ask {
        tenant: "",
        state,
        questions: &[Asked {
            name: "check",
            question,
            wants: Wants::Ranking,
        }],
        long_documents: false,
        time_left: backends.patience(),
    };
    let mut readings = backends.ask(backend, &ask, authority).await;
    let reading = readings.each.pop().ok_or(Reason::BackendInvalid)??;
    match &*reading.evidence {
        Evidence::Scores(scores) => scores.last().copied().ok_or(Reason::BackendInvalid),
        _ => Err(Reason::BackendInvalid),
    }
}

/// All that the test sends, for the sensitivity gate to read.
pub fn content(backend: &Backend) -> Value {
    cases(backend.self_test.as_ref())
        .into_iter()
        .map(|case| json!([case.question, case.texts]))
        .collect()
}

/// A backend passes if it answers something, and gets right all that it answers.
pub fn passed(checks: &[Check]) -> bool {
    checks.iter().any(|check| check.passed.is_some())
        && checks.iter().all(|check| check.passed != Some(false))
}

fn cases(own: Option<&OppositePair>) -> Vec<Case> {
    let noul = |instructions: &str, fails: &str, holds: &str| Case {
        name: "noul",
        question: json!({"type": "noul", "instructions": instructions}),
        texts: [fails.into(), holds.into()],
    };
    if let Some(pair) = own {
        return vec![noul(&pair.instructions, &pair.fails, &pair.holds)];
    }
    let choice = |name, criteria, texts| Case {
        name,
        question: json!({
            "type": "choice",
            "instructions": "What is it about?",
            "criteria": criteria,
        }),
        texts,
    };
    let money = "I was charged twice and want a refund.";
    let parcel = "My parcel has not been delivered yet.";
    vec![
        noul(
            "Is money owed?",
            "The invoice was settled in full.",
            "The invoice is still unpaid.",
        ),
        choice(
            "choice",
            json!({"billing": "Charges and refunds", "shipping": "Parcels and delivery"}),
            [money.into(), parcel.into()],
        ),
        choice(
            "choice, reversed, with a JSON state",
            json!({"shipping": "Parcels and delivery", "billing": "Charges and refunds"}),
            [json!({"message": parcel}), json!({"message": money})],
        ),
        Case {
            name: "score",
            question: json!({
                "type": "score",
                "instructions": "How pleased is the customer?",
                "criteria": ["Angry", "Neutral", "Delighted"],
            }),
            texts: [
                "This is awful, I am furious.".into(),
                "Wonderful service, I love it!".into(),
            ],
        },
    ]
}
