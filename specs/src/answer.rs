//! An answer as callers see it: Jev's shape, plus the calibrated set.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::{Form, Question};

/// A typed answer. `set` is present only when the probabilities are calibrated.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Answer {
    Choice {
        choice: String,
        confidence: f64,
        probabilities: IndexMap<String, f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        set: Option<Vec<String>>,
    },
    Score {
        /// The expected level.
        score: f64,
        confidence: f64,
        legend: IndexMap<String, Value>,
        probabilities: IndexMap<String, f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        set: Option<Vec<String>>,
    },
    Noul {
        /// The probability that the statement is true.
        noul: f64,
        #[serde(skip_serializing_if = "Option::is_none")]
        set: Option<Vec<String>>,
    },
}

impl Answer {
    /// `probabilities` and `set` use the question's class order.
    pub fn new(question: &Question, probabilities: &[f64], set: Option<&[usize]>) -> Self {
        let set = set.map(|set| {
            set.iter()
                .map(|&class| question.class(class).to_owned())
                .collect()
        });
        let names = || question.classes().map(str::to_owned);
        let by_class = || {
            names()
                .zip(probabilities.iter().copied().map(Self::round))
                .collect()
        };
        let top = top_class(probabilities);
        let total = probabilities.iter().sum::<f64>();
        let count = probabilities.len() as f64;
        let weighted = |weight: &dyn Fn(f64) -> f64| {
            probabilities
                .iter()
                .enumerate()
                .map(|(level, p)| p * weight(level as f64))
                .sum::<f64>()
                / total
        };
        match question.form() {
            Form::Choice(_) => {
                let best = probabilities.get(top).map_or(0.0, |p| p / total);
                let confidence = if count > 1.0 {
                    (best * count - 1.0) / (count - 1.0)
                } else {
                    1.0
                };
                let choice = question.class(top).to_owned();
                Self::Choice {
                    choice,
                    confidence: Self::round(confidence.max(0.0)),
                    probabilities: by_class(),
                    set,
                }
            }
            Form::Score(levels) => {
                let spread = weighted(&|level| (level - top as f64).abs());
                let uniform = (0..levels.len())
                    .map(|i| (i as f64 - (count - 1.0) / 2.0).abs())
                    .sum::<f64>()
                    / count;
                Self::Score {
                    score: Self::round(weighted(&|level| level)),
                    confidence: Self::round((1.0 - spread / uniform).max(0.0)),
                    legend: names().zip(levels.iter().cloned()).collect(),
                    probabilities: by_class(),
                    set,
                }
            }
            Form::Noul { .. } => Self::Noul {
                noul: Self::round(probabilities.last().copied().unwrap_or_default()),
                set,
            },
        }
    }

    /// The most probable class, and its probability.
    pub fn top(&self) -> (&str, f64) {
        match self {
            Self::Choice { probabilities, .. } | Self::Score { probabilities, .. } => {
                let top = probabilities.get_index(top_class(
                    &probabilities.values().copied().collect::<Vec<_>>(),
                ));
                top.map_or(("", 0.0), |(class, probability)| (class, *probability))
            }
            Self::Noul { noul, .. } if *noul > 0.5 => ("true", *noul),
            Self::Noul { noul, .. } => ("false", 1.0 - noul),
        }
    }

    pub fn class_count(&self) -> usize {
        match self {
            Self::Choice { probabilities, .. } | Self::Score { probabilities, .. } => {
                probabilities.len()
            }
            Self::Noul { .. } => 2,
        }
    }

    /// Six decimals keep the total of 255 options within 0.0002 of the truth.
    pub fn round(probability: f64) -> f64 {
        (probability * 1e6).round() / 1e6
    }
}

/// The first most probable class.
pub fn top_class(probabilities: &[f64]) -> usize {
    probabilities
        .iter()
        .enumerate()
        .rev()
        .max_by(|a, b| a.1.total_cmp(b.1))
        .map_or(0, |(class, _)| class)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answer(question: Value, probabilities: &[f64]) -> Value {
        json!(Answer::new(
            &Question::from_value(question).unwrap(),
            probabilities,
            None
        ))
    }

    #[test]
    fn confidence_follows_the_jev_formulas() {
        let choice = answer(
            json!({"type": "choice", "criteria": {"a": null, "b": null, "c": null}}),
            &[0.96, 0.01, 0.03],
        );
        assert_eq!(
            (&choice["choice"], &choice["confidence"]),
            (&json!("a"), &json!(0.94))
        );
        let score = answer(
            json!({"type": "score", "criteria": ["l", "m", {"h": 1}]}),
            &[0.1, 0.1, 0.8],
        );
        assert_eq!(
            (&score["score"], &score["confidence"]),
            (&json!(1.7), &json!(0.55))
        );
        assert_eq!(score["legend"]["2"], json!({"h": 1}));
    }

    #[test]
    fn a_tie_goes_to_the_first_class() {
        assert_eq!(top_class(&[0.2, 0.4, 0.4]), 1);
    }
}
