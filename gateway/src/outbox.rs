//! Escalations that were delivered while the store was down. They wait in files, and join the chain later.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use decigate_audit::Error;
use decigate_audit::record::{Decision, Event};
use decigate_signing::SignedBundle;
use serde::{Deserialize, Serialize};

use crate::deployment::SIGNED;
use crate::files::{self, Access};
use crate::{Deployment, Gateway};

#[derive(Serialize, Deserialize)]
struct Held {
    format: u32,
    chain: String,
    record: Decision,
}

impl Gateway {
    pub(crate) async fn hold_in_outbox(&self, chain: &str, mut record: Decision) {
        let now = self.now();
        // No answer was released, so the record must not show one.
        record.results.iter_mut().for_each(|result| {
            (result.answer, result.set, result.probabilities) = Default::default()
        });
        record
            .results
            .retain(|result| result.outcome == crate::Outcome::Escalate);
        record.delivered_unaudited = Some(now);
        record.sampled = false;
        let path = self.deployment.path(format!(
            "outbox/{}-{:016x}.json",
            now.as_millisecond(),
            fastrand::u64(..)
        ));
        let held = Held {
            format: 1,
            chain: chain.into(),
            record,
        };
        let deployment = self.deployment.clone();
        let writing = self.tasks.spawn_blocking(move || {
            if let Err(error) = serde_json::to_vec(&held)
                .map_err(Into::into)
                .and_then(|json| files::write(&path, json, Access::Owner))
            {
                tracing::error!(
                    chain = held.chain,
                    error = format!("{error:#}"),
                    "an escalation was delivered with no record at all"
                );
            }
            drop(hold_bundle(&deployment, &held.record.context.bundle));
        });
        // A disk that hangs must not hold the escalation up.
        drop(tokio::time::timeout(Duration::from_millis(500), writing).await);
    }

    /// The file's name is a once-only key, so a crash or a second process cannot record one twice.
    pub(crate) async fn drain_outbox(&self) -> Result<()> {
        for path in held_files(&self.deployment, "signed") {
            let signed = files::read(&path).unwrap_or_default();
            if let Ok(bundle) = SignedBundle::parse(&signed) {
                self.log
                    .reader()
                    .await?
                    .keep_bundle(&bundle.envelope.digest(), &signed)
                    .await?;
                drop(std::fs::remove_file(path));
            }
        }
        for path in waiting(&self.deployment) {
            // One that cannot be read stays, for `doctor` to report, and does not block the rest.
            let Some(Held { chain, record, .. }) = files::read(&path)
                .ok()
                .and_then(|json| serde_json::from_slice(&json).ok())
            else {
                continue;
            };
            let key = format!("outbox:{}", path.file_name().unwrap_or_default().display());
            match self
                .log
                .commit_once(&chain, &Event::Decision(Box::new(record)), key)
                .await
            {
                Ok(_) | Err(Error::Duplicate) => drop(std::fs::remove_file(path)),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

/// An export needs the bundle that each record names, and the store may never have seen this one.
fn hold_bundle(deployment: &Deployment, digest: &str) -> Result<()> {
    let path = deployment.path(format!("outbox/{digest}.signed"));
    if !path.exists() {
        let signed = files::read(&deployment.path(SIGNED))?;
        if SignedBundle::parse(&signed)?.envelope.digest() == digest {
            files::write(&path, signed, Access::Owner)?;
        }
    }
    Ok(())
}

pub(crate) fn waiting(deployment: &Deployment) -> Vec<PathBuf> {
    held_files(deployment, "json")
}

fn held_files(deployment: &Deployment, wanted: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(deployment.path("outbox"))
        .into_iter()
        .flatten()
        .flatten();
    let mut paths: Vec<_> = entries
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|ending| ending == wanted))
        .collect();
    paths.sort();
    paths
}
