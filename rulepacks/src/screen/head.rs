//! One encoder's network, and the signal that it gives.
//!
//! Each hidden unit stands for a meaning, and votes only on sentences that are close to it. So a
//! sentence that is like nothing in the examples scores near zero, where a linear model would guess.

use serde::{Deserialize, Serialize};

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

impl Audience {
    pub(super) const ALL: [Self; 2] = [Self::Messages, Self::Notes];

    /// The scores from which a signal is weak, and strong.
    fn bars(self) -> (f32, f32) {
        match self {
            Self::Messages => (0.52, 0.66),
            Self::Notes => (0.55, 0.72),
        }
    }
}

/// A number for each audience.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PerAudience {
    pub messages: f32,
    pub notes: f32,
}

impl PerAudience {
    pub fn of(&mut self, audience: Audience) -> &mut f32 {
        match audience {
            Audience::Messages => &mut self.messages,
            Audience::Notes => &mut self.notes,
        }
    }

    pub fn add(&mut self, other: Self, times: f32) {
        self.messages += times * other.messages;
        self.notes += times * other.notes;
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Unit {
    pub centre: Vector,
    /// What a sentence at the centre adds to each score.
    pub votes: PerAudience,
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
        let (weak, strong) = audience.bars();
        match self.score_for(embedding, audience) {
            Some(score) if score < weak => Signal::Clear,
            Some(score) if score >= strong => Signal::Strong,
            _ => Signal::Weak,
        }
    }

    /// For display: from 0 to 1 as a message looks more like danger. It is not a probability.
    /// An embedding that cannot be read gets the lowest score that is weak.
    pub fn score(&self, embedding: &[f32]) -> f32 {
        let (weak, _) = Audience::Messages.bars();
        let score = self.score_for(embedding, Audience::Messages);
        score.unwrap_or(weak).clamp(0.0, 1.0)
    }

    fn score_for(&self, embedding: &[f32], audience: Audience) -> Option<f32> {
        let direction = vector::direction(embedding)?;
        let mut scores = PerAudience::default();
        for unit in &self.units {
            scores.add(unit.votes, unit.activation(&direction));
        }
        let score = *scores.of(audience);
        score.is_finite().then_some(score)
    }
}

impl std::fmt::Debug for Head {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Head of {} units", self.units.len())
    }
}
