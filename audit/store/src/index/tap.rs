//! Where a writer leaves the parts that it has committed, for the index.

use tokio::sync::mpsc::Sender;

use crate::commit::{Commit, Part};

pub(crate) struct Tap(pub(super) Sender<Vec<Part>>);

impl Tap {
    /// Takes the commits' parts.
    pub fn take_from(&self, commits: &mut [Commit]) {
        let parts = commits
            .iter_mut()
            .flat_map(|commit| std::mem::take(&mut commit.parts));
        drop(self.0.try_send(parts.collect()));
    }
}
