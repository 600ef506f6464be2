//! The working bundle against the signed one.

use anyhow::{Context, Result};
use decigate_backends::Fleet;
use decigate_backends::models::{Assets, Models};
use decigate_policies::workbench::{Calibration, Diff, Edition};
use decigate_signing::SignedBundle;
use jiff::Timestamp;

use super::{Artifact, Rules, VerifiedBundle};
use crate::deployment::SIGNED;
use crate::{Deployment, files};

/// What signing `working` would change. Revoking a signer of `bundle.signed` does not stop the comparison.
pub fn diff(deployment: &Deployment, working: &Rules) -> Result<Diff> {
    let signed = SignedBundle::parse(&files::read(&deployment.path(SIGNED))?).context(SIGNED)?;
    let signed = VerifiedBundle::of_the_past(signed, &deployment.trust()?).context(SIGNED)?;
    let now = Timestamp::now();
    Ok(Diff::new(
        &signed.rules.edition(deployment, now)?,
        &working.edition(deployment, now)?,
    ))
}

impl Rules {
    /// These rules' backends, apart from any running gateway. Nothing is loaded or dialled.
    pub(crate) fn fleet(&self, deployment: &Deployment) -> Result<Fleet> {
        Ok(Fleet::new(
            &self.book,
            &self.files,
            deployment.dir(),
            &Models::new(Assets::locate()?),
        )?)
    }

    /// Every calibration, and whether it counts at `now`.
    pub(crate) fn calibrations(
        &self,
        deployment: &Deployment,
        now: Timestamp,
    ) -> Result<Vec<Calibration>> {
        let mut artifacts: Vec<_> = self.all_artifacts().collect();
        if artifacts.is_empty() {
            return Ok(Vec::new());
        }
        artifacts.sort_by_key(|artifact| &artifact.path);
        let fleet = self.fleet(deployment)?;
        let describe = |artifact: &Artifact| {
            let acting = artifact
                .questions
                .iter()
                .filter(|(_, calibrated)| calibrated.fitted.report.can_act());
            let acts = acting.flat_map(|(name, found)| {
                found
                    .route
                    .iter()
                    .map(|s| (name.clone(), s.backend.clone()))
            });
            Calibration {
                id: artifact.id.clone(),
                file: artifact.path.clone(),
                spec: artifact.spec.clone(),
                acts: acts.collect(),
                void: self.voids(artifact, &fleet, now),
                expires: artifact.expires(),
                questions: Vec::new(),
            }
        };
        Ok(artifacts.into_iter().map(describe).collect())
    }

    fn voids(&self, artifact: &Artifact, fleet: &Fleet, now: Timestamp) -> Option<String> {
        let Some(spec) = self
            .book
            .specs
            .get(&artifact.spec)
            .filter(|_| !artifact.stale)
        else {
            return Some("the spec's questions have changed, or it is gone".into());
        };
        let mut stages = artifact
            .questions
            .values()
            .flat_map(|calibrated| &calibrated.route);
        match stages.find(|stage| {
            fleet.pipeline(&stage.backend, spec.long_documents) != Some(&stage.pipeline)
        }) {
            Some(stage) => Some(format!(
                "the backend {} has changed, or is gone",
                stage.backend
            )),
            None => (now >= artifact.expires()).then(|| "it has expired".into()),
        }
    }

    fn edition(&self, deployment: &Deployment, now: Timestamp) -> Result<Edition<'_>> {
        Ok(Edition {
            book: &self.book,
            files: &self.files,
            calibrations: self.calibrations(deployment, now)?,
        })
    }
}
