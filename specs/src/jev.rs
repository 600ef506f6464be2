//! The Jev wire as a client sees it: the request that it accepts, and a strict reading of what
//! comes back.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::question::Members;
use crate::{Question, QuestionType, Reason, json, top_class};

/// Jev rounds each probability to two decimals.
const ROUNDING: f64 = 0.005 + 1e-9;
/// Language models report how much probability fell on the labels. Below this they were answering
/// something else.
const MIN_LABEL_MASS: f64 = 0.5;

/// The body of `POST /v1/systemone`, with nothing that Jev would refuse.
pub fn request(model: &str, state: &Value, questions: &[(&str, &Question)]) -> Vec<u8> {
    #[derive(Serialize)]
    struct Body<'a, Q> {
        model: &'a str,
        state: &'a Value,
        questions: Q,
    }
    let mut body = Vec::with_capacity(1024);
    // Writing JSON values with string keys to memory cannot fail.
    let _ = serde_json::to_writer(
        &mut body,
        &Body {
            model,
            state,
            questions: Members(questions.iter().copied()),
        },
    );
    body
}

/// A reply that is complete and agrees with itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    /// The model that answered, as the server names it.
    pub model: String,
    /// For each question asked, its probabilities in class order.
    pub probabilities: Vec<Vec<f64>>,
    pub usage: Usage,
}

/// Tokens read and written.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

/// Reads a 200 body. One bad answer fails the whole reply.
pub fn read_reply(body: &[u8], questions: &[(&str, &Question)]) -> Result<Reply, Reason> {
    let reply = json::parse(body).map_err(|_| Reason::BackendInvalid)?;
    let usage = |field| reply.get("usage").and_then(|usage| usage.get(field));
    let flagged = |flag: Option<&Value>| {
        flag.is_some_and(|flag| !flag.is_null() && flag != false && flag != 0)
    };
    if [
        reply.get("truncated"),
        usage("truncated"),
        usage("state_tokens_dropped"),
    ]
    .into_iter()
    .any(flagged)
    {
        return Err(Reason::InputTooLong);
    }
    // Laya reports options that its cuts made identical.
    if flagged(usage("options")) {
        return Err(Reason::Unsupported);
    }
    let answers = reply
        .get("answers")
        .and_then(Value::as_object)
        .ok_or(Reason::BackendInvalid)?;
    let model = reply
        .get("model")
        .and_then(Value::as_str)
        .filter(|name| is_model_name(name));
    let model = model.ok_or(Reason::BackendInvalid)?;
    if answers.len() > questions.len() {
        return Err(Reason::BackendInvalid);
    }
    let probabilities = questions.iter().map(|(name, question)| {
        let answer = answers.get(*name).ok_or(Reason::IncompleteScores)?;
        let diagnostics = reply
            .get("diagnostics")
            .and_then(|all| all.get(name)?.get("label_mass"));
        if answer
            .get("x_label_mass")
            .or(diagnostics)
            .and_then(Value::as_f64)
            .is_some_and(|m| m < MIN_LABEL_MASS)
        {
            return Err(Reason::IncompleteScores);
        }
        read_answer(answer, question)
    });
    let count = |field| usage(field).and_then(Value::as_u64).unwrap_or(0);
    Ok(Reply {
        model: model.to_owned(),
        probabilities: probabilities.collect::<Result<_, _>>()?,
        usage: Usage {
            input_tokens: count("input_tokens"),
            output_tokens: count("output_tokens"),
        },
    })
}

/// Checks that there is a probability for every class and that they total one, allowing for
/// rounding.
pub fn check_distribution(question: &Question, probabilities: &[f64]) -> Result<(), Reason> {
    if probabilities.len() < question.class_count() {
        return Err(Reason::IncompleteScores);
    }
    // With hundreds of options the rounding allowance alone would accept all zeros.
    let allowance = (ROUNDING * probabilities.len() as f64).min(0.5);
    let sound = probabilities.len() == question.class_count()
        && probabilities.iter().all(|p| (0.0..=1.0).contains(p))
        && (probabilities.iter().sum::<f64>() - 1.0).abs() <= allowance;
    if sound {
        Ok(())
    } else {
        Err(Reason::BackendInvalid)
    }
}

/// The name goes into records, so it must not be able to carry a sentence of the caller's back.
pub fn is_model_name(name: &str) -> bool {
    (1..=128).contains(&name.len())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-:/+".contains(&byte))
}

/// All the text that a request for these questions would carry.
pub fn pieces<'a>(
    questions: impl IntoIterator<Item = (&'a str, &'a Question)>,
    out: &mut Vec<Cow<'a, str>>,
) {
    for (name, question) in questions {
        out.push(name.into());
        question.pieces(out);
    }
}

fn read_answer(answer: &Value, question: &Question) -> Result<Vec<f64>, Reason> {
    let number = |field| {
        answer
            .get(field)
            .and_then(Value::as_f64)
            .ok_or(Reason::BackendInvalid)
    };
    if answer.get("type").and_then(Value::as_str) != Some(question.kind().as_str()) {
        return Err(Reason::BackendInvalid);
    }
    let probabilities = if question.kind() == QuestionType::Noul {
        vec![1.0 - number("noul")?, number("noul")?]
    } else {
        let given = answer
            .get("probabilities")
            .and_then(Value::as_object)
            .ok_or(Reason::IncompleteScores)?;
        if given.len() > question.class_count() {
            return Err(Reason::BackendInvalid);
        }
        let read = |class| {
            given
                .get(class)
                .ok_or(Reason::IncompleteScores)?
                .as_f64()
                .ok_or(Reason::BackendInvalid)
        };
        question.classes().map(read).collect::<Result<_, _>>()?
    };
    check_distribution(question, &probabilities)?;
    let agrees = match question.kind() {
        QuestionType::Noul => true,
        QuestionType::Choice => {
            let chosen = answer
                .get("choice")
                .and_then(Value::as_str)
                .and_then(|label| question.class_index(label));
            chosen.is_some_and(|chosen| {
                probabilities.get(chosen) == probabilities.get(top_class(&probabilities))
            })
        }
        QuestionType::Score => {
            let expected: f64 = probabilities
                .iter()
                .enumerate()
                .map(|(level, p)| level as f64 * p)
                .sum();
            let level_total = (0..probabilities.len()).sum::<usize>() as f64;
            (number("score")? - expected).abs() <= ROUNDING * (1.0 + level_total)
        }
    };
    if agrees {
        Ok(probabilities)
    } else {
        Err(Reason::BackendInvalid)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(question: &Value, answer: Value) -> Result<Vec<f64>, Reason> {
        let question = Question::from_value(question.clone()).unwrap();
        let body = json!({"model": "m-1", "answers": {"q": answer}, "usage": {}}).to_string();
        read_reply(body.as_bytes(), &[("q", &question)])
            .map(|mut reply| reply.probabilities.remove(0))
    }

    #[test]
    fn rounding_passes_and_contradictions_do_not() {
        let question = json!({"type": "choice", "criteria": {"a": null, "b": null, "c": null}});
        let choice = |label, p| {
            read(
                &question,
                json!({"type": "choice", "choice": label, "probabilities": p}),
            )
        };
        assert_eq!(
            choice("b", json!({"c": 0.33, "b": 0.33, "a": 0.33})),
            Ok(vec![0.33; 3])
        );
        assert_eq!(
            choice("a", json!({"a": 0, "b": 0, "c": 0})),
            Err(Reason::BackendInvalid)
        );
        assert_eq!(
            choice("a", json!({"a": 0.2, "b": 0.8, "c": 0})),
            Err(Reason::BackendInvalid)
        );
        assert_eq!(
            choice("a", json!({"a": 1, "b": 0})),
            Err(Reason::IncompleteScores)
        );
        assert_eq!(
            choice("a", json!({"a": 1, "b": 0, "c": 0, "d": 0})),
            Err(Reason::BackendInvalid)
        );
    }

    #[test]
    fn a_score_must_match_its_probabilities() {
        let question = json!({"type": "score", "criteria": ["l", "m", "h"]});
        let score = |s: f64| {
            read(
                &question,
                json!({"type": "score", "score": s, "probabilities": {"0": 0, "1": 0, "2": 1}}),
            )
        };
        assert!(score(2.0).is_ok());
        assert_eq!(score(0.0), Err(Reason::BackendInvalid));
    }

    #[test]
    fn all_zeros_fail_however_many_options_there_are() {
        let options: serde_json::Map<_, _> =
            (0..255).map(|i| (format!("o{i}"), Value::Null)).collect();
        let question =
            Question::from_value(json!({"type": "choice", "criteria": options})).unwrap();
        assert_eq!(
            check_distribution(&question, &[0.0; 255]),
            Err(Reason::BackendInvalid)
        );
    }
}
