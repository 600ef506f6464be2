//! `audit anchor`, and what `doctor` says of timestamps.

use anyhow::{Result, bail, ensure};
use decigate_engine::bundle::VerifiedBundle;
use decigate_runtime::anchoring::AnchorError;
use decigate_specs::counted;
use decigate_store::Log;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::context::{Context, Status};
use super::output::note;

/// A gateway looks at its schedule only now and then.
const GRACE: SignedDuration = SignedDuration::from_mins(5);

pub(super) async fn run(context: &Context) -> Result<Status> {
    match context.gateway().await?.anchoring.now().await {
        Ok(anchored) => context.show(
            &json!({"ok": true, "anchored": anchored}),
            || match &anchored {
                Some(anchored) => format!(
                    "The authority timestamped the heads of {} at {:.0}.",
                    counted(anchored.chains, "chain"),
                    anchored.at
                ),
                None => "Every record already has a timestamp.".into(),
            },
        ),
        Err(error @ (AnchorError::NoAuthority | AnchorError::Store(_))) => Err(error.into()),
        Err(error) => {
            context.show(&json!({"ok": false, "error": error.to_string()}), || {
                format!("Not anchored: {error}")
            })?;
            Ok(Status::CheckFailed)
        }
    }
}

pub(super) async fn diagnose(bundle: &VerifiedBundle, log: &Log, now: Timestamp) -> Result<String> {
    let Some(anchor) = &bundle.rules.book.site.anchor else {
        return Ok("not in use".into());
    };
    let mut store = log.control_reader().await?;
    let last = store.last_round().await?;
    let covered = last.as_ref().map(|round| round.lanes.clone());
    if let Some(mut since) = store
        .oldest_unanchored(&covered.unwrap_or_default())
        .await?
    {
        if last.is_none() {
            since = since.max(bundle.manifest.issued);
        }
        let limit = SignedDuration::from_secs(anchor.within_seconds().into());
        let waiting = format!(
            "records have had no timestamp since {since:.0}, and an export fails once they have \
             waited {limit:#}"
        );
        if let Some(cause) = store.anchor_failure().await? {
            bail!("{cause}; {waiting}. Mend that, then run `decigate audit anchor`");
        }
        ensure!(
            now.duration_since(since) < anchor.every() + GRACE,
            "{waiting}; start `decigate serve`, or run `decigate audit anchor` on a schedule"
        );
    }
    Ok(match last {
        Some(round) => format!("last timestamped on {:.0}", round.at),
        None => "the first timestamp is not yet due".into(),
    })
}

/// An export takes the excused times from the bundle in force. With no gateway serving, a bundle
/// that was signed to excuse one is not in force yet.
pub(super) async fn put_excuses_in_force(context: &Context) -> Result<()> {
    let signed = context.deployment()?.signed_bundle();
    if signed.is_ok_and(|bundle| !bundle.manifest.excused.is_empty())
        && let Err(error) = context.gateway().await
    {
        note(format_args!(
            "warning: bundle.signed was not put in force: {error:#}"
        ));
    }
    Ok(())
}
