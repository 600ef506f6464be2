//! Suggestions for the pool's rows, and the order in which to pick them.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, ArrayView1};

use super::{Labelled, Learner};
use crate::labelling::teaching::{self, QuickHead};
use crate::labels::Truth;
use crate::labels::saved::Key;

impl Learner<'_> {
    pub(super) fn rank(&mut self, labelled: &[Labelled]) {
        let basis = Some((labelled.to_vec(), self.pool));
        if self.ranked_on == basis {
            return;
        }
        self.ranked_on = basis;
        let free = self
            .session
            .deck
            .teaching
            .iter()
            .take(self.pool)
            .filter(|&&key| self.session.is_free(key));
        let (keys, vectors): (Vec<Key>, Vec<_>) = free
            .filter_map(|&key| Some((key, self.vector_of(key)?)))
            .unzip();
        let Some(width) = vectors.first().map(Array1::len) else {
            return;
        };
        let rows = matrix(&vectors, width);
        let (labelled, known): (Vec<_>, Vec<_>) = labelled
            .iter()
            .filter_map(|row| Some((row, self.vector_of(row.key)?)))
            .unzip();

        let mut suggestions = vec![BTreeMap::new(); keys.len()];
        let mut margins = vec![f32::INFINITY; keys.len()];
        for (index, (name, question)) in self.job.spec.asked().enumerate() {
            let mut head = QuickHead::new(question.class_count(), width);
            for &(_, class, place) in self.described.iter().filter(|(of, ..)| *of == index) {
                if let Some(words) = self.vector(place) {
                    head.describe(class, words.view());
                }
            }
            for (row, vector) in labelled.iter().zip(&known) {
                if let Some(&Truth::Class(class)) = row.labels.get(index) {
                    head.learn(class, vector.view());
                }
            }
            for ((guess, suggested), margin) in head
                .guess(&rows)
                .into_iter()
                .zip(&mut suggestions)
                .zip(&mut margins)
            {
                let Some(guess) = guess else { continue };
                suggested.insert(name.to_owned(), question.class(guess.class).to_owned());
                *margin = margin.min(guess.margin);
            }
        }
        let is_opening = labelled.len() < 2 * self.session.opening_picks();
        let chosen = if is_opening {
            teaching::diverse(&rows, &matrix(&known, width))
        } else {
            teaching::uncertain(&rows, &margins)
        };

        let mut advice = self.session.advice.lock();
        advice.picks = chosen
            .into_iter()
            .filter_map(|row| keys.get(row).copied())
            .collect();
        advice.suggestions.extend(keys.into_iter().zip(suggestions));
    }

    /// A long document is the mean of its windows.
    fn vector(&self, place: usize) -> Option<Array1<f32>> {
        let (first, rest) = self.sampled.evidence(place, 0)?.windows().split_first()?;
        let sum = rest
            .iter()
            .fold(Array1::from(first.clone()), |sum, window| {
                sum + ArrayView1::from(window)
            });
        Some(&sum / sum.dot(&sum).sqrt())
    }

    fn vector_of(&self, key: Key) -> Option<Array1<f32>> {
        self.vector(*self.places.get(&key)?)
    }
}

/// Vectors of one encoder share a width.
fn matrix(vectors: &[Array1<f32>], width: usize) -> Array2<f32> {
    let mut matrix = Array2::zeros((0, width));
    for vector in vectors {
        let _ = matrix.push_row(vector.view());
    }
    matrix
}
