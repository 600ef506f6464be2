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
    barred_by: Bar,
    #[serde(skip)]
    direction: Direction,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Direction {
    Gained,
    Lost,
}

/// What bars an answer from Act.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
enum Bar {
    #[serde(rename = "the lack of this spec")]
    NoSpec,
    #[serde(rename = "its stage")]
    Stage,
    #[serde(rename = "the list of tenants")]
    Tenants,
    #[serde(rename = "the lack of a valid calibration for its plan")]
    NoCalibration,
    #[serde(rename = "its calibration, its `act` list or the clinical rule")]
    Answer,
}

#[derive(Clone, Debug, Serialize)]
pub struct Voided {
    pub calibration: String,
    pub file: String,
    pub spec: String,
    pub because: String,
}

/// The answers that can reach Act in one bundle and not in the other.
pub(super) fn only_in(
    one: &Edition<'_>,
    cast: &Cast<'_>,
    other: &Edition<'_>,
    direction: Direction,
) -> Vec<ActChange> {
    let mut grouped = IndexMap::<_, Vec<String>>::new();
    for tenant in one.book.tenants.keys() {
        for spec in cast.specs(tenant) {
            let Ok(mut answers) = actable(one, tenant, &spec.id) else {
                continue;
            };
            let theirs = actable(other, tenant, &spec.id);
            answers.retain(|answer| !theirs.iter().flatten().any(|own| own == answer));
            if !answers.is_empty() {
                let barred_by = theirs.err().unwrap_or(Bar::Answer);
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
        direction,
    };
    grouped.into_iter().map(change).collect()
}

/// The error says what bars every answer.
fn actable(edition: &Edition<'_>, tenant: &str, spec: &str) -> Result<Vec<String>, Bar> {
    let spec = edition.book.specs.get(spec).ok_or(Bar::NoSpec)?;
    if spec.stage != Stage::Act {
        return Err(Bar::Stage);
    }
    let tenant = edition
        .book
        .tenants
        .get(tenant)
        .filter(|_| spec.admits(tenant))
        .ok_or(Bar::Tenants)?;
    let plan = edition.book.plan(spec);
    let clinical = spec.is_clinical(tenant.clinical);
    let mut calibrated = Vec::new();
    for found in &edition.calibrations {
        if found.spec != spec.id || found.void.is_some() {
            continue;
        }
        for (question, backend) in &found.acts {
            if plan.iter().any(|planned| planned.name == *backend) {
                calibrated.push((question, found));
            }
        }
    }
    if calibrated.is_empty() {
        return Err(Bar::NoCalibration);
    }
    let mut answers = Vec::new();
    for (name, entry) in &spec.questions {
        for &class in &entry.act {
            let answer = (name.clone(), class);
            let is_covered = calibrated
                .iter()
                .any(|(question, found)| *question == name && !found.always_held.contains(&answer));
            if is_covered && (!clinical || entry.non_clinical_effect.contains(&class)) {
                answers.push(format!("{name}={}", entry.question.class(class)));
            }
        }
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
            direction,
        } = self;
        let because = match (barred_by, direction) {
            (Bar::NoSpec, Direction::Gained) => "the spec is new",
            (Bar::NoSpec, Direction::Lost) => "the spec is gone",
            (Bar::Stage, Direction::Gained) => "its stage is now act",
            (Bar::Stage, Direction::Lost) => "its stage is no longer act",
            (Bar::Tenants, Direction::Gained) => "the tenant may now use it",
            (Bar::Tenants, Direction::Lost) => "the tenant may no longer use it",
            (Bar::NoCalibration, Direction::Gained) => "its plan now has a calibration that acts",
            (Bar::NoCalibration, Direction::Lost) => "its plan now has no calibration that acts",
            (Bar::Answer, _) => "its calibration, its `act` list or the clinical rule has changed",
        };
        write!(
            f,
            "{spec}, on {}, for {}: {because}",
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
