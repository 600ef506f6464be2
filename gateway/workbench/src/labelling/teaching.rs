//! Which rows would teach most, and what their answers probably are.
//!
//! The head here is each class's mean embedding. It costs nothing to refit after every label, and
//! it only orders rows and suggests: no promise rests on it.

use ndarray::{Array1, Array2, ArrayView1, Axis};

/// An option's own words weigh as much as this many labelled rows.
const WORDS_WEIGHT: f32 = 2.0;
/// Rows to have ready, so that several people can label between two rankings.
const QUEUE: usize = 12;
/// Diversity is judged within this many rows, since it compares every pair.
const MAX_COMPARED: usize = 400;
/// Two rows this alike teach the same thing.
const ALIKE: f32 = 0.8;

/// One question's head.
pub(super) struct QuickHead {
    sums: Array2<f32>,
}

impl QuickHead {
    pub fn new(classes: usize, width: usize) -> Self {
        Self {
            sums: Array2::zeros((classes, width)),
        }
    }

    pub fn describe(&mut self, class: usize, words: ArrayView1<f32>) {
        self.add(class, WORDS_WEIGHT, words);
    }

    pub fn learn(&mut self, class: usize, row: ArrayView1<f32>) {
        self.add(class, 1.0, row);
    }

    fn add(&mut self, class: usize, weight: f32, vector: ArrayView1<f32>) {
        if class < self.sums.nrows() && vector.len() == self.sums.ncols() {
            self.sums.row_mut(class).scaled_add(weight, &vector);
        }
    }

    /// One for each row; `None` until two classes are known.
    pub fn guess(&self, rows: &Array2<f32>) -> Vec<Option<Guess>> {
        let lengths = self.sums.map_axis(Axis(1), |sum| sum.dot(&sum).sqrt());
        let guess = |products: ArrayView1<f32>| {
            let known = products
                .iter()
                .zip(&lengths)
                .enumerate()
                .filter(|(_, (_, length))| **length > 0.0);
            let mut cosines: Vec<_> = known
                .map(|(class, (product, length))| (class, product / length))
                .collect();
            cosines.sort_by(|a, b| b.1.total_cmp(&a.1));
            match *cosines.as_slice() {
                [(class, best), (_, second), ..] => Some(Guess {
                    class,
                    margin: best - second,
                }),
                _ => None,
            }
        };
        rows.dot(&self.sums.t())
            .rows()
            .into_iter()
            .map(guess)
            .collect()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Guess {
    pub class: usize,
    /// Its lead over the next class.
    pub margin: f32,
}

/// The rows that best stand for those unlike anything labelled. An oddity stands only for itself,
/// so it comes late.
pub(super) fn diverse(rows: &Array2<f32>, labelled: &Array2<f32>) -> Vec<usize> {
    let (rows, _) = rows
        .view()
        .split_at(Axis(0), rows.nrows().min(MAX_COMPARED));
    let likeness = rows.dot(&rows.t());
    let nearest =
        |cosines: ArrayView1<f32>| cosines.fold(0.0, |most: f32, &cosine| most.max(cosine));
    let mut covered: Array1<f32> = rows
        .dot(&labelled.t())
        .rows()
        .into_iter()
        .map(nearest)
        .collect();
    let mut chosen = Vec::new();
    while chosen.len() < QUEUE {
        let gain =
            |row: usize| (&likeness.row(row) - &covered).fold(0.0, |sum, more| sum + more.max(0.0));
        let open = (0..rows.nrows()).filter(|row| !chosen.contains(row));
        let Some((best, _)) = open
            .map(|row| (row, gain(row)))
            .max_by(|a, b| a.1.total_cmp(&b.1))
        else {
            break;
        };
        covered.zip_mut_with(&likeness.row(best), |covered, &cosine| {
            *covered = covered.max(cosine)
        });
        chosen.push(best);
    }
    chosen
}

/// The rows with the least margins, no two of them alike.
pub(super) fn uncertain(rows: &Array2<f32>, margins: &[f32]) -> Vec<usize> {
    let mut order: Vec<_> = margins.iter().zip(0..rows.nrows()).collect();
    order.sort_by(|a, b| a.0.total_cmp(b.0));
    let mut chosen: Vec<usize> = Vec::new();
    for (_, row) in order {
        if chosen
            .iter()
            .all(|&other| rows.row(row).dot(&rows.row(other)) < ALIKE)
        {
            chosen.push(row);
        }
        if chosen.len() == QUEUE {
            break;
        }
    }
    chosen
}
