//! New thresholds from sampled labels and the probabilities on record. No text and no model is needed.

use std::collections::BTreeMap;

use super::bands::Bands;
use super::calibrator::{Thresholds, conclude, thin};
use super::conformal::{Quantile, allowed_misses, count_for, rank, thresholds};
use super::examples::group_index;
use super::fit::check_label;
use super::report::HeldOut;
use super::split::Cell;
use super::{FitError, FitOptions, Fitted, LabelCount, Report, RowCounts};
use crate::SpecQuestion;

/// Records round to six decimals. Thresholds give way by this for each class, so rounding cannot cost recall.
const RECORD_ROUNDING: f64 = 5e-7;

/// A sampled decision of the calibration being renewed, with its label. Give at most one for a subject or a text.
#[derive(Clone, Debug)]
pub struct Observed {
    /// The stage of the route that answered.
    pub stage: usize,
    /// Calibrated, as recorded.
    pub probabilities: Vec<f64>,
    pub class: usize,
    pub group: Option<String>,
    /// Whether the novelty guard held it.
    pub novel: bool,
}

/// Replaces the thresholds, the confidence cut and the report. Head, temperature and novelty guard stay.
/// With too few labels the result holds for review, which [`Report::can_act`] shows.
pub fn renew(
    fitted: &Fitted,
    question: &SpecQuestion,
    observed: &[Observed],
    options: &FitOptions,
) -> Result<Fitted, FitError> {
    if fitted.sharing > 1 {
        return Err(FitError::CascadeRenewal);
    }
    if observed.is_empty() {
        return Err(FitError::NoRows);
    }
    let bands = Bands::new(question);
    let misses = allowed_misses(question, 1);
    // A head that never learnt a band would put it in every set.
    let mut scorers = fitted
        .stages
        .iter()
        .filter_map(|stage| stage.scorer.as_ref());
    if !scorers.all(|scorer| {
        (0..bands.count()).all(|band| bands.classes(band).any(|class| scorer.knows(class)))
    }) {
        return Err(FitError::NeverTrained);
    }
    let mut counts = RowCounts {
        given: observed.len(),
        ..RowCounts::default()
    };
    let mut scores = BTreeMap::<_, Vec<_>>::new();
    // A fixed shuffle, so that the rows which set a threshold come from the whole period.
    let mut shuffled: Vec<_> = observed.iter().zip(1..).collect();
    shuffled.sort_by_cached_key(|&(_, row)| *blake3::hash(&(row as u64).to_le_bytes()).as_bytes());
    for (seen, row) in shuffled {
        check_label(question, options, seen.class, seen.group.as_deref(), row)?;
        let answered = fitted
            .stages
            .get(seen.stage)
            .is_some_and(|stage| stage.is_fitted());
        if !answered
            || crate::jev::check_distribution(&question.question, &seen.probabilities).is_err()
        {
            return Err(FitError::BadEvidence { row });
        }
        let band = bands.of(seen.class);
        let mass = bands
            .masses(&seen.probabilities)
            .get(band)
            .copied()
            .unwrap_or_default();
        let score = (mass - RECORD_ROUNDING * bands.classes(band).count() as f64).clamp(0.0, 1.0);
        match group_index(&options.groups, seen.group.as_deref()) {
            Some(group) => scores
                .entry((seen.stage, group, band))
                .or_default()
                .push((score, row)),
            None => counts.ungrouped += 1,
        }
    }

    let mut stages = fitted.stages.clone();
    let mut labels = Vec::new();
    let mut quantiles = BTreeMap::new();
    for (index, stage) in stages.iter_mut().enumerate() {
        stage.groups.clone_from(&options.groups);
        stage.thresholds.clear();
        for group in 0..options.groups.len().max(1) {
            let mut found = Vec::new();
            let mut counts = Vec::new();
            for (band, &miss) in misses.iter().enumerate() {
                let mut scores = scores.remove(&(index, group, band)).unwrap_or_default();
                let have = scores.len();
                scores.truncate(count_for(rank(have, miss), miss));
                let calibrating = scores.iter().map(|&(_, row)| row).collect();
                let cell = Cell {
                    group,
                    band,
                    have,
                    more: count_for(1, miss).saturating_sub(have),
                    calibrating,
                };
                labels.push(LabelCount::new(question, options, index, &cell));
                counts.push(scores.len());
                found.push(Quantile::conformal(scores, miss));
            }
            stage
                .thresholds
                .push(thresholds(&found, None).map(|values| Thresholds { values, counts }));
            quantiles.insert((index, group), found);
        }
    }

    let held_out = observed.iter().zip(1..).filter_map(|(seen, row)| {
        let group = group_index(&options.groups, seen.group.as_deref())?;
        let values = thresholds(quantiles.get(&(seen.stage, group))?, Some(row));
        let assessment = conclude(
            &bands,
            seen.probabilities.clone(),
            values.as_deref().ok_or(thin(&options.groups)),
            seen.novel,
        );
        Some(HeldOut {
            assessment: Some(assessment),
            truth: seen.class,
        })
    });
    Ok(Fitted::new(
        stages,
        1,
        Report::new(question, counts, labels, held_out.collect()),
    ))
}
