//! A strict reading of an OpenAI-style chat completion.

use serde::Deserialize;

use crate::{Failure, Scores};

/// OpenAI and vLLM write this in place of a log-probability that they do not have.
const UNSCORED: f64 = -9999.0;
/// With less than this on the labels, the model was answering something else.
const MIN_LABEL_MASS: f64 = 0.5;
/// Half-precision log-probabilities can total a little over one.
const MAX_LABEL_MASS: f64 = 1.02;

/// A completion with exactly one choice.
#[derive(Deserialize)]
pub struct Completion {
    model: Option<String>,
    choices: [Choice; 1],
    usage: Option<Usage>,
}

/// A generated token, with the likeliest tokens at its position.
#[derive(Deserialize)]
pub struct Position {
    pub token: String,
    top_logprobs: Option<Vec<Candidate>>,
}

impl Completion {
    /// Reads the response to a prompt that held `sent`.
    ///
    /// A word is at least one token, so a server that counts fewer tokens than words has dropped part of the prompt.
    pub fn parse<'a>(
        response: &[u8],
        sent: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self, Failure> {
        let completion: Self = serde_json::from_slice(response).map_err(|_| Failure::Invalid)?;
        let words = sent
            .into_iter()
            .flat_map(str::split_ascii_whitespace)
            .count();
        match &completion.usage {
            Some(usage) if (usage.prompt_tokens as usize) < words => Err(Failure::InputTooLong),
            _ => Ok(completion),
        }
    }

    /// What the model wrote, which may have been cut off.
    pub fn text(&self) -> &str {
        let [choice] = &self.choices;
        choice.message.content.as_deref().unwrap_or_default()
    }

    /// What the model wrote, provided that it was not cut off.
    pub fn finished_text(&self) -> Result<&str, Failure> {
        let [choice] = &self.choices;
        let text = choice.message.content.as_deref();
        text.filter(|_| choice.finish_reason.as_deref() == Some("stop"))
            .ok_or(Failure::Invalid)
    }

    /// Empty when the server sent no log-probabilities.
    pub fn positions(&self) -> &[Position] {
        let [choice] = &self.choices;
        choice
            .logprobs
            .as_ref()
            .and_then(|logprobs| logprobs.content.as_deref())
            .unwrap_or_default()
    }

    /// These probabilities, with the completion's model and usage.
    pub fn scores(self, probabilities: Vec<f64>) -> Scores {
        let Usage {
            prompt_tokens,
            completion_tokens,
        } = self.usage.unwrap_or_default();
        let output_tokens = completion_tokens.unwrap_or(0);
        Scores {
            probabilities,
            model: self.model,
            input_tokens: prompt_tokens,
            output_tokens,
        }
    }
}

impl Position {
    /// Each label's share of the probability that fell on all of them, counting `"A"` and `" A"` alike.
    /// A label that the server did not list is never given a floor.
    pub fn shares(&self, labels: &[&str]) -> Result<Vec<f64>, Failure> {
        let mass = |label: &&str| {
            let spellings = self
                .top_logprobs
                .iter()
                .flatten()
                .filter(|candidate| candidate.token.trim() == *label);
            let scored = spellings
                .filter_map(|candidate| candidate.logprob)
                .filter(|logprob| *logprob > UNSCORED);
            scored
                .map(f64::exp)
                .reduce(|a, b| a + b)
                .ok_or(Failure::IncompleteScores)
        };
        let masses = labels.iter().map(mass).collect::<Result<Vec<_>, _>>()?;
        match masses.iter().sum::<f64>() {
            ..MIN_LABEL_MASS => Err(Failure::IncompleteScores),
            total @ ..=MAX_LABEL_MASS => Ok(masses.iter().map(|mass| mass / total).collect()),
            _ => Err(Failure::Invalid),
        }
    }
}

#[derive(Deserialize)]
struct Choice {
    message: Message,
    finish_reason: Option<String>,
    logprobs: Option<Logprobs>,
}

#[derive(Deserialize)]
struct Message {
    content: Option<String>,
}

#[derive(Deserialize)]
struct Logprobs {
    content: Option<Vec<Position>>,
}

#[derive(Deserialize)]
struct Candidate {
    token: String,
    logprob: Option<f64>,
}

#[derive(Default, Deserialize)]
struct Usage {
    prompt_tokens: u32,
    completion_tokens: Option<u32>,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn shares(top: &[(&str, f64)]) -> Result<Vec<f64>, Failure> {
        let top: Vec<_> = top
            .iter()
            .map(|(token, logprob)| json!({"token": token, "logprob": logprob}))
            .collect();
        Position::deserialize(json!({"token": "A", "top_logprobs": top}))
            .unwrap()
            .shares(&["A", "B"])
    }

    #[test]
    fn spellings_add_up_and_other_tokens_are_left_out() {
        let got = shares(&[
            ("A", 0.5f64.ln()),
            ("The", 0.2f64.ln()),
            ("B", 0.2f64.ln()),
            (" A", 0.1f64.ln()),
        ])
        .unwrap();
        assert!(
            (got[0] - 0.75).abs() < 1e-12 && (got[1] - 0.25).abs() < 1e-12,
            "{got:?}"
        );
    }

    #[test]
    fn every_label_needs_a_real_score() {
        assert_eq!(shares(&[("A", 0.0), ("B", -900.0)]), Ok(vec![1.0, 0.0]));
        assert_eq!(
            shares(&[("A", 0.0), ("Billing", -9.0)]),
            Err(Failure::IncompleteScores)
        );
        assert_eq!(
            shares(&[("A", 0.0), ("B", -9999.0)]),
            Err(Failure::IncompleteScores)
        );
        assert_eq!(
            shares(&[("A", 0.0), ("B", f64::NAN)]),
            Err(Failure::IncompleteScores)
        );
    }

    #[test]
    fn the_labels_must_hold_most_of_the_probability_and_no_more_than_all() {
        assert_eq!(
            shares(&[("The", -0.1), ("A", -3.0), ("B", -4.0)]),
            Err(Failure::IncompleteScores)
        );
        assert_eq!(shares(&[("A", 0.0), ("B", 0.0)]), Err(Failure::Invalid));
        assert_eq!(shares(&[("A", 1e9), ("B", -1.0)]), Err(Failure::Invalid));
    }

    #[test]
    fn cut_prompts_cut_answers_and_extra_choices_are_refused() {
        let text = |choices: Value, sent| {
            let body =
                json!({"choices": choices, "usage": {"prompt_tokens": 3, "completion_tokens": 1}});
            Completion::parse(body.to_string().as_bytes(), [sent])?
                .finished_text()
                .map(String::from)
        };
        let choice = |finish| json!({"message": {"content": "x"}, "finish_reason": finish});
        assert_eq!(
            text(json!([choice("stop")]), "one two three"),
            Ok("x".into())
        );
        assert_eq!(
            text(json!([choice("stop")]), "one two three four"),
            Err(Failure::InputTooLong)
        );
        assert_eq!(text(json!([choice("length")]), ""), Err(Failure::Invalid));
        assert_eq!(
            text(json!([choice("stop"), choice("stop")]), ""),
            Err(Failure::Invalid)
        );
        assert_eq!(text(json!([]), ""), Err(Failure::Invalid));
    }
}
