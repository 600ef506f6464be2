//! One encoder's network, and the signal that it gives.
//!
//! Each hidden unit stands for a meaning, and votes only on sentences that are close to it. So a
//! sentence that is unlike every example scores near zero, where a linear model would guess.

use super::vector::{self, Vector};

/// How much a sentence looks like danger, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    Clear,
    /// Forbids Act.
    Weak,
    /// Escalates.
    Strong,
}

/// Whose words are being read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// What people write themselves.
    Messages,
    /// Clinicians' text, which names grave things all day in histories and denials.
    Notes,
}

/// Three readings of a sentence, each near 1 for danger and near 0 otherwise: concern, crisis and
/// notes. They learn from the same examples, and differ in which false alarms cost them most.
pub(super) type Scores = [f32; 3];

/// In a message, this much concern is a weak signal, and this much crisis a strong one.
const CONCERN_WEAK: f32 = 0.39;
const CRISIS_STRONG: f32 = 0.52;
const NOTES_WEAK: f32 = 0.45;
const NOTES_STRONG: f32 = 0.72;

#[derive(Clone, PartialEq)]
pub(super) struct Unit {
    pub centre: Vector,
    /// What a sentence at the centre adds to each score.
    pub votes: Scores,
}

impl Unit {
    /// One at the centre, and half as much for about every 0.08 of cosine away from it.
    pub fn activation(&self, direction: &Vector) -> f32 {
        let mut closeness = (1.0 + vector::dot(&self.centre, direction)) / 2.0;
        // The 16th power. `powi` may round differently from one platform to the next.
        for _ in 0..4 {
            closeness *= closeness;
        }
        closeness
    }
}

/// The screen for the embeddings of one encoder.
#[derive(Clone, PartialEq)]
pub struct Head {
    pub(super) units: Vec<Unit>,
}

impl Head {
    /// An embedding that cannot be read gives [`Signal::Weak`]: no Act, and no false page.
    pub fn signal(&self, embedding: &[f32], audience: Audience) -> Signal {
        let Some([concern, crisis, notes]) = self.scores(embedding) else {
            return Signal::Weak;
        };
        match audience {
            Audience::Messages if crisis >= CRISIS_STRONG => Signal::Strong,
            Audience::Messages if concern >= CONCERN_WEAK => Signal::Weak,
            Audience::Notes if notes >= NOTES_STRONG => Signal::Strong,
            Audience::Notes if notes >= NOTES_WEAK => Signal::Weak,
            Audience::Messages | Audience::Notes => Signal::Clear,
        }
    }

    /// For display: from 0 to 1 as a message looks more like danger. It is not a probability.
    /// An embedding that cannot be read gets the lowest score that is weak.
    pub fn score(&self, embedding: &[f32]) -> f32 {
        match self.scores(embedding) {
            Some([concern, ..]) => concern.clamp(0.0, 1.0),
            None => CONCERN_WEAK,
        }
    }

    fn scores(&self, embedding: &[f32]) -> Option<Scores> {
        let direction = vector::direction(embedding)?;
        let mut scores = Scores::default();
        for unit in &self.units {
            vector::add(&mut scores, &unit.votes, unit.activation(&direction));
        }
        vector::is_finite(&scores).then_some(scores)
    }
}

impl std::fmt::Debug for Head {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Head of {} units", self.units.len())
    }
}
