//! What is calibrated. A band is one option of a choice or noul, or the levels on one side of a
//! score's cut.

use crate::{QuestionType, SpecQuestion, top_class};

/// A question's classes, gathered into bands. Bands are numbered by their first class.
#[derive(Clone, Debug)]
pub(super) struct Bands {
    of_class: Vec<usize>,
    count: usize,
}

impl Bands {
    pub fn new(question: &SpecQuestion) -> Self {
        let classes = question.question.class_count();
        if question.question.kind() == QuestionType::Score {
            let mut sides = indexmap::IndexSet::new();
            let side = |level| {
                (
                    question.act.contains(&level),
                    question.escalate.contains(&level),
                )
            };
            let of_class = (0..classes)
                .map(|level| sides.insert_full(side(level)).0)
                .collect();
            // A score with no cut is calibrated level by level.
            if sides.len() > 1 {
                return Self {
                    of_class,
                    count: sides.len(),
                };
            }
        }
        Self {
            of_class: (0..classes).collect(),
            count: classes,
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The band of a class. A class that the question lacks is in no real band.
    pub fn of(&self, class: usize) -> usize {
        self.of_class.get(class).copied().unwrap_or(usize::MAX)
    }

    pub fn classes(&self, band: usize) -> impl Iterator<Item = usize> {
        (0..self.of_class.len()).filter(move |&class| self.of(class) == band)
    }

    pub fn has_any(&self, band: usize, classes: &[usize]) -> bool {
        classes.iter().any(|&class| self.of(class) == band)
    }

    /// Invariant 4: whether too few examples of this band hold the other bands too.
    pub fn is_essential(&self, question: &SpecQuestion, band: usize) -> bool {
        self.has_any(band, &question.escalate) || self.has_any(band, &question.own_floors)
    }

    /// The probability of each band.
    pub fn masses(&self, probabilities: &[f64]) -> Vec<f64> {
        let mut masses = vec![0.0; self.count];
        for (&band, probability) in self.of_class.iter().zip(probabilities) {
            if let Some(mass) = masses.get_mut(band) {
                *mass += probability;
            }
        }
        masses
    }

    /// The most probable band, and its probability.
    pub fn top(&self, probabilities: &[f64]) -> (usize, f64) {
        let masses = self.masses(probabilities);
        let top = top_class(&masses);
        (top, masses.get(top).copied().unwrap_or_default())
    }

    /// The strictest floor among a band's classes.
    pub fn floor(&self, question: &SpecQuestion, band: usize) -> f64 {
        self.classes(band)
            .filter_map(|class| question.floors.get(class).copied())
            .fold(0.0, f64::max)
    }

    pub fn name(&self, question: &SpecQuestion, band: usize) -> String {
        self.classes(band)
            .map(|class| question.question.class(class))
            .collect::<Vec<_>>()
            .join(", ")
    }
}
