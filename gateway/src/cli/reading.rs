//! How a command reads the store: the read is recorded first, and what it leaves out is named.

use std::io;
use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use decigate_chain::record::{Event, Record};
use decigate_chain::{DEPLOYMENT_CHAIN, Omission};
use decigate_runtime::Deployment;
use decigate_specs::nearest;
use decigate_store::{Filter, Log, Store, Urgency};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::context::actor;
use super::output::note;

#[derive(clap::Args)]
pub struct Range {
    /// One tenant; commands run without a key are in `_local`
    #[arg(long)]
    pub tenant: Option<String>,
    /// From this time or UTC day on
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub from: Option<Timestamp>,
    /// Up to, and not including, this time or UTC day
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub to: Option<Timestamp>,
}

impl Range {
    pub(super) fn filter(&self) -> Filter {
        Filter {
            from: self.from,
            to: self.to,
            ..Filter::default()
        }
    }
}

pub(super) fn time(text: &str) -> Result<Timestamp, &'static str> {
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    let in_utc = text
        .parse::<DateTime>()
        .and_then(|time| TimeZone::UTC.to_timestamp(time));
    in_utc.map_err(|_| "write it as 2030-01-31 or 2030-01-31T09:00:00Z")
}

/// A command's text, and under it a line for each run of records that it leaves out.
pub(super) fn with_omissions(text: impl ToString, left_out: &[Omission]) -> String {
    let mut lines = vec![text.to_string().trim_end().to_owned()];
    lines.extend(left_out.iter().map(Omission::to_string));
    lines.join("\n")
}

/// Says how many devices a search by a digest could not look into, if any.
pub(super) fn note_devices_left_out(count: usize) {
    if count > 0 {
        note(format_args!(
            "Devices whose records are left out: {count}. A device keys its own digests, so only \
             the subject that it was enrolled for finds its records. See `decigate device list`."
        ));
    }
}

/// A store that is open for reading, with that fact on the record.
pub(super) struct Reading {
    pub log: Log,
    pub store: Store,
    pub tenants: Vec<String>,
}

impl Reading {
    pub async fn open(deployment: &Deployment, range: &Range, action: &str) -> Result<Self> {
        if let (Some(from), Some(to)) = (range.from, range.to) {
            ensure!(from < to, "--from must be before --to");
        }
        Self::of(deployment, range.tenant.as_deref(), action).await
    }

    pub async fn of(deployment: &Deployment, tenant: Option<&str>, action: &str) -> Result<Self> {
        let log = deployment.log().await?;
        let mut store = deployment.store().await?;
        let mut tenants = store.tenants().await?;
        if let Some(tenant) = tenant {
            let is_known =
                tenants.iter().any(|other| other == tenant) || is_listed(deployment, tenant);
            let others = tenants.iter().map(String::as_str);
            ensure!(
                is_known,
                "there is no tenant `{tenant}`; {}",
                nearest(tenant, others)
            );
            tenants = vec![tenant.into()];
        }
        let access = Event::Access {
            actor: actor(),
            action: action.into(),
            allowed: true,
        };
        // These commands are the way out of a full disk, so they may use its reserve.
        log.commit_as(
            Urgency::Control,
            tenant.unwrap_or(DEPLOYMENT_CHAIN),
            &access,
        )
        .await?;
        Ok(Self {
            log,
            store,
            tenants,
        })
    }

    /// Returns the number of records visited.
    pub async fn each(
        &mut self,
        filter: &Filter,
        mut visit: impl FnMut(Record) -> io::Result<()> + Send,
    ) -> Result<u64> {
        let counter = indicatif::ProgressBar::new_spinner();
        for tenant in &self.tenants {
            let mut result = Ok(());
            let step = |record| {
                counter.inc(1);
                result = visit(record);
                if result.is_ok() {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            };
            self.store.visit(tenant, filter, step).await?;
            result?;
        }
        counter.finish_and_clear();
        Ok(counter.position())
    }

    /// Ask after the read.
    pub async fn left_out(&mut self, filter: &Filter) -> Result<Vec<Omission>> {
        let mut omissions = Vec::new();
        for tenant in &self.tenants {
            omissions.extend(self.store.left_out(tenant, filter).await?);
        }
        Ok(omissions)
    }
}

fn is_listed(deployment: &Deployment, tenant: &str) -> bool {
    let bundle = deployment.signed_bundle();
    bundle.is_ok_and(|bundle| bundle.rules.book.tenants.contains_key(tenant))
}
