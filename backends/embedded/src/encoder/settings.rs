//! A model's token budgets and temperatures, from `rl_agent_config.json`.

use std::collections::HashMap;

use decigate_specs::QuestionType;
use serde::Deserialize;
use serde_json::Value;

use super::files::{Files, parse, required};
use super::profile::Profile;
use crate::error::Error;

const FILE: &str = "rl_agent_config.json";
/// The most positions that either architecture has.
const LONGEST_WINDOW: usize = 8192;
/// A quarter of Julia's published window, at which one layer's attention scores alone take 1.6 GB.
const JULIA_WINDOW: usize = 2048;
/// Far above any language's average, so that only text which cannot be meant to fit is refused
/// unread.
const BYTES_PER_TOKEN: usize = 16;

pub(super) struct Settings {
    /// Tokens in a whole row.
    pub max_len: usize,
    /// Tokens for the instructions and the options together.
    pub head_max_len: usize,
    /// None for Julia, whose logits are used as they are.
    temperatures: Option<Temperatures>,
}

#[derive(Default, Deserialize)]
struct Config {
    max_len: Option<usize>,
    head_max_len: Option<usize>,
    option_layout: Option<String>,
    #[serde(flatten)]
    temperatures: Temperatures,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Temperatures {
    temperature: [Value; 3],
    temperature_by_options: HashMap<String, Value>,
}

impl Settings {
    pub fn load(profile: Profile, read: Files<'_>) -> Result<Self, Error> {
        let (file, max_len, head_max_len) = match profile {
            Profile::Julia => (read(FILE), JULIA_WINDOW, 512),
            Profile::Laya => (Some(required(read, FILE)?), 512, 192),
        };
        let config: Config = file
            .map(|bytes| parse(FILE, &bytes))
            .transpose()?
            .unwrap_or_default();
        if config
            .option_layout
            .is_some_and(|layout| layout != "sequential")
        {
            let fix = "only the sequential option_layout runs as ONNX; use such a checkpoint";
            return Err(Error::Setting {
                file: FILE,
                fix: fix.into(),
            });
        }
        let max_len = config.max_len.unwrap_or(max_len);
        let head_max_len = config.head_max_len.unwrap_or(head_max_len);
        if ![max_len, head_max_len]
            .iter()
            .all(|budget| (1..=LONGEST_WINDOW).contains(budget))
        {
            let fix = format!("set max_len and head_max_len between 1 and {LONGEST_WINDOW}");
            return Err(Error::Setting { file: FILE, fix });
        }
        Ok(Self {
            max_len,
            head_max_len,
            temperatures: (profile == Profile::Laya).then_some(config.temperatures),
        })
    }

    /// The longest text that is worth tokenizing.
    pub fn most_bytes(&self) -> usize {
        self.max_len * BYTES_PER_TOKEN
    }

    /// As Laya has it: the entry for this many options, else the type's; clamped, and 1 unless it
    /// is a number.
    pub fn temperature(&self, kind: QuestionType, options: usize) -> f64 {
        let Some(Temperatures {
            temperature: [choice, score, noul],
            temperature_by_options,
        }) = &self.temperatures
        else {
            return 1.0;
        };
        let bucket = match options {
            ..=2 => "2",
            3..=5 => "3-5",
            6..=10 => "6-10",
            _ => "11+",
        };
        let entry = temperature_by_options
            .get(&format!("{kind}:{bucket}"))
            .unwrap_or(match kind {
                QuestionType::Choice => choice,
                QuestionType::Score => score,
                QuestionType::Noul => noul,
            });
        let number = entry
            .as_f64()
            .or_else(|| entry.as_str()?.trim().parse().ok());
        number
            .filter(|number| number.is_finite())
            .map_or(1.0, |number| number.clamp(0.5, 5.0))
    }
}
