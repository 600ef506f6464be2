//! Specs that gain or lose Act, and calibrations that no longer count.

use std::fmt;

use decigate_specs::Stage;
use indexmap::IndexMap;
use serde::Serialize;

use super::{Calibration, Edition};
use crate::workbench::cast::Cast;
use crate::workbench::list;

#[derive(Clone, Debug, Serialize)]
pub struct ActChange {
    pub spec: String,
    /// As `question=answer`.
    pub answers: Vec<String>,
    pub tenants: Vec<String>,
    /// What bars Act in the bundle that lacks it.
    pub barred_by: &'static str,
}

#[derive(Clone, Debug, Serialize)]
pub struct Voided {
    pub calibration: String,
    pub file: String,
    pub spec: String,
    pub because: String,
}

/// The answers that can reach Act in one bundle and not in the other.
pub(super) fn only_in(one: &Edition<'_>, cast: &Cast<'_>, other: &Edition<'_>) -> Vec<ActChange> {
    let mut grouped = IndexMap::<_, Vec<String>>::new();
    for tenant in one.book.tenants.keys() {
        for spec in cast.specs(tenant) {
            let Ok(mut answers) = actable(one, tenant, &spec.id) else {
                continue;
            };
            let theirs = actable(other, tenant, &spec.id);
            answers.retain(|answer| !theirs.iter().flatten().any(|own| own == answer));
            if !answers.is_empty() {
                let barred_by = theirs
                    .err()
                    .unwrap_or("its calibration, its `act` list or the clinical rule");
                grouped
                    .entry((spec.id.clone(), answers, barred_by))
                    .or_default()
                    .push(tenant.clone());
            }
        }
    }
    let change = |((spec, answers, barred_by), tenants)| ActChange {
        spec,
        answers,
        tenants,
        barred_by,
    };
    grouped.into_iter().map(change).collect()
}

/// The error says what bars every answer.
fn actable(edition: &Edition<'_>, tenant: &str, spec: &str) -> Result<Vec<String>, &'static str> {
    let spec = edition
        .book
        .specs
        .get(spec)
        .ok_or("the lack of this spec")?;
    if spec.stage != Stage::Act {
        return Err("its stage");
    }
    let tenant = edition
        .book
        .tenants
        .get(tenant)
        .filter(|_| spec.admits(tenant))
        .ok_or("the list of tenants")?;
    let plan = edition.book.plan(spec);
    let clinical = spec.is_clinical(tenant.clinical);
    let valid = edition
        .calibrations
        .iter()
        .filter(|found| found.spec == spec.id && found.void.is_none());
    let planned = valid
        .flat_map(|found| &found.acts)
        .filter(|(_, backend)| plan.iter().any(|b| b.name == *backend));
    let calibrated: Vec<_> = planned.map(|(question, _)| question).collect();
    if calibrated.is_empty() {
        return Err("the lack of a valid calibration for its plan");
    }
    let mut answers = Vec::new();
    for (name, entry) in spec
        .questions
        .iter()
        .filter(|(name, _)| calibrated.contains(name))
    {
        let classes = entry
            .act
            .iter()
            .filter(|class| !clinical || entry.non_clinical_effect.contains(class));
        answers.extend(classes.map(|&class| format!("{name}={}", entry.question.class(class))));
    }
    Ok(answers)
}

pub(super) fn voided(before: &Edition<'_>, after: &Edition<'_>) -> Vec<Voided> {
    let void = |old: &Calibration| {
        let because = match after.calibrations.iter().find(|new| new.id == old.id) {
            Some(new) => new.void.clone()?,
            None if after.files.contains_key(&old.file) => "a new one replaces it".into(),
            None => "its file is gone".into(),
        };
        Some(Voided {
            calibration: old.id.clone(),
            file: old.file.clone(),
            spec: old.spec.clone(),
            because,
        })
    };
    before
        .calibrations
        .iter()
        .filter(|old| old.void.is_none())
        .filter_map(void)
        .collect()
}

impl fmt::Display for ActChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            spec,
            answers,
            tenants,
            barred_by,
        } = self;
        write!(
            f,
            "{spec}, on {}, for {} (the difference: {barred_by})",
            list(answers),
            list(tenants)
        )
    }
}

impl fmt::Display for Voided {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the calibration of {} in {}: {}",
            self.spec, self.file, self.because
        )
    }
}
