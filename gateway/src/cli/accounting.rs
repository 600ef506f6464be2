//! `audit accounting`: where one person's information was sent, as a page to hand to them.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use decigate_chain::record::{Disclosure, Event, Record};
use decigate_engine::bundle::Rules;
use decigate_policies::{Backend, LOCAL_TENANT, Rulebook};
use decigate_report::accounting::{Accounting, Described, Recipient};
use decigate_runtime::files::{self, Access};
use decigate_runtime::history;
use decigate_signing::Trust;
use decigate_store::{Filter, Store};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::context::{Context, Status};
use super::output::{list, note};
use super::reading::{Range, Reading};
use super::subject;

/// How far back a patient may ask, by 45 CFR 164.528(a)(1).
const YEARS: i16 = 6;

#[derive(clap::Args)]
pub struct Args {
    /// The person's id, as the host sends it
    #[arg(long, value_name = "ID", value_parser = subject::id)]
    subject: String,
    #[command(flatten)]
    range: Range,
    /// Also write a page to print
    #[arg(long, value_name = "FILE", alias = "out")]
    html: Option<PathBuf>,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<Status> {
    let deployment = context.deployment()?;
    let today = deployment.signed_bundle()?;
    let book = &today.rules.book;
    let digests = deployment.digest_key()?;
    let mut reading = Reading::open(&deployment, &args.range, "accounting").await?;
    let now = reading.log.clock().now();
    let to = args.range.to.map_or(now, |to| to.min(now));
    let from = match args.range.from {
        Some(from) => from,
        None => years_before(to)?,
    };
    ensure!(from < to, "--from must be in the past");

    // With no end, since a call's result is recorded after its disclosure.
    let since = Filter {
        from: Some(from),
        ..Filter::default()
    };
    let found = subject::records(&mut reading, &digests, &args.subject, &since).await?;
    let tenant = match &args.range.tenant {
        Some(tenant) => tenant.clone(),
        None => only_tenant(found.keys(), book)?,
    };
    let records = found.get(&tenant).map_or(&[][..], Vec::as_slice);
    let period = Filter {
        to: Some(to),
        ..since.clone()
    };
    let store = &mut reading.store;
    let own = book.tenants.get(&tenant);
    let mut accounting = Accounting {
        organisation: own.and_then(|own| own.legal_name.clone()),
        subject: args.subject,
        from,
        to,
        prepared: now,
        left_out: store.left_out(&tenant, &period).await?,
        restores: restores(store, &tenant, &period).await?,
        tenant,
        ..Accounting::default()
    };
    let bundles = bundles_of(records, store, &today.trust).await?;
    accounting.add(records, |disclosure| {
        let then = bundles.get(&disclosure.context.bundle);
        then.map_or_else(Described::default, |then| {
            describe(disclosure, &then.book, book)
        })
    });
    warn_the_officer(&accounting, records);
    if let Some(path) = &args.html {
        files::write(path, accounting.html(), Access::Owner)?;
    }
    context.show(&accounting, || accounting.to_string())
}

fn years_before(end: Timestamp) -> Result<Timestamp> {
    let day = end.to_zoned(TimeZone::UTC).checked_sub(YEARS.years())?;
    Ok(day.start_of_day()?.timestamp())
}

/// One id in two tenants may be two people, so their records never share a page. Commands
/// without a key are no organisation, and can disclose nothing.
fn only_tenant<'a>(
    with_records: impl Iterator<Item = &'a String>,
    book: &'a Rulebook,
) -> Result<String> {
    let with_records: Vec<_> = with_records.filter(|&name| name != LOCAL_TENANT).collect();
    let in_bundle: Vec<_> = book.tenants.keys().collect();
    match (with_records.as_slice(), in_bundle.as_slice()) {
        ([tenant], _) | ([], [tenant]) => Ok((*tenant).clone()),
        ([], _) => bail!(
            "no tenant's record that can be read has that subject; check the id, or pass \
             --tenant for a page that says so"
        ),
        (several, _) => bail!(
            "that subject has records in {}, and may be a different person in each; pass --tenant",
            list(several)
        ),
    }
}

/// A restore loses what came between its backup and itself.
async fn restores(store: &mut Store, tenant: &str, period: &Filter) -> Result<Vec<Timestamp>> {
    let filter = Filter {
        from: period.from,
        ..Filter::of_kind("restored")
    };
    let mut times = Vec::new();
    for record in store.find(tenant, &filter, usize::MAX).await? {
        if let Event::Restored { backup_made, .. } = record.event
            && period.to.is_none_or(|to| backup_made < to)
        {
            times.push(record.at);
        }
    }
    times.dedup();
    Ok(times)
}

async fn bundles_of(
    records: &[Record],
    store: &mut Store,
    trust: &Trust,
) -> Result<HashMap<String, Arc<Rules>>> {
    let mut bundles = HashMap::new();
    for record in records {
        if let Event::Disclosure(disclosure) = &record.event
            && !bundles.contains_key(&disclosure.context.bundle)
        {
            let digest = &disclosure.context.bundle;
            let bundle = history::bundle_of_the_day(store, digest, trust).await?;
            bundles.insert(digest.clone(), bundle.rules);
        }
    }
    Ok(bundles)
}

fn describe(disclosure: &Disclosure, then: &Rulebook, today: &Rulebook) -> Described {
    let spec = disclosure.context.spec.as_ref();
    let spec = spec.and_then(|id| then.specs.get(id));
    let named = |backend: &Backend, named_later| Recipient {
        legal_name: backend.legal_name.clone(),
        address: backend.address.clone(),
        named_later,
    };
    let name = &disclosure.backend;
    let recipient = match (then.backends.get(name), today.backends.get(name)) {
        (Some(old), Some(new))
            if old.legal_name.is_none() && new.legal_name.is_some() && old.url == new.url =>
        {
            named(new, true)
        }
        (Some(old), _) => named(old, false),
        (None, _) => Recipient::default(),
    };
    Described {
        recipient,
        task: spec.map(|spec| spec.description.clone()),
    }
}

/// What to put right before the page is handed over.
fn warn_the_officer(accounting: &Accounting, records: &[Record]) {
    if records.is_empty() {
        note(format_args!(
            "No record of {} has that subject. Check that the id is exactly as the host sends it.",
            accounting.tenant
        ));
    }
    let mut unnamed = BTreeSet::new();
    for entry in &accounting.disclosures {
        if entry.recipient.legal_name.is_none() {
            unnamed.insert(&entry.backend);
        }
    }
    if !unnamed.is_empty() {
        note(format_args!(
            "No legal name is signed for {}. Add `legal_name` and `address` in backends.toml, \
             sign, and run this again.",
            list(unnamed)
        ));
    }
    for omission in &accounting.left_out {
        note(omission);
    }
}
