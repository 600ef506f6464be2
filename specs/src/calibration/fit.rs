//! Fitting a whole route.

use super::bands::Bands;
use super::conformal::allowed_misses;
use super::examples::{Example, distinct, group_index};
use super::head::MIN_FITTING;
use super::report::HeldOut;
use super::scorer::Shape;
use super::split::{FOLDS, Split};
use super::stage::Stage;
use super::{Assessment, Evidence, Fitted, LabelCount, Report, Row};
use crate::SpecQuestion;

/// What the spec says about a fit.
#[derive(Clone, Debug, Default)]
pub struct FitOptions {
    /// The declared groups. With none, a row's group is ignored.
    pub groups: Vec<String>,
    pub cascade: bool,
    /// Count synthetic rows as evidence. Only the demo may.
    pub count_synthetic: bool,
}

/// Why nothing could be fitted. Rows are numbered from 1, in the order given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FitError {
    #[error(
        "there is no labelled row that a backend could answer; add some, or see `decigate backends list`"
    )]
    NoRows,
    #[error(
        "too few labels to train on; give at least two classes {MIN_FITTING} different examples each"
    )]
    TooFewRows,
    #[error("row {row} has a label that the question lacks; correct it")]
    UnknownClass { row: usize },
    #[error(
        "row {row} names a group that the spec does not declare; correct it, or add it to `groups`"
    )]
    UnknownGroup { row: usize },
    #[error(
        "the scores for row {row} are malformed or unlike the other rows'; run `decigate backends test`"
    )]
    BadEvidence { row: usize },
    #[error(
        "a cascade cannot be renewed, as only its last answer is recorded; run `decigate calibrate fit`"
    )]
    CascadeRenewal,
    #[error(
        "the head was fitted with too few examples of some class; run `decigate calibrate fit` with more"
    )]
    NeverTrained,
}

/// Fits a calibration for one question. The same rows give the same result.
/// `progress` gets the steps done and the steps in all.
pub fn fit(
    question: &SpecQuestion,
    rows: &[Row],
    options: &FitOptions,
    progress: &mut dyn FnMut(usize, usize),
) -> Result<Fitted, FitError> {
    let classes = question.question.class_count();
    for (given, row) in rows.iter().zip(1..) {
        check_label(question, options, given.class, given.group.as_deref(), row)?;
    }
    let route = rows.iter().map(|row| row.evidence.len()).max().unwrap_or(0);
    let shapes = (0..route)
        .map(|stage| shape(rows, stage, classes))
        .collect::<Result<Vec<_>, _>>()?;
    let reached = shapes.iter().flatten().count();
    if reached == 0 {
        return Err(FitError::NoRows);
    }
    let sharing = if options.cascade { reached } else { 1 };
    let bands = Bands::new(question);
    let misses = allowed_misses(question, sharing);
    let (examples, mut counts) = distinct(rows, options);
    counts.synthetic_counted = options.count_synthetic && counts.synthetic > 0;

    let mut done = 0;
    let steps = route * (FOLDS + 1);
    progress(done, steps);
    let mut calibrators = Vec::new();
    let mut labels = Vec::new();
    let mut answers = vec![None; examples.len()];
    for (index, shape) in shapes.into_iter().enumerate() {
        let (own, evidence): (Vec<_>, _) = examples
            .iter()
            .filter_map(|example| Some((*example, evidence_at(example.row, index)?)))
            .unzip();
        // A stage that no row reached is asked for as many labels as a head would need.
        let shape = shape.unwrap_or(Shape::Embeddings {
            width: 0,
            windowed: false,
        });
        let split = Split::new(&own, &bands, &misses, options.groups.len().max(1), shape);
        labels.extend(
            split
                .cells
                .iter()
                .map(|cell| LabelCount::new(question, options, index, cell)),
        );
        let bands = &bands;
        let misses = &misses;
        let groups = &options.groups;
        let stage = Stage {
            examples: own,
            evidence,
            shape,
            split,
            classes,
            bands,
            misses,
            groups,
        };
        let (calibrator, held_out) = stage.fit(&mut || {
            done += 1;
            progress(done, steps);
        });
        calibrators.push(calibrator);
        let slots = examples
            .iter()
            .zip(&mut answers)
            .filter(|(example, _)| evidence_at(example.row, index).is_some());
        for ((_, slot), assessment) in slots.zip(held_out) {
            let open = match slot {
                None => true,
                Some(None) => false,
                Some(Some(earlier)) => {
                    options.cascade && Assessment::is_ambiguous(earlier, question)
                }
            };
            if open {
                *slot = Some(assessment);
            }
        }
    }
    if !calibrators.iter().any(|calibrator| calibrator.is_fitted()) {
        return Err(FitError::TooFewRows);
    }

    // One row speaks for each unit, so that a subject with many cannot narrow an interval.
    let mut spoken: Vec<(&Example, _)> = examples
        .iter()
        .zip(answers)
        .filter(|(example, _)| example.counts_in.is_some())
        .collect();
    spoken.dedup_by_key(|(example, _)| example.unit);
    let held_out = spoken.into_iter().map(|(example, answer)| HeldOut {
        assessment: answer.flatten(),
        truth: example.row.class,
    });
    Ok(Fitted::new(
        calibrators,
        sharing,
        Report::new(question, counts, labels, held_out.collect()),
    ))
}

pub(super) fn check_label(
    question: &SpecQuestion,
    options: &FitOptions,
    class: usize,
    group: Option<&str>,
    row: usize,
) -> Result<(), FitError> {
    if class >= question.question.class_count() {
        Err(FitError::UnknownClass { row })
    } else if group.is_some() && group_index(&options.groups, group).is_none() {
        Err(FitError::UnknownGroup { row })
    } else {
        Ok(())
    }
}

fn evidence_at(row: &Row, stage: usize) -> Option<&Evidence> {
    row.evidence.get(stage)?.as_ref()
}

/// The one shape of a stage's evidence; `None` if no row reached it.
fn shape(rows: &[Row], stage: usize, classes: usize) -> Result<Option<Shape>, FitError> {
    let mut first = None;
    for (evidence, row) in rows
        .iter()
        .zip(1..)
        .filter_map(|(given, row)| Some((evidence_at(given, stage)?, row)))
    {
        let shape = match (evidence, evidence.width()) {
            (Evidence::Scores(_), Some(width)) if width == classes => Shape::Scores,
            (Evidence::Embedding(_) | Evidence::Layers(_), Some(width)) => Shape::Embeddings {
                width,
                windowed: false,
            },
            (Evidence::Windows(_), Some(width)) => Shape::Embeddings {
                width,
                windowed: true,
            },
            _ => return Err(FitError::BadEvidence { row }),
        };
        if *first.get_or_insert(shape) != shape {
            return Err(FitError::BadEvidence { row });
        }
    }
    Ok(first)
}
