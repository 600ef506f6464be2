//! `audit verify`: the files that prove an export, and the verdict in words.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use decigate_chain::verify::{
    self, Anchor, ChainSummary, Failure, ReceiptError, Summary, Unproved,
};
use decigate_runtime::anchoring::check_token;
use decigate_runtime::deployment::AUDIT_PUBLIC;
use decigate_runtime::files;
use decigate_signing::{PublicKey, Trust};
use decigate_specs::counted;
use decigate_workbench::sign::Validity;
use jiff::SignedDuration;
use serde_json::json;

use super::context::{Context, Status};
use super::output::{byte_meter, list, note, table};

#[derive(clap::Args)]
pub struct Proof {
    /// audit.pub, or trust.json [default: the deployment's keys/audit.pub]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// A response's `audit` object, or copied checkpoints; may be repeated
    #[arg(long = "receipt", value_name = "FILE")]
    receipts: Vec<PathBuf>,
    /// An earlier export or archive segment, which this one must continue; may be repeated
    #[arg(long, value_name = "FILE")]
    earlier: Vec<PathBuf>,
    /// Fail unless every record was timestamped this soon, such as 2h, whatever its bundle allows
    #[arg(long, value_name = "TIME")]
    anchored_within: Option<Validity>,
}

impl Proof {
    /// The outer error is "could not check"; the inner one is a failed check.
    pub(super) fn verify(
        &self,
        context: &Context,
        file: &Path,
        on_record: &mut dyn FnMut(&[u8]),
    ) -> Result<Result<Summary, String>> {
        let path = match &self.key {
            Some(path) => path.clone(),
            None => context
                .deployment()
                .context("pass --key with the deployment's audit.pub")?
                .path(AUDIT_PUBLIC),
        };
        let text = files::read_text(&path)?;
        let keys = if text.starts_with('{') {
            Trust::parse(text.as_bytes()).map(|trust| trust.audit_keys())
        } else {
            PublicKey::all_from_pem(&text)
        };
        let keys = keys.with_context(|| path.display().to_string())?;
        let mut anchors = Vec::new();
        for receipt in &self.receipts {
            match Anchor::from_receipts(&receipt.display().to_string(), &files::read_text(receipt)?)
            {
                Err(altered @ ReceiptError::Altered(_)) => return Ok(Err(altered.to_string())),
                read => anchors.extend(read?),
            }
        }
        for earlier in &self.earlier {
            match verify_file(earlier, &keys, Vec::new(), &mut |_| {})? {
                Ok(summary) => anchors.extend(Anchor::from_export(
                    &earlier.display().to_string(),
                    &summary,
                )),
                Err(failure) => return Ok(Err(failure)),
            }
        }
        let within = self.anchored_within.map(SignedDuration::from);
        let is_timely = |summary: Summary| match summary.require_timely(within) {
            Ok(()) => Ok(summary),
            Err(late) => Err(format!("{}, {late}", file.display())),
        };
        Ok(verify_file(file, &keys, anchors, on_record)?.and_then(is_timely))
    }
}

pub(super) fn verify_file(
    path: &Path,
    keys: &[PublicKey],
    anchors: Vec<Anchor>,
    on_record: &mut dyn FnMut(&[u8]),
) -> Result<Result<Summary, String>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let input = BufReader::with_capacity(1 << 18, byte_meter("Verifying").wrap_read(file));
    match verify::verify(input, keys, anchors, check_token, on_record) {
        Ok(summary) => Ok(Ok(summary)),
        Err(invalid @ Failure::Invalid { .. }) => Ok(Err(format!("{}, {invalid}", path.display()))),
        Err(other) => bail!(other),
    }
}

pub(super) fn failed(context: &Context, failure: &str) -> Result<Status> {
    context.show(&json!({"ok": false, "error": failure}), || {
        format!("NOT VERIFIED: {failure}")
    })?;
    Ok(Status::CheckFailed)
}

pub(super) fn verified(summary: &Summary) -> String {
    let Summary {
        records,
        deployment,
        created,
        scope,
        anchors,
        anchors_out_of_scope,
        ..
    } = summary;
    let mut lines = vec![format!(
        "Verified: {} of deployment {deployment}, exported on {created:.0}.",
        counted(records, "record")
    )];
    if let Some(from) = scope.from {
        lines.push(format!("It covers only the time from {from}."));
    }
    if let Some(to) = scope.to {
        lines.push(format!("It covers only the time before {to}."));
    }
    if let Some(subject) = &scope.subject {
        lines.push(format!(
            "It holds only the records about one subject, whose digest is {subject}."
        ));
    }
    if *anchors > 0 {
        lines.push(format!(
            "Kept heads that agree: {anchors}. Outside this export: {anchors_out_of_scope}."
        ));
    } else if summary.timestamps.tokens > 0 {
        note("Without a kept receipt or an earlier export, a rollback cannot be seen.");
    } else {
        note(
            "Without a kept receipt or an earlier export, a rollback or a rewrite by the key's \
             holder cannot be seen.",
        );
    }
    lines.extend(timestamps_in_words(summary));
    lines.extend(rules_in_words(summary));
    if summary.retired_key {
        let warning = "The key that signed it has since been replaced. If that key was stolen, ask \
                       for a new export.";
        lines.push(warning.into());
    }
    let rows = summary
        .chains
        .iter()
        .map(|(chain, found)| chain_row(chain, found));
    lines.push(table(["CHAIN", "RECORDS", ""], rows));
    lines.extend(summary.destroyed().iter().map(ToString::to_string));
    lines.join("\n")
}

fn timestamps_in_words(summary: &Summary) -> Vec<String> {
    let found = &summary.timestamps;
    if summary.scope.subject.is_some() {
        return vec!["An export about one subject cannot show timestamps.".into()];
    }
    let mut coverage = match found.tokens {
        0 => "No outside authority has timestamped these records.".to_owned(),
        tokens => format!(
            "Timestamps from an outside authority: {tokens}. Records with one: {}. Without: {}.",
            found.anchored, found.unanchored
        ),
    };
    if let Some(since) = found.unanchored_since {
        coverage += &format!(" The oldest without one is dated {since:.0}.");
    }
    let mut lines = vec![coverage];
    if let Some(wait) = &found.longest_wait {
        lines.push(format!("The longest wait for a timestamp: {wait}."));
    }
    if found.excused > 0 {
        lines.push(format!(
            "Records that the officers have excused from being timestamped on time: {}.",
            found.excused
        ));
    }
    lines
}

fn rules_in_words(summary: &Summary) -> Vec<String> {
    let mut lines = Vec::new();
    for (version, why) in &summary.unproved_rules {
        lines.push(match why {
            Unproved::AuditKeyOnly => format!(
                "Only the audit key vouches for the rules of bundle version {version}, which is \
                 from a release that signed no excerpts."
            ),
            Unproved::TenantNotListed => format!(
                "The export says that bundle version {version} does not list this tenant, and \
                 shows no rules for it."
            ),
        });
    }
    if lines.is_empty() && !summary.bundles.is_empty() {
        lines.push("Its rules are those that the officers signed.".into());
    }
    lines
}

fn chain_row(chain: &str, found: &ChainSummary) -> [String; 3] {
    let after = found.after.seq;
    let last = found.head.seq;
    let span = if last > after {
        format!("{} to {last}", after + 1)
    } else {
        "none".into()
    };
    let mut notes = Vec::new();
    if found.archived {
        notes.push(format!(
            "records up to {after} are archived, and not in this file"
        ));
    }
    for seq in &found.restores {
        notes.push(format!("restored from a backup at {seq}"));
    }
    [chain.into(), span, list(notes)]
}
