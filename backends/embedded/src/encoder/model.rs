//! What is read from a model's files, besides its graph.

use super::files::Files;
use super::profile::Profile;
use super::settings::Settings;
use super::vocabulary::Vocabulary;
use crate::error::Error;

/// Turns questions into a model's input, and its output into probabilities.
pub struct Encoder {
    pub(super) profile: Profile,
    pub(super) settings: Settings,
    pub(super) vocabulary: Vocabulary,
}

impl Encoder {
    /// Reads `tokenizer.json`, `tokenizer_config.json` and `rl_agent_config.json`, which Julia may
    /// go without.
    pub fn new(profile: Profile, read: Files<'_>) -> Result<Self, Error> {
        Ok(Self {
            profile,
            settings: Settings::load(profile, read)?,
            vocabulary: Vocabulary::load(read)?,
        })
    }

    /// The most tokens in a row: the question and the state together.
    #[cfg(test)]
    pub fn window(&self) -> usize {
        self.settings.max_len
    }
}
