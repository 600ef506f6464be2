//! Explaining a request that nobody has sent.

use std::fmt;
use std::time::Duration;

use decigate_embedded::{Assets, Models};
use decigate_engine::bundle::Rules;
use decigate_engine::gate::Gate;
use decigate_engine::tripwires::{self, Tripwires};
use decigate_policies::workbench::{Explanation, Scenario, list};
use decigate_rulepacks::Text;
use decigate_runtime::Fleet;
use schemars::JsonSchema;
use serde::Serialize;

/// Nobody is kept waiting but the asker, and the gate's model has yet to be loaded.
const TIME_FOR_THE_GATE: Duration = Duration::from_secs(60);

#[derive(Debug, Serialize, JsonSchema)]
pub struct WhatIfExplanation {
    /// The rules that its text matches, as `pack/rule`.
    pub tripwires: Vec<String>,
    /// One of them escalates, so no backend would be asked.
    pub escalates: bool,
    #[serde(flatten)]
    pub eligibility: Explanation,
}

/// With `text`, the tripwires and the gate read it as they would a request's. It is sent nowhere.
pub async fn what_if(
    rules: &Rules,
    mut scenario: Scenario,
    text: Option<&str>,
) -> Result<WhatIfExplanation, decigate_runtime::Error> {
    let mut found = Tripwires::default();
    if let Some(text) = text {
        let text = Text::of(text);
        found = Tripwires::scan(
            rules,
            tripwires::packs(&scenario.caller, &scenario.spec),
            &[&text],
        );
        scenario.restricted |= found.restrict();
        let backends = &Fleet::embedded(&rules.book, &Models::new(Assets::locate()?))?;
        let gate = Gate {
            rules,
            backends,
            time_left: TIME_FOR_THE_GATE,
        };
        let destinations: Vec<_> = rules.book.backends.values().collect();
        scenario.findings = gate
            .read(scenario.situation(), &text, &destinations)
            .await
            .findings;
    }
    Ok(WhatIfExplanation {
        tripwires: found.names(),
        escalates: found.escalate(),
        eligibility: Explanation::new(&rules.book, &scenario.situation()),
    })
}

impl fmt::Display for WhatIfExplanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.tripwires.is_empty() {
            let effect = if self.escalates {
                ", so it escalates and no backend is asked. Otherwise:"
            } else {
                "."
            };
            writeln!(f, "The text matches {}{effect}", list(&self.tripwires))?;
        }
        self.eligibility.fmt(f)
    }
}
