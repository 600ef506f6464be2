//! The Jev wire as a client sees it: the request that it accepts, and a strict reading of what
//! comes back.

mod wire;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::wire::{Object, Text};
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
    let reply: wire::Reply<'_> =
        serde_json::from_slice(json::without_bom(body)).or(Err(Reason::BackendInvalid))?;
    let usage = |field| reply.usage.get(field).unwrap_or(&Value::Null);
    let is_set = |flag: &Value| !flag.is_null() && flag != false && flag != 0;
    let signs_of_a_cut = [
        &reply.truncated,
        usage("truncated"),
        usage("state_tokens_dropped"),
    ];
    if signs_of_a_cut.into_iter().any(is_set) {
        return Err(Reason::InputTooLong);
    }
    // Laya reports options that its cuts made identical.
    if is_set(usage("options")) {
        return Err(Reason::Unsupported);
    }
    let (Some(Object(answers)), Some(Text(model))) = (reply.answers, wire::read(reply.model))
    else {
        return Err(Reason::BackendInvalid);
    };
    if !is_model_name(&model) || answers.len() > questions.len() {
        return Err(Reason::BackendInvalid);
    }
    let mut probabilities = Vec::with_capacity(questions.len());
    for &(name, question) in questions {
        let answer = answers.get(name).ok_or(Reason::IncompleteScores)?;
        let answer = answer.as_ref().ok_or(Reason::BackendInvalid)?;
        let diagnosed = || reply.diagnostics.get(name)?.get("label_mass")?.as_f64();
        let label_mass = wire::read(answer.x_label_mass).or_else(diagnosed);
        if label_mass.is_some_and(|mass| mass < MIN_LABEL_MASS) {
            return Err(Reason::IncompleteScores);
        }
        probabilities.push(read_answer(answer, question)?);
    }
    let count = |field| usage(field).as_u64().unwrap_or(0);
    Ok(Reply {
        model: model.into_owned(),
        probabilities,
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

fn read_answer(answer: &wire::Answer<'_>, question: &Question) -> Result<Vec<f64>, Reason> {
    let number = |field| wire::read::<f64>(field).ok_or(Reason::BackendInvalid);
    if wire::read(answer.kind).is_none_or(|Text(kind)| kind != question.kind().as_str()) {
        return Err(Reason::BackendInvalid);
    }
    let probabilities = if question.kind() == QuestionType::Noul {
        let yes = number(answer.noul)?;
        vec![1.0 - yes, yes]
    } else {
        let given = answer.probabilities.ok_or(Reason::IncompleteScores)?;
        let Object::<f64>(given) = wire::read(Some(given)).ok_or(Reason::BackendInvalid)?;
        if given.len() > question.class_count() {
            return Err(Reason::BackendInvalid);
        }
        let read = |class| given.get(class).copied().ok_or(Reason::IncompleteScores);
        question.classes().map(read).collect::<Result<_, _>>()?
    };
    check_distribution(question, &probabilities)?;
    let agrees = match question.kind() {
        QuestionType::Noul => true,
        QuestionType::Choice => {
            let chosen =
                wire::read(answer.choice).and_then(|Text(label)| question.class_index(&label));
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
            (number(answer.score)? - expected).abs() <= ROUNDING * (1.0 + level_total)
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
    fn a_reply_may_add_fields_and_escapes_but_say_nothing_twice() {
        let question = json!({"type": "choice", "criteria": {"é": null, "b": null}});
        let question = Question::from_value(question).unwrap();
        let read = |body: &str| read_reply(body.as_bytes(), &[("q", &question)]);
        let body = r#"{"id": "\ud83d", "model": "m", "usage": {"truncated": false}, "answers":
            {"q": {"type": "choice", "choice": "\u00e9", "score": "none",
            "probabilities": {"\u00e9": 1, "b": 0}}}}"#;
        let marked = format!("\u{feff}{body}");
        assert_eq!(read(&marked).unwrap().probabilities, [[1.0, 0.0]]);
        for member in [r#""model": "m""#, r#""truncated": false"#, r#""b": 0"#] {
            let twice = body.replace(member, &format!("{member}, {member}"));
            assert_eq!(read(&twice), Err(Reason::BackendInvalid), "{member}");
        }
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
