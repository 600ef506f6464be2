//! `rulepack test | scan | update`. They work on the working bundle, and send and record nothing.

use anyhow::{Context as _, Result, bail, ensure};
use clap::Subcommand;
use decigate_engine::bundle::Rules;
use decigate_rulepacks::{Failure, Located, Pack, REPLIES, SHIPPED, Text, Update, is_outdated};
use decigate_runtime::files::{self, Access};
use decigate_specs::{counted, nearest};
use decigate_workbench::working::working_draft;
use serde_json::{Value, json};

use super::context::{Context, Status};
use super::decide::Input;
use super::output::{note, table};

#[derive(Subcommand)]
pub enum Command {
    /// Run the examples of every rule
    Test { pack: Option<String> },
    /// Show which rules match a text, and where
    Scan {
        #[command(flatten)]
        input: Input,
        /// Only this pack [default: all]
        #[arg(long)]
        pack: Option<String>,
    },
    /// Bring your copies of the shipped packs up to date, and keep your edits
    Update,
}

struct PackFile {
    name: String,
    path: String,
    pack: Pack,
}

pub(super) fn run(context: &Context, command: Command) -> Result<Status> {
    let rules = working_draft(&context.checkout()?)?;
    match command {
        Command::Test { pack } => test(context, &packs(&rules, pack.as_deref())?),
        Command::Scan { input, pack } => {
            scan(context, &packs(&rules, pack.as_deref())?, &input.text()?)
        }
        Command::Update => update(context, &rules),
    }
}

fn packs(rules: &Rules, only: Option<&str>) -> Result<Vec<PackFile>> {
    let mut packs = Vec::new();
    for (name, path, text) in rules.pack_files() {
        if only.is_some_and(|only| only != name) {
            continue;
        }
        match Rules::parse_pack(path, text) {
            Ok(pack) => packs.push(PackFile {
                name: name.into(),
                path: path.into(),
                pack,
            }),
            Err(problems) => {
                let lines = problems.iter().map(|problem| format!("bundle/{problem}"));
                bail!(lines.collect::<Vec<_>>().join("\n"));
            }
        }
    }
    let names = rules.pack_files().map(|(name, ..)| name);
    ensure!(
        !packs.is_empty(),
        "there is no such rule pack; {}",
        nearest(only.unwrap_or_default(), names)
    );
    Ok(packs)
}

fn test(context: &Context, packs: &[PackFile]) -> Result<Status> {
    let mut results = Vec::new();
    let mut text = String::new();
    let mut passed = true;
    for PackFile { name, path, pack } in packs {
        let failures = pack.test();
        let examples = pack.example_count();
        passed &= failures.is_empty();
        text += &failures_as_text(path, &failures);
        text += &format!(
            "{name}: {}, {}, {} wrong\n",
            counted(pack.rules().len(), "rule"),
            counted(examples, "example"),
            failures.len()
        );
        let failures = failures_as_json(&failures);
        results.push(json!({"pack": name, "examples": examples, "failures": failures}));
    }
    context.show(&json!({"ok": passed, "packs": results}), || text)?;
    Ok(Status::of(passed))
}

fn scan(context: &Context, packs: &[PackFile], text: &str) -> Result<Status> {
    let mut hits = Vec::new();
    let mut rows = Vec::new();
    let text = Text::of(text);
    for PackFile { name, pack, .. } in packs {
        for (reading, hit) in hits_of(pack, &text) {
            let words = reading.get(hit.start..hit.end).unwrap_or_default();
            let effect = hit.rule.effect.as_str();
            hits.push(json!({
                "pack": name,
                "rule": hit.rule.id,
                "effect": effect,
                "start": hit.start,
                "end": hit.end,
                "text": words,
            }));
            rows.push([
                format!("{name}/{}", hit.rule.id),
                effect.into(),
                format!("{}..{}", hit.start, hit.end),
                format!("{words:?}"),
            ]);
        }
    }
    context.show(&json!({"hits": hits}), || {
        if rows.is_empty() {
            "No rule matches.".into()
        } else {
            table(["RULE", "EFFECT", "BYTES", "TEXT"], rows)
        }
    })
}

/// Each hit, with the reading that it is in. A rule is shown in the first reading that trips it.
fn hits_of<'a>(pack: &'a Pack, text: &'a Text<'_>) -> Vec<(&'a str, Located<'a>)> {
    let mut hits: Vec<(&str, Located<'_>)> = Vec::new();
    for reading in text.readings() {
        let mut found = pack.locate(reading);
        found.retain(|hit| {
            hits.iter()
                .all(|(_, earlier)| earlier.rule.id != hit.rule.id)
        });
        hits.extend(found.into_iter().map(|hit| (reading, hit)));
    }
    hits
}

fn update(context: &Context, rules: &Rules) -> Result<Status> {
    // Nothing is written until every pack has merged.
    let mut updates = Vec::new();
    for (name, path, text) in rules.pack_files() {
        if is_outdated(name, text) {
            let update = decigate_rulepacks::update(name, text);
            let update = update.with_context(|| format!("cannot update bundle/{path}"))?;
            updates.push((name, path, update));
        }
    }
    let deployment = context.checkout()?;
    let mut results = Vec::new();
    let mut text = String::new();
    let mut passed = true;
    for (name, path, update) in &updates {
        files::write(&deployment.working(path), &update.text, Access::Usual)?;
        passed &= update.failures.is_empty();
        text += &update_as_text(path, update);
        results.push(json!({
            "pack": name,
            "added": update.added,
            "updated": update.updated,
            "removed": update.removed,
            "kept": update.kept,
            "failures": failures_as_json(&update.failures),
        }));
    }
    // A bundle from before this pack was shipped can guard no reply.
    let lacks_replies = rules.pack_text(REPLIES).is_empty();
    for (name, toml) in SHIPPED
        .iter()
        .filter(|(name, _)| lacks_replies && *name == REPLIES)
    {
        let path = format!("rulepacks/{name}.toml");
        files::write(&deployment.working(&path), toml, Access::Usual)?;
        text += &format!("bundle/{path}: added\n");
        results.push(json!({"pack": name, "new": true}));
    }
    if results.is_empty() {
        text += "Every copy of a shipped pack is up to date.";
    }
    context.show(&json!({"ok": passed, "packs": results}), || text)?;
    if !passed {
        note("Your edits make these examples fail. Correct them; `decigate rulepack test` checks.");
    } else if !results.is_empty() {
        note(
            "Read `decigate bundle diff`, have each clinical spec approved again, and run \
             `decigate bundle sign`.",
        );
    }
    Ok(Status::of(passed))
}

fn update_as_text(path: &str, update: &Update) -> String {
    let mut text = format!(
        "bundle/{path}: of its rules and lists, {} added, {} updated, {} removed\n",
        update.added.len(),
        update.updated.len(),
        update.removed.len()
    );
    for item in &update.kept {
        text += &format!("  kept your edit of {item}\n");
    }
    text + &failures_as_text(path, &update.failures)
}

fn failures_as_text(path: &str, failures: &[Failure]) -> String {
    let mut text = String::new();
    for failure in failures {
        let line = failure.line.unwrap_or(1);
        let verb = if failure.missed_positive {
            "misses"
        } else {
            "wrongly matches"
        };
        let Failure { rule, example, .. } = failure;
        text += &format!("bundle/{path}:{line}: `{rule}` {verb} {example:?}\n");
    }
    text
}

fn failures_as_json(failures: &[Failure]) -> Vec<Value> {
    let as_json = |failure: &Failure| {
        json!({
            "rule": failure.rule,
            "line": failure.line,
            "example": failure.example,
            "missed_positive": failure.missed_positive,
        })
    };
    failures.iter().map(as_json).collect()
}
