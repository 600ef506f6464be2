//! The figures that a spec must reach before its stage rises.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::calibration::Figures;
use crate::named_enum;

named_enum! {
    /// How far a spec is trusted.
    #[derive(Default)]
    Stage {
        /// Recorded, with the answer withheld.
        Shadow = "shadow",
        #[default]
        Review = "review",
        Act = "act",
    }
}

/// What each question's calibration must show. Stage `act` needs the figures of `review` too.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Promotion {
    pub review: Option<Targets>,
    pub act: Option<Targets>,
}

/// The figures of one stage.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Targets {
    #[serde(skip_serializing_if = "Option::is_none")]
    min_rows: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.0, max = 1.0))]
    min_accuracy: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.0, max = 1.0))]
    min_macro_f1: Option<f64>,
    /// For every class.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.0, max = 1.0))]
    min_recall: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.0, max = 1.0))]
    min_automation: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.0, max = 1.0))]
    max_error_among_acts: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.0, max = 1.0))]
    max_calibration_error: Option<f64>,
}

impl Promotion {
    /// Those that a spec at this stage is held to.
    pub fn targets(&self, stage: Stage) -> Vec<&Targets> {
        match stage {
            Stage::Shadow => Vec::new(),
            Stage::Review => self.review.iter().collect(),
            Stage::Act => self.review.iter().chain(&self.act).collect(),
        }
    }

    /// Each target of this stage that the figures miss, in words.
    pub fn misses(&self, stage: Stage, figures: &Figures) -> Vec<String> {
        let targets = self.targets(stage).into_iter();
        targets
            .flat_map(|targets| targets.misses(figures))
            .collect()
    }
}

impl Targets {
    fn misses(&self, figures: &Figures) -> Vec<String> {
        let rows = Some(figures.rows as f64);
        let mut floors = vec![
            ("min_rows".to_owned(), self.min_rows.map(f64::from), rows),
            (
                "min_accuracy".into(),
                self.min_accuracy,
                figures.accuracy.share,
            ),
            ("min_macro_f1".into(), self.min_macro_f1, figures.macro_f1),
            (
                "min_automation".into(),
                self.min_automation,
                figures.automation.share,
            ),
        ];
        for class in &figures.classes {
            let name = format!("min_recall of `{}`", class.class);
            floors.push((name, self.min_recall, class.recall.share));
        }
        let wrong_acts = figures.error_among_acts.share.or(Some(0.0));
        let ceilings = [
            (
                "max_error_among_acts",
                self.max_error_among_acts,
                wrong_acts,
            ),
            (
                "max_calibration_error",
                self.max_calibration_error,
                figures.calibration_error,
            ),
        ];

        let mut misses = Vec::new();
        for (name, target, found) in floors {
            misses.extend(miss(&name, target, found, f64::ge));
        }
        for (name, target, found) in ceilings {
            misses.extend(miss(name, target, found, f64::le));
        }
        misses
    }
}

/// A figure that could not be measured meets no target.
fn miss(
    name: &str,
    target: Option<f64>,
    found: Option<f64>,
    meets: fn(&f64, &f64) -> bool,
) -> Option<String> {
    let target = target?;
    match found {
        Some(found) if meets(&found, &target) => None,
        Some(found) => Some(format!("{name} is {target}, and the labels show {found}")),
        None => Some(format!("{name} is {target}, and no labels measure it")),
    }
}
