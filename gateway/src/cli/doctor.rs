//! `doctor`: what is wrong or soon will be, with the fix. It prints nothing when all is well, so
//! cron stays quiet.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use decigate_chain::LOCAL_CHAIN;
use decigate_chain::record::Event;
use decigate_embedded::{Assets, Models};
use decigate_engine::bundle::{EXPIRY_WARNING, VerifiedBundle, calibration_warnings};
use decigate_policies::{BackendKind, Duty};
use decigate_runtime::deployment::{AUDIT_KEY, DIGEST_KEY};
use decigate_runtime::{Deployment, outbox};
use decigate_specs::counted;
use decigate_store::{Filter, Log};
use decigate_workbench::renewal_outlook;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::json;

use super::context::{Context, Status, actor};
use super::doctor_notices as notices;

const TEST_NOTICE: &str = "test notice";
const MIN_DAYS_OF_DISK: f64 = 30.0;
const MIN_FREE_BYTES: u64 = 256 << 20;
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_mins(5);

#[derive(clap::Args)]
pub struct Args {
    /// Also list the checks that pass
    #[arg(long, short)]
    verbose: bool,
    /// Send a test notice to this contact, or to every contact
    #[arg(long, value_name = "CONTACT")]
    test_notice: Option<Option<String>>,
}

#[derive(Serialize)]
struct Diagnosis {
    check: &'static str,
    ok: bool,
    /// Worth saying, though nothing is broken.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    warning: bool,
    detail: String,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<Status> {
    let deployment = context.deployment()?;
    let log = deployment.log().await;
    let bundle = deployment.signed_bundle();
    let mut diagnoses = Vec::new();
    let now = log
        .as_ref()
        .map_or_else(|_| Timestamp::now(), |log| log.clock().now());
    let mut add = |check, result: Result<String>| {
        diagnoses.push(Diagnosis {
            check,
            ok: result.is_ok(),
            warning: false,
            detail: result.unwrap_or_else(|error| format!("{error:#}")),
        });
    };
    add("keys", keys(&deployment));
    add("tls", tls(&deployment));
    add("assets", assets(bundle.as_ref().ok()));
    match &bundle {
        Ok(bundle) => {
            add("bundle", in_force(bundle, log.as_ref().ok(), now));
            add("calibration", calibration(bundle, log.as_ref().ok(), now));
            add("rulepacks", rulepacks(bundle));
            add("callers", callers(bundle, now));
            let unusable = notices::unusable_contacts(&deployment, &bundle.rules);
            add("notices", all_well(unusable, "no contact lacks its secret"));
            if let Some(only) = &args.test_notice {
                for result in notices::test(&deployment, &bundle.rules, only.as_deref()).await {
                    add(TEST_NOTICE, result);
                }
            }
        }
        Err(error) => {
            let fix = "restore it, or run `decigate bundle sign`";
            add("bundle", Err(anyhow!("{error:#}; {fix}")));
        }
    }
    let mut shortfalls = Vec::new();
    match log {
        Ok(log) => {
            if let Ok(bundle) = &bundle {
                // The check of the store says why it cannot be read.
                shortfalls = renewal_outlook::shortfalls(&log, &bundle.rules, now)
                    .await
                    .unwrap_or_default();
                add("anchor", super::anchor::diagnose(bundle, &log, now).await);
            }
            let issued = bundle.as_ref().map_or(now, |bundle| bundle.manifest.issued);
            add("clock", clock(now.max(issued)));
            add("disk", disk(&deployment, &log, now).await);
            add("store", store(&deployment, &log).await);
        }
        Err(error) => add("store", Err(error.into())),
    }
    let mut warn = |check, details: Vec<String>| {
        diagnoses.extend(details.into_iter().map(|detail| Diagnosis {
            check,
            ok: true,
            warning: true,
            detail,
        }));
    };
    warn("renewal", shortfalls);
    if let Ok(bundle) = &bundle {
        warn("notices", notices::warnings(&deployment, &bundle.rules));
        if !bundle.rules.packs.contains_key(decigate_rulepacks::REPLIES) {
            let detail = "the bundle has no pack for replies, so no streamed reply is cleared; \
                          run `decigate rulepack update`, then sign";
            warn("rulepacks", vec![detail.into()]);
        }
    }
    let ok = diagnoses.iter().all(|diagnosis| diagnosis.ok);
    let shown = diagnoses.iter().filter(|diagnosis| {
        args.verbose || !diagnosis.ok || diagnosis.warning || diagnosis.check == TEST_NOTICE
    });
    let line = |diagnosis: &Diagnosis| {
        let mark = match (diagnosis.ok, diagnosis.warning) {
            (false, _) => "PROBLEM",
            (true, true) => "warning",
            (true, false) => "ok     ",
        };
        format!("{mark} {}: {}\n", diagnosis.check, diagnosis.detail)
    };
    context.show(&json!({"ok": ok, "checks": diagnoses}), || {
        shown.map(line).collect()
    })?;
    Ok(Status::of(ok))
}

fn all_well(problems: impl IntoIterator<Item = String>, otherwise: &str) -> Result<String> {
    let problems: Vec<_> = problems.into_iter().collect();
    if problems.is_empty() {
        Ok(otherwise.into())
    } else {
        bail!(problems.join("\n  "))
    }
}

fn keys(deployment: &Deployment) -> Result<String> {
    for file in [AUDIT_KEY, DIGEST_KEY] {
        ensure!(
            deployment.path(file).exists(),
            "{file} is missing; restore it from your copy of keys/"
        );
    }
    deployment.notary()?;
    deployment.digest_key()?;
    let mut problems = Vec::new();
    for entry in std::fs::read_dir(deployment.path("keys"))?.flatten() {
        let path = entry.path();
        if path.extension().is_some_and(|ending| ending == "key") && others_can_read(&path) {
            problems.push(format!(
                "others can read {0}; run `chmod 600 {0}`",
                path.display()
            ));
        }
    }
    if deployment.path("keys/recovery.key").exists() {
        all_well(problems, "private, but move keys/recovery.key offline")
    } else {
        all_well(problems, "private")
    }
}

#[cfg(unix)]
fn others_can_read(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    path.metadata().is_ok_and(|file| file.mode() & 0o077 != 0)
}

#[cfg(not(unix))]
fn others_can_read(_: &Path) -> bool {
    false
}

/// A running gateway keeps its last good certificate, so broken files would otherwise show only at
/// the next start.
fn tls(deployment: &Deployment) -> Result<String> {
    let acceptor = decigate_api::tls::acceptor(deployment);
    match acceptor.context("mend the files that [tls] in decigate.toml names")? {
        Some(_) => Ok("the certificate and key match".into()),
        None => Ok("not in use".into()),
    }
}

/// MiniLM, and any other model that is installed or that a spec names.
fn assets(bundle: Option<&VerifiedBundle>) -> Result<String> {
    let assets = Assets::locate()?;
    let none = Default::default();
    assets.verified_runtime()?;
    let models = Models::new(assets.clone());
    let book = bundle.map_or(&none, |bundle| &bundle.rules.book);
    let named = |name: &String| {
        book.specs.values().any(|spec| {
            spec.backends.contains(name) || spec.guards.values().any(|guard| guard.backend == *name)
        })
    };
    let embedded = book
        .backends
        .values()
        .filter(|backend| backend.kind == BackendKind::Onnx)
        .map(|backend| (backend.model.as_str(), named(&backend.name)));
    let mut problems = BTreeSet::new();
    for (name, needed) in embedded.chain([(Duty::Safeguards.model(), true)]) {
        let model = models.get(name, &book.models)?;
        if (needed || assets.holds(&model.listing))
            && let Err(error) = model.intact()
        {
            problems.insert(error.to_string());
        }
    }
    all_well(problems, "every digest matches")
}

fn in_force(bundle: &VerifiedBundle, log: Option<&Log>, now: Timestamp) -> Result<String> {
    if let Some(log) = log {
        bundle.require_newest(&log.controls())?;
    }
    let version = bundle.manifest.version;
    let expires = bundle.manifest.expires;
    all_well(
        bundle.expiry_warning(now),
        &format!("version {version} expires on {expires:.0}"),
    )
}

fn calibration(bundle: &VerifiedBundle, log: Option<&Log>, now: Timestamp) -> Result<String> {
    let rules = &bundle.rules;
    let pipelines = decigate_runtime::pipelines(rules).unwrap_or_default();
    let mut problems = Vec::new();
    for warning in calibration_warnings(rules, &pipelines, now) {
        let problem = warning.problem;
        problems.push(format!(
            "{}: {}; {}",
            warning.file, problem.message, problem.fix
        ));
    }
    let controls = log.map(|log| log.controls().clone()).unwrap_or_default();
    for artifact in rules.all_artifacts() {
        let mut tenants = rules.book.tenants.keys();
        if tenants.any(|tenant| controls.is_demoted(tenant, &artifact.id)) {
            let spec = &artifact.spec;
            problems.push(format!(
                "{spec} has drifted and dropped to review; run \
                 `decigate calibrate fit {spec} LABELS`, then sign"
            ));
        }
    }
    all_well(problems, "none is void, drifted or near expiry")
}

fn rulepacks(bundle: &VerifiedBundle) -> Result<String> {
    let mut problems = Vec::new();
    for (name, path, text) in bundle.rules.pack_files() {
        if decigate_rulepacks::is_outdated(name, text) {
            problems.push(format!(
                "{path} is older than the shipped pack; run `decigate rulepack update`, then sign"
            ));
        }
    }
    all_well(problems, "every copy of a shipped pack is up to date")
}

fn callers(bundle: &VerifiedBundle, now: Timestamp) -> Result<String> {
    const FIX: &str = "run `decigate caller remove`, `caller add` and `bundle sign`";
    let mut problems = Vec::new();
    for (id, caller) in &bundle.rules.book.callers {
        if let Some(expires) = caller.expires
            && expires.duration_since(now) < EXPIRY_WARNING
        {
            problems.push(format!("the key of {id} lasts until {expires:.0}; {FIX}"));
        }
    }
    all_well(problems, "no key is near expiry")
}

fn clock(latest: Timestamp) -> Result<String> {
    let fix = "set the clock; if it is right and once jumped ahead, run `decigate bundle sign`";
    ensure!(
        latest.duration_since(Timestamp::now()) < CLOCK_TOLERANCE,
        "the clock is behind the newest record or bundle, made at {latest:.0}; {fix}"
    );
    Ok("not behind the newest record or bundle".into())
}

async fn disk(deployment: &Deployment, log: &Log, now: Timestamp) -> Result<String> {
    const FIX: &str = "add space, or run `decigate audit archive` with `--out` on another disk";
    let free = fs4::available_space(deployment.dir())?;
    ensure!(
        free >= MIN_FREE_BYTES,
        "only {} MiB are free, and a full disk stops all answers; {FIX}",
        free >> 20
    );
    let Some(path) = log.location().sqlite_path() else {
        return Ok("the database's own disk cannot be seen from here".into());
    };
    let mut store = log.control_reader().await?;
    let mut oldest = now;
    for tenant in store.tenants().await? {
        if !tenant.starts_with('_')
            && let Some(first) = store.find(&tenant, &Filter::default(), 1).await?.pop()
        {
            oldest = oldest.min(first.at);
        }
    }
    let days_held = (now.duration_since(oldest).as_secs_f64() / 86_400.0).max(1.0);
    let reusable = store.reusable_bytes().await?;
    let used = path.metadata()?.len().saturating_sub(reusable);
    let days_left = (free + reusable) as f64 * days_held / used.max(1) as f64;
    ensure!(
        days_left >= MIN_DAYS_OF_DISK,
        "at the rate so far the disk is full in {days_left:.0} days; {FIX}"
    );
    Ok(format!(
        "{:.0} days left at the rate so far",
        days_left.min(9999.0)
    ))
}

async fn store(deployment: &Deployment, log: &Log) -> Result<String> {
    let mut store = log.control_reader().await?;
    store.checkpoints(&log.notary()).await?;
    let probe = Event::Access {
        actor: actor(),
        action: "doctor".into(),
        allowed: true,
    };
    let mut problems = Vec::new();
    if let Err(error) = log.commit(LOCAL_CHAIN, &probe).await {
        problems.push(error.to_string());
    }
    let waiting = outbox::waiting(deployment).len();
    if waiting > 0 {
        problems.push(format!(
            "the chain lacks {} in outbox/; start `decigate serve`, which adds what is there",
            counted(waiting, "escalation")
        ));
    }
    let controls = log.controls();
    if controls.egress_stopped {
        problems.push("egress is stopped; run `decigate egress resume` when it is safe".into());
    }
    for spec in &controls.held {
        problems.push(format!(
            "{spec} is held at review; run `decigate spec release {spec}` when it is safe"
        ));
    }
    for name in &controls.degraded {
        problems.push(format!(
            "{name} is degraded; mend it, then run `decigate backends test {name}`"
        ));
    }
    all_well(
        problems,
        "commits work, and every chain's checkpoint is signed",
    )
}
