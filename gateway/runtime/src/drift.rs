//! The watch that sampled labels keep on each calibration.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use decigate_chain::DEPLOYMENT_CHAIN;
use decigate_chain::record::{Event, Label, Record};
use decigate_engine::bundle::{Rules, VerifiedBundle};
use decigate_specs::Outcome;
use decigate_specs::calibration::drift::{Monitor, Summary};
use decigate_store::{Bookmark, Error, Filter, Log, Store};
use tokio::sync::Mutex;

use crate::per_tenant::PerTenant;

/// By tenant, so that one tenant's labels never touch or delay another's.
#[derive(Default)]
pub struct Monitors(PerTenant<Mutex<Watch>>);

/// One question of one calibration.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Watched {
    pub spec: String,
    pub calibration: String,
    pub question: String,
}

#[derive(Default)]
struct Watch {
    /// The bundle that the monitors were built for.
    bundle: String,
    read_through: Bookmark,
    /// By decision and question. Only the first label of each counts.
    labelled: HashSet<(String, String)>,
    monitors: HashMap<Watched, Monitor>,
}

impl Monitors {
    /// Reads the tenant's new sampled labels, demotes what they show to be broken, and says how
    /// each calibration stands.
    pub async fn update(
        &self,
        log: &Log,
        store: &mut Store,
        tenant: &str,
        bundle: &VerifiedBundle,
    ) -> Result<HashMap<Watched, Summary>, Error> {
        let watch = self.0.of(tenant, Mutex::default);
        let mut watch = watch.lock().await;
        if watch.bundle != bundle.digest {
            *watch = Watch {
                bundle: bundle.digest.clone(),
                ..Watch::default()
            };
        }
        let filter = Filter {
            sampled: true,
            after: watch.read_through.clone(),
            ..Filter::of_kind("label")
        };
        let observe = |record: Record| {
            watch.read_through.pass(&record);
            if let Event::Label(label) = record.event {
                watch.observe(&label, &bundle.rules);
            }
            ControlFlow::Continue(())
        };
        store.visit(tenant, &filter, observe).await?;
        let mut summaries = HashMap::new();
        for (watched, monitor) in &watch.monitors {
            if let Some(breach) = monitor.breach()
                && !log.controls().is_demoted(tenant, &watched.calibration)
            {
                let cause = format!("{}: {breach}", watched.question);
                demote_on_devices(log, tenant, watched, &cause, &bundle.rules).await?;
                demote(log, tenant, watched, cause).await?;
            }
            summaries.insert(watched.clone(), monitor.summary());
        }
        Ok(summaries)
    }
}

/// The traffic has changed for the spec's devices too, whose calibrations are their own.
async fn demote_on_devices(
    log: &Log,
    tenant: &str,
    broken: &Watched,
    cause: &str,
    rules: &Rules,
) -> Result<(), Error> {
    for artifact in rules.every_artifact(&broken.spec) {
        if artifact.runtime.is_some()
            && artifact.id != broken.calibration
            && !log.controls().is_demoted(tenant, &artifact.id)
        {
            let watched = Watched {
                calibration: artifact.id.clone(),
                ..broken.clone()
            };
            demote(log, tenant, &watched, cause.into()).await?;
        }
    }
    Ok(())
}

async fn demote(log: &Log, tenant: &str, watched: &Watched, cause: String) -> Result<(), Error> {
    let Watched {
        spec, calibration, ..
    } = watched.clone();
    tracing::error!(
        tenant,
        spec,
        cause,
        "a spec has dropped to review; refit it, then sign"
    );
    let event = Event::Demoted {
        tenant: tenant.into(),
        spec,
        calibration,
        cause,
    };
    log.commit(DEPLOYMENT_CHAIN, &event).await?;
    log.commit(tenant, &event).await?;
    Ok(())
}

impl Watch {
    /// `None` for a label that says nothing about a calibration in force.
    fn observe(&mut self, label: &Label, rules: &Rules) -> Option<()> {
        let result = &label.result;
        let name = result.question.as_ref()?;
        let calibration = result.calibration.as_ref()?;
        let set = result.set.as_ref()?;
        let mut artifacts = rules.every_artifact(&label.spec);
        let artifact =
            artifacts.find(|artifact| artifact.id == *calibration && !artifact.is_stale())?;
        let question = rules.book.specs.get(&label.spec)?.questions.get(name)?;
        let fitted = &artifact.questions.get(name)?.fitted;
        if !self.labelled.insert((label.decision.clone(), name.clone())) {
            return None;
        }
        let acted_on = match &result.answer {
            Some(answer) if result.outcome == Outcome::Act => question.question.class_index(answer),
            _ => None,
        };
        let watched = Watched {
            spec: label.spec.clone(),
            calibration: calibration.clone(),
            question: name.clone(),
        };
        let monitor = self
            .monitors
            .entry(watched)
            .or_insert_with(|| Monitor::for_fitted(question, fitted));
        monitor.observe(set, acted_on, label.class);
        Some(())
    }
}
