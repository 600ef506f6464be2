//! Indexing records as a gateway commits them. A commit never waits for it.
//!
//! One task makes pages and never waits for the store, so that it keeps up. Another stores them.
//! When either queue is full, what it drops is read from the store later.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{self, Receiver, Sender};

use super::build::{OpenPages, PageEnd, Shelver};
use super::tap::Tap;
use crate::commit::Part;
use crate::error::Error;
use crate::shared::Shared;

const QUEUED_COMMITS: usize = 256;
const QUEUED_PAGES: usize = 4096;
/// Pages gather for this long, so that the store is written seldom.
const GATHER: Duration = Duration::from_millis(250);

/// Pages with the number of destructions that had been recorded when they were begun.
type Queued = (u64, PageEnd);

pub(crate) fn start_following(shared: &Arc<Shared>) -> Tap {
    let (tap, parts) = mpsc::channel(QUEUED_COMMITS);
    let (finished, pages) = mpsc::channel(QUEUED_PAGES);
    tokio::spawn(make_pages(shared.clone(), parts, finished));
    tokio::spawn(store_pages(shared.clone(), pages));
    Tap(tap)
}

async fn make_pages(
    shared: Arc<Shared>,
    mut commits: Receiver<Vec<Part>>,
    finished: Sender<Queued>,
) {
    let mut open = OpenPages::default();
    let mut destructions = 0;
    let mut ends = Vec::new();
    while let Some(parts) = commits.recv().await {
        // A quiet chain's page may hold records that have been destroyed since.
        let recorded = shared.controls.load().destructions;
        if recorded != destructions {
            open = OpenPages::default();
            destructions = recorded;
        }
        for part in &parts {
            open.add(part, &mut ends);
        }
        for end in ends.drain(..) {
            drop(finished.try_send((destructions, end)));
        }
    }
}

async fn store_pages(shared: Arc<Shared>, mut pages: Receiver<Queued>) {
    let mut shelver = Shelver::default();
    let mut logged = None;
    let catching_up = async {
        shelver
            .catch_up(&mut *shared.readers.for_control().await?)
            .await
    };
    report(catching_up.await, &mut logged);
    while let Some(first) = pages.recv().await {
        tokio::time::sleep(GATHER).await;
        let destructions = shared.controls.load().destructions;
        let mut ends = Vec::new();
        let rest = std::iter::from_fn(|| pages.try_recv().ok());
        for (begun_after, mut end) in std::iter::once(first).chain(rest) {
            end.page.take_if(|_| begun_after != destructions);
            ends.push(end);
        }
        let shelving = async {
            shelver
                .shelve(&mut *shared.readers.for_control().await?, ends)
                .await
        };
        report(shelving.await, &mut logged);
    }
}

/// A failure that lasts is logged once.
fn report(result: Result<(), Error>, logged: &mut Option<Error>) {
    let error = result.err();
    if let Some(error) = &error
        && logged.as_ref() != Some(error)
    {
        tracing::warn!(%error, "the audit store's index is behind, so searches are slower");
    }
    *logged = error;
}
