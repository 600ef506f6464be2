//! Rows that need a person now. An inbox may hold a cry for help that nobody has read.

use std::sync::Arc;

use decigate_engine::bundle::Rules;
use decigate_engine::tripwires::Tripwires;
use decigate_rulepacks::Text;
use decigate_specs::{Spec, json};
use serde_json::Value;

use crate::labels::saved::Key;

/// Gives the rules that escalate a state, or none.
pub(super) type Scanner = Box<dyn Fn(&Value) -> Vec<String> + Send + Sync>;

/// Stands in the list of rules for a row that only the model found.
pub(super) const CRISIS_SCREEN: &str = "crisis_screen";

pub(super) fn scanner(rules: Arc<Rules>, spec: Arc<Spec>) -> Scanner {
    Box::new(move |state| {
        let mut pieces = Vec::new();
        json::pieces(state, &mut pieces);
        let found = Tripwires::scan(&rules, &spec.tripwires, &[&Text::new(pieces)]);
        if found.escalate() {
            found.names()
        } else {
            Vec::new()
        }
    })
}

/// The key under which a row's alarm is saved, apart from its label. Applied twice, it gives the
/// row's key again.
pub(super) fn alarm_key(Key(bytes): Key) -> Key {
    Key(bytes.map(|byte| !byte))
}
