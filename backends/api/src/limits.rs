//! Invariant 10: what a backend can take without cutting it.

use decigate_policies::Limits;
use decigate_specs::jev::Usage;
use decigate_specs::{Form, Question, Reason};
use serde_json::Value;

/// The longest state that any server is taken to read whole: about 512 tokens of English, the
/// smallest window in common use.
pub const SURELY_READ_BYTES: usize = 2000;

pub fn takes_state(state: &Value, limits: &Limits) -> bool {
    chars(state) <= limits.state_chars
}

pub fn takes_question(question: &Question, limits: &Limits) -> bool {
    let few_enough = match question.form() {
        Form::Choice(options) => options.len() <= limits.options,
        Form::Score(levels) => levels.len() <= limits.levels,
        Form::Noul { .. } => true,
    };
    let option_lengths = || {
        let options = question.classes().zip(question.descriptions());
        options.map(|(class, text)| class.chars().count() + chars(text))
    };
    let whole_length = || chars(question.instructions()) + option_lengths().sum::<usize>();
    few_enough
        && limits
            .option_chars
            .is_none_or(|most| option_lengths().all(|length| length <= most))
        && limits
            .question_chars
            .is_none_or(|most| whole_length() <= most)
}

/// A reply that filled the declared window was cut, whether or not it says so.
pub fn require_uncut(usage: Usage, limits: &Limits) -> Result<(), Reason> {
    match limits.window_tokens {
        Some(window) if usage.input_tokens >= window => Err(Reason::InputTooLong),
        _ => Ok(()),
    }
}

/// Whether a server that answered may have read only part of the state.
pub fn maybe_cut(state: &Value, usage: Usage, limits: &Limits) -> bool {
    match limits.window_tokens {
        // The count has been checked against the window.
        Some(_) if usage.input_tokens > 0 => false,
        // A token is at least a byte.
        Some(window) => bytes(state) as u64 >= window,
        None => bytes(state) > SURELY_READ_BYTES,
    }
}

/// The length of content: of its text, or else of its JSON.
fn chars(content: &Value) -> usize {
    match content {
        Value::Null => 0,
        Value::String(text) => text.chars().count(),
        other => other.to_string().chars().count(),
    }
}

fn bytes(content: &Value) -> usize {
    match content {
        Value::String(text) => text.len(),
        other => other.to_string().len(),
    }
}
