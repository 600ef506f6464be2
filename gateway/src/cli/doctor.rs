//! `doctor`: what is wrong or soon will be, with the fix. It prints nothing when all is well, so cron stays quiet.

use anyhow::{Context as _, Result, bail, ensure};
use decigate_chain::LOCAL_CHAIN;
use decigate_chain::record::Event;
use decigate_embedded::{Assets, Models};
use decigate_policies::BackendKind;
use decigate_policies::Duty;
use decigate_store::{Filter, Location, Log};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::json;

use super::context::{Context, Status, actor};
use decigate_engine::bundle::{EXPIRY_WARNING, VerifiedBundle, calibration_warnings};
use decigate_runtime::Deployment;
use decigate_runtime::deployment::{AUDIT_KEY, DIGEST_KEY};

const MIN_DAYS_OF_DISK: f64 = 30.0;
const MIN_FREE_BYTES: u64 = 256 << 20;
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_mins(5);

#[derive(clap::Args)]
pub struct Args {
    /// Also list the checks that pass
    #[arg(long, short)]
    verbose: bool,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    ok: bool,
    detail: String,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<Status> {
    let deployment = context.deployment()?;
    let log = deployment.log().await;
    let bundle = deployment.signed_bundle();
    let mut findings = Vec::new();
    let now = log
        .as_ref()
        .map_or_else(|_| Timestamp::now(), |log| log.clock().now());
    let mut add = |check, result: Result<String>| {
        findings.push(Finding {
            check,
            ok: result.is_ok(),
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
            add("callers", callers(bundle, now));
        }
        Err(error) => add(
            "bundle",
            Err(anyhow::anyhow!(
                "{error:#}; restore it, or run `decigate bundle sign`"
            )),
        ),
    }
    match log {
        Ok(log) => {
            add(
                "clock",
                clock(
                    bundle
                        .as_ref()
                        .map_or(now, |bundle| now.max(bundle.manifest.issued)),
                ),
            );
            add("disk", disk(&deployment, &log, now).await);
            add("store", store(&deployment, &log).await);
        }
        Err(error) => add("store", Err(error.into())),
    }
    let ok = findings.iter().all(|finding| finding.ok);
    let shown = findings
        .iter()
        .filter(|finding| args.verbose || !finding.ok);
    let line = |finding: &Finding| {
        format!(
            "{} {}: {}\n",
            if finding.ok { "ok     " } else { "PROBLEM" },
            finding.check,
            finding.detail
        )
    };
    context.show(&json!({"ok": ok, "checks": findings}), || {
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
    deployment.notary().and(deployment.digest_key())?;
    let private = std::fs::read_dir(deployment.path("keys"))?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "key"));
    #[cfg(unix)]
    let exposed = |path: &std::path::PathBuf| {
        path.metadata()
            .is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o077 != 0)
    };
    #[cfg(not(unix))]
    let exposed = |_: &std::path::PathBuf| false;
    let recovery = if deployment.path("keys/recovery.key").exists() {
        "private, but move keys/recovery.key offline"
    } else {
        "private"
    };
    all_well(
        private
            .filter(exposed)
            .map(|path| format!("others can read {0}; run `chmod 600 {0}`", path.display())),
        recovery,
    )
}

/// A running gateway keeps its last good certificate, so broken files would otherwise show only at the next start.
fn tls(deployment: &Deployment) -> Result<String> {
    let acceptor = decigate_api::tls::acceptor(deployment)
        .context("mend the files that [tls] in decigate.toml names")?;
    Ok(if acceptor.is_some() {
        "the certificate and key match"
    } else {
        "not in use"
    }
    .into())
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
    let mut problems = std::collections::BTreeSet::new();
    for (name, needed) in embedded.chain([(Duty::Safeguards.model(), true)]) {
        let model = models.get(name, &book.models)?;
        problems.extend(
            (needed || assets.holds(&model.listing))
                .then(|| model.intact().err())
                .flatten()
                .map(|error| error.to_string()),
        );
    }
    all_well(problems, "every digest matches")
}

fn in_force(bundle: &VerifiedBundle, log: Option<&Log>, now: Timestamp) -> Result<String> {
    log.iter()
        .try_for_each(|log| bundle.require_newest(&log.controls()))?;
    all_well(
        bundle.expiry_warning(now),
        &format!(
            "version {} expires on {:.0}",
            bundle.manifest.version, bundle.manifest.expires
        ),
    )
}

fn calibration(bundle: &VerifiedBundle, log: Option<&Log>, now: Timestamp) -> Result<String> {
    let rules = &bundle.rules;
    let drifted = rules.all_artifacts().filter(|artifact| {
        log.is_some_and(|log| {
            rules
                .book
                .tenants
                .keys()
                .any(|tenant| log.controls().is_demoted(tenant, &artifact.id))
        })
    });
    let drifted = drifted.map(|artifact| {
        format!(
            "{0} has drifted and dropped to review; run `decigate calibrate fit {0} LABELS`, then sign",
            artifact.spec
        )
    });
    let warnings = calibration_warnings(
        rules,
        &decigate_runtime::pipelines(rules).unwrap_or_default(),
        now,
    )
    .into_iter()
    .map(|warning| {
        format!(
            "{}: {}; {}",
            warning.file, warning.problem.message, warning.problem.fix
        )
    });
    all_well(
        warnings.chain(drifted),
        "none is void, drifted or near expiry",
    )
}

fn callers(bundle: &VerifiedBundle, now: Timestamp) -> Result<String> {
    let expiring = bundle.rules.book.callers.iter().filter_map(|(id, caller)| {
        Some((
            id,
            caller
                .expires
                .filter(|expires| expires.duration_since(now) < EXPIRY_WARNING)?,
        ))
    });
    all_well(
        expiring.map(|(id, expires)| {
            format!(
                "the key of {id} lasts until {expires:.0}; run `decigate caller remove`, `caller add` and `bundle sign`"
            )
        }),
        "no key is near expiry",
    )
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
    const FIX: &str = "add space, or run `decigate audit archive`";
    let free = fs4::available_space(deployment.dir())?;
    ensure!(
        free >= MIN_FREE_BYTES,
        "only {} MiB are free, and a full disk stops all answers; {FIX}",
        free >> 20
    );
    let Location::Sqlite(path) = log.location() else {
        return Ok("the database's own disk cannot be seen from here".into());
    };
    let mut store = log.control_reader().await?;
    let mut oldest = now;
    for chain in store
        .chains()
        .await?
        .iter()
        .filter(|chain| !chain.starts_with('_'))
    {
        oldest = store
            .find(chain, &Filter::default(), 1)
            .await?
            .first()
            .map_or(oldest, |record| oldest.min(record.at));
    }
    let days_held = (now.duration_since(oldest).as_secs_f64() / 86_400.0).max(1.0);
    let days_left = free as f64 * days_held / path.metadata()?.len().max(1) as f64;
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
    log.control_reader()
        .await?
        .checkpoints(&log.notary())
        .await?;
    log.commit(
        LOCAL_CHAIN,
        &Event::Access {
            actor: actor(),
            action: "doctor".into(),
            allowed: true,
        },
    )
    .await?;
    let waiting = decigate_runtime::outbox::waiting(deployment).len();
    let controls = log.controls();
    let problems = [
        (waiting > 0).then(|| {
            format!(
                "{waiting} escalations in outbox/ have not joined the chain; start `decigate serve`, which adds them"
            )
        }),
        controls.egress_stopped.then(|| "egress is stopped; run `decigate egress resume` when it is safe".into()),
    ];
    let degraded = controls.degraded.iter().map(|name| {
        format!("{name} is degraded; mend it, then run `decigate backends test {name}`")
    });
    all_well(
        problems.into_iter().flatten().chain(degraded),
        "commits work, and every chain's checkpoint is signed",
    )
}
