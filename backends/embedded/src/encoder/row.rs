//! Lays out one row, and refuses at each of the four places where the publishers' code cuts text.

use std::fmt;

use decigate_specs::{Question, QuestionType, Reason};
use serde_json::Value;

use super::model::Encoder;
use super::prompt::Prompt;
use super::python_json;

/// Tokens in one option, without its marker.
const OPTION_TOKENS: usize = 48;
/// Options that leave fewer tokens than this for the instructions must each fit an equal share.
const INSTRUCTION_RESERVE: usize = 16;
/// The least share of an option, with its marker.
const LEAST_SHARE: usize = 4;
/// Instructions may always be this long.
const LEAST_INSTRUCTION: usize = 8;

/// One question about one state, complete and ready to run.
#[derive(Clone, PartialEq, Eq)]
pub struct Row {
    pub(super) kind: QuestionType,
    pub(super) ids: Vec<u32>,
    /// Where each option's MASK is in `ids`.
    pub(super) markers: Vec<usize>,
}

impl Row {
    pub fn tokens(&self) -> usize {
        self.ids.len()
    }
}

/// The ids are the caller's text, so they are never printed.
impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Row")
            .field("kind", &self.kind)
            .field("tokens", &self.tokens())
            .finish_non_exhaustive()
    }
}

impl Encoder {
    /// Fails with `InputTooLong` when the state does not fit, and with `Unsupported` when the
    /// question does not.
    pub fn encode(&self, state: &Value, question: &Question) -> Result<Row, Reason> {
        self.row(
            state,
            &Prompt::new(self.profile, question, self.settings.most_bytes())?,
        )
    }

    pub(super) fn row(&self, state: &Value, prompt: &Prompt) -> Result<Row, Reason> {
        let mut row = self.question_half(prompt)?;
        let room = self
            .settings
            .max_len
            .checked_sub(row.tokens() + 1)
            .ok_or(Reason::Unsupported)?;
        let text =
            python_json::text(state, self.settings.most_bytes()).ok_or(Reason::InputTooLong)?;
        let state = self.vocabulary.ids(&text)?;
        if state.len() > room {
            return Err(Reason::InputTooLong);
        }
        row.ids.extend(state);
        row.ids.push(self.vocabulary.sep);
        Ok(row)
    }

    fn question_half(&self, prompt: &Prompt) -> Result<Row, Reason> {
        let vocabulary = &self.vocabulary;
        let budget = self.settings.head_max_len;
        let instructions = vocabulary.ids(&format!(
            "{} question: {}",
            prompt.kind, prompt.instructions
        ))?;
        let mut ids = [
            &[vocabulary.cls],
            instructions.as_slice(),
            &[vocabulary.sep],
        ]
        .concat();
        let mut markers = Vec::new();
        let mut used = 0;
        let mut longest = 0;
        for option in &prompt.options {
            let option = vocabulary.ids(&format!(" {option}"))?;
            if option.len() > OPTION_TOKENS {
                return Err(Reason::Unsupported);
            }
            used += 1 + option.len();
            longest = longest.max(1 + option.len());
            markers.push(ids.len());
            ids.push(vocabulary.mask);
            ids.extend(option);
        }
        ids.push(vocabulary.sep);

        let share = budget
            .saturating_sub(INSTRUCTION_RESERVE)
            .checked_div(markers.len())
            .ok_or(Reason::Unsupported)?;
        let cuts_an_option =
            used + INSTRUCTION_RESERVE > budget && longest > share.max(LEAST_SHARE);
        let cuts_instructions =
            instructions.len() > budget.saturating_sub(used).max(LEAST_INSTRUCTION);
        if cuts_an_option || cuts_instructions {
            return Err(Reason::Unsupported);
        }
        Ok(Row {
            kind: prompt.kind,
            ids,
            markers,
        })
    }
}
