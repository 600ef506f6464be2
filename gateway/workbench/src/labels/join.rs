//! A host's own rows, joined by `ref` to the labels on record. The record holds no text.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use decigate_chain::DigestKey;
use decigate_chain::record::{Context, Event, Label};
use decigate_runtime::Deployment;
use decigate_specs::{Spec, counted};
use decigate_store::{Filter, Store};
use serde_json::Value;

use super::source::{Inbox, Source};
use super::{Columns, Example, ReadError, Truth, class_of};

/// Lines that a note lists.
const MAX_LISTED: usize = 10;

pub struct Joined {
    pub examples: Vec<Example>,
    pub notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Deployment(#[from] decigate_runtime::Error),
    #[error(transparent)]
    Store(#[from] decigate_store::Error),
    #[error(
        "no row has a `ref`; name the column of the ids that the host sent with `--ref-column NAME`"
    )]
    NoReferences,
    #[error(
        "there is no label on record for {spec}; use /v1/labels, or `decigate label`{}",
        listed(notes)
    )]
    NoLabels { spec: String, notes: Vec<String> },
    #[error("no row could be joined to a label on record{}", listed(.0))]
    NoMatches(Vec<String>),
}

fn listed(notes: &[String]) -> String {
    notes.iter().map(|note| format!("\n{note}")).collect()
}

/// A label, with what its decision recorded of the request.
struct Recorded {
    label: Label,
    request: Context,
}

/// `tenant` limits the labels to one tenant's.
pub async fn join(
    deployment: &Deployment,
    spec: &Spec,
    file: &Path,
    columns: &Columns,
    tenant: Option<&str>,
) -> Result<Joined, JoinError> {
    let inbox =
        Source::open(file, columns).and_then(|source| source.without_labels(spec).inbox(spec));
    let inbox = inbox.map_err(ReadError::of(file))?;
    if inbox.rows.iter().all(|row| row.reference.is_none()) {
        return Err(JoinError::NoReferences);
    }
    let digests = deployment.digest_key()?;
    let mut joining = Joining {
        spec,
        inbox: &inbox,
        digests: &digests,
        joined: HashMap::new(),
        left: LeftOut::default(),
    };
    let mut store = deployment.store().await?;
    let mut found = 0;
    for chain in store.tenants().await? {
        if tenant.is_none_or(|tenant| tenant == chain) {
            let recorded = recorded(&mut store, &chain, spec, &mut joining.left).await?;
            found += recorded.len();
            joining.add(&chain, recorded);
        }
    }
    store.close().await;

    let joined = joining.finish();
    if found == 0 {
        return Err(JoinError::NoLabels {
            spec: spec.id.clone(),
            notes: joined.notes,
        });
    }
    if joined.examples.is_empty() {
        return Err(JoinError::NoMatches(joined.notes));
    }
    Ok(joined)
}

/// A tenant's labels for the spec, oldest first.
async fn recorded(
    store: &mut Store,
    chain: &str,
    spec: &Spec,
    left: &mut LeftOut,
) -> Result<Vec<Recorded>, JoinError> {
    let filter = Filter {
        spec: Some(spec.id.clone()),
        ..Filter::of_kind("label")
    };
    let records = store.find(chain, &filter, usize::MAX).await?;
    left.archives.extend(
        store
            .left_out(chain, &filter)
            .await?
            .iter()
            .map(ToString::to_string),
    );
    let mut recorded = Vec::new();
    for record in records {
        let Event::Label(label) = record.event else {
            continue;
        };
        match store
            .record(&label.decision)
            .await?
            .map(|decision| decision.event)
        {
            Some(Event::Decision(decision)) => recorded.push(Recorded {
                label: *label,
                request: decision.context,
            }),
            _ => left.archived += 1,
        }
    }
    Ok(recorded)
}

/// Labels that reached no example.
#[derive(Default)]
struct LeftOut {
    archives: Vec<String>,
    archived: usize,
    without_reference: usize,
    without_row: usize,
    outdated: usize,
    /// Lines whose `ref` was found, with another text.
    differing: BTreeSet<usize>,
}

struct Joining<'a> {
    spec: &'a Spec,
    inbox: &'a Inbox,
    digests: &'a DigestKey,
    /// By line. Until the end, `picked` means that its decision was not sampled.
    joined: HashMap<usize, Example>,
    left: LeftOut,
}

impl Joining<'_> {
    fn add(&mut self, tenant: &str, recorded: Vec<Recorded>) {
        if recorded.is_empty() {
            return;
        }
        let mut rows: HashMap<String, Vec<&Example>> = HashMap::new();
        for row in &self.inbox.rows {
            if let Some(reference) = &row.reference {
                rows.entry(self.digests.of(tenant, "ref", reference))
                    .or_default()
                    .push(row);
            }
        }
        for Recorded { label, request } in recorded {
            let Some(reference) = &request.reference else {
                self.left.without_reference += 1;
                continue;
            };
            let Some(namesakes) = rows.get(reference) else {
                self.left.without_row += 1;
                continue;
            };
            let was_decided =
                |state: &Value| Some(self.digests.of_state(tenant, state)) == request.input;
            let same = namesakes.iter().find_map(|row| {
                let state = self.spellings(row).into_iter().find(was_decided)?;
                Some(Example {
                    state,
                    ..(*row).clone()
                })
            });
            match same {
                Some(row) => self.label(row, label, request),
                None => self
                    .left
                    .differing
                    .extend(namesakes.iter().map(|row| row.line)),
            }
        }
    }

    /// What the host may have sent, given that an export changes line ends and flattens JSON.
    fn spellings(&self, row: &Example) -> Vec<Value> {
        let mut spellings = vec![row.state.clone(), self.inbox.prepare(row).state];
        if let Some(text) = row.state.as_str() {
            let unix = text.replace("\r\n", "\n");
            spellings.push(unix.replace('\n', "\r\n").into());
            spellings.push(unix.into());
            spellings.extend(serde_json::from_str(text));
        }
        spellings
    }

    /// A later label of the same question takes the place of an earlier one.
    fn label(&mut self, row: Example, label: Label, request: Context) {
        // Options are matched by name, since the spec may have changed.
        let asked = label
            .result
            .question
            .as_ref()
            .and_then(|name| self.spec.questions.get_full(name));
        let class =
            asked.and_then(|(_, _, entry)| class_of(&entry.question, &label.label.as_str().into()));
        let (Some((question, ..)), Some(class)) = (asked, class) else {
            self.left.outdated += 1;
            return;
        };
        let example = self.joined.entry(row.line).or_insert(row);
        if let Some(truth) = example.labels.get_mut(question) {
            *truth = Truth::Class(class);
        }
        example.picked = !label.sampled;
        example.subject = example.subject.take().or(request.subject);
        example.group = example
            .group
            .take()
            .or(label.group.filter(|group| self.spec.groups.contains(group)));
    }

    fn finish(mut self) -> Joined {
        self.left
            .differing
            .retain(|line| !self.joined.contains_key(line));
        let mut examples: Vec<_> = self.joined.into_values().collect();
        examples.sort_by_key(|example| example.line);
        let all = examples.len();
        let mut notes = vec![format!(
            "{all} of {} rows were joined to a label on record",
            self.inbox.rows.len()
        )];
        let volunteered = examples.iter().filter(|example| example.picked).count();
        if volunteered == all && all > 0 {
            examples
                .iter_mut()
                .for_each(|example| example.picked = false);
            notes.push(
                "none of these decisions was sampled, so the fit assumes that reviewers labelled \
                 all of the traffic, or a random part of it. If they chose which to label, its \
                 promises do not hold; set the spec's `sample_rate`"
                    .into(),
            );
        } else if volunteered > 0 {
            notes.push(format!(
                "{} will only train, not having been sampled, so only the other {} will count \
                 toward the floors and the error bound",
                counted(volunteered, "row"),
                all - volunteered
            ));
        }
        notes.extend(self.left.notes());
        Joined { examples, notes }
    }
}

impl LeftOut {
    fn notes(self) -> Vec<String> {
        let mut notes = self.archives;
        for (count, why) in [
            (self.archived, "whose decision is archived"),
            (
                self.without_reference,
                "whose decision was sent with no `ref`",
            ),
            (self.without_row, "whose `ref` is in no row"),
            (
                self.outdated,
                "whose question or option the spec no longer has",
            ),
        ] {
            if count > 0 {
                notes.push(format!("left out {} {why}", counted(count, "label")));
            }
        }
        if !self.differing.is_empty() {
            let lines: Vec<_> = self
                .differing
                .iter()
                .take(MAX_LISTED)
                .map(usize::to_string)
                .collect();
            notes.push(format!(
                "left out {} whose text differs from what was decided under its `ref`, as on \
                 line {}",
                counted(self.differing.len(), "row"),
                lines.join(", ")
            ));
        }
        notes
    }
}
