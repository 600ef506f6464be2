//! The report as tables, so that the terminal and the page say the same things.

use std::cmp::Reverse;

use decigate_specs::counted;
use jiff::Timestamp;

use crate::report::{Flow, Incidents, Report};
use crate::tally::Tally;

/// Open disclosures or escalations listed. The JSON has them all.
pub(super) const MAX_LISTED: usize = 50;

pub(super) struct Section {
    pub title: &'static str,
    pub about: &'static str,
    pub headings: &'static [&'static str],
    pub rows: Vec<Vec<Cell>>,
    /// Rows left off.
    pub more: u64,
}

pub(super) enum Cell {
    Text(String),
    /// An id, a digest or a code.
    Code(String),
    Count(u64),
    /// Drawn on the page only: named parts of a whole.
    Bar(Vec<(&'static str, u64)>, u64),
}

impl Report {
    /// Things that someone should look into. Each is empty when all is well.
    pub(super) fn exceptions(&self) -> [Section; 4] {
        let mut open: Vec<_> = self.open_disclosures.iter().collect();
        open.sort_by_key(|(_, open)| Reverse(open.at));
        let rows = open.iter().take(MAX_LISTED).map(|(id, open)| {
            let destination = text(format!("{} ({})", open.backend, open.locality));
            vec![
                code(id),
                text(time(open.at)),
                text(open.data_class),
                destination,
                text(&open.purpose),
            ]
        });
        [
            self.escalations.summary().open_section(),
            Section {
                title: "Disclosures with no recorded result",
                about: "Treat the content as sent. The gateway stopped, the store failed, or the \
                        period ends before the call did.",
                headings: &["Record", "Time", "Data class", "Destination", "Purpose"],
                rows: rows.collect(),
                more: open.len().saturating_sub(MAX_LISTED) as u64,
            },
            self.late_escalations.section(
                "Escalations recorded late",
                "These were delivered while the audit store was down, and joined the chain when \
                 it returned.",
                &["Record", "Delivered", "Recorded", "Caller"],
            ),
            self.restores.section(
                "Restores from a backup",
                "Whatever a chain recorded between the backup and the restore is not in this \
                 store.",
                &["Record", "Backup made", "Restored", "By"],
            ),
        ]
    }

    pub(super) fn sections(&self) -> [Section; 6] {
        [
            self.flow_section(),
            self.spec_section(),
            self.escalations.summary().section(),
            self.refusal_section(),
            self.denial_section(),
            self.bundle_section(),
        ]
    }

    fn flow_section(&self) -> Section {
        let most = self.flows.iter().map(|flow| flow.calls).max().unwrap_or(0);
        let row = |flow: &Flow| {
            let claim = flow
                .claimed_class
                .map(|claimed| format!(", claimed {claimed}"))
                .unwrap_or_default();
            let place = if flow.left_process {
                flow.locality.as_str()
            } else {
                "in-process"
            };
            let class = text(format!("{}{claim}", flow.data_class));
            vec![
                class,
                text(place),
                code(&flow.backend),
                Cell::Count(flow.calls),
                Cell::Count(flow.unsent),
                bar(place, flow.calls, most),
            ]
        };
        Section::new(
            "Where each data class went",
            "Calls to backends, retries and guards included. In-process data never left the \
             gateway, device is the same machine, and hosted is a third party. A call whose fate \
             is unknown counts as delivered. One that never connected sent nothing, and stands \
             apart.",
            &["Data class", "Where", "Backend", "Calls", "Never sent", ""],
            self.flows.iter().map(row),
        )
    }

    fn spec_section(&self) -> Section {
        let row = |(spec, tally): (&String, &Tally)| {
            let counts = tally.parts().map(|(_, count)| Cell::Count(count));
            [code(spec)]
                .into_iter()
                .chain(counts)
                .chain([Cell::Bar(tally.parts().into(), tally.total())])
                .collect()
        };
        Section::new(
            "Outcomes by spec",
            "Only act lets a host go ahead. Review and escalate call for a person.",
            &["Spec", "Act", "Review", "Escalate", "Refused", ""],
            self.specs.iter().map(row),
        )
    }

    fn refusal_section(&self) -> Section {
        Section::new(
            "Refusals by cause",
            "Requests that got an error and no answer, whether decisions, reads of the audit \
             trail or bad keys.",
            &["Cause", "Requests", ""],
            ranked(
                self.refusals
                    .iter()
                    .map(|(cause, count)| (vec![code(cause)], *count))
                    .collect(),
            ),
        )
    }

    fn denial_section(&self) -> Section {
        let counts = self.denials.iter().flat_map(|(cause, backends)| {
            backends
                .iter()
                .map(move |(backend, count)| (vec![code(cause), code(backend)], *count))
        });
        Section::new(
            "Destinations ruled out",
            "A backend was in a request's plan, and the rules kept the request from it.",
            &["Cause", "Backend", "Times", ""],
            ranked(counts.collect()),
        )
    }

    fn bundle_section(&self) -> Section {
        let mut bundles: Vec<_> = self.bundles.iter().collect();
        bundles.sort_by_key(|(_, bundle)| bundle.seen.first);
        let rows = bundles.into_iter().map(|(digest, bundle)| {
            let signers = Some(bundle.signers.join(", ")).filter(|names| !names.is_empty());
            vec![
                code(digest.chars().take(16).collect::<String>()),
                text(
                    bundle
                        .version
                        .map_or_else(|| "-".into(), |version| version.to_string()),
                ),
                text(signers.as_deref().unwrap_or("-")),
                text(time(bundle.seen.first)),
                text(time(bundle.seen.last)),
                Cell::Count(bundle.decisions),
            ]
        });
        Section::new(
            "Bundles in force",
            "The signed rules that these records name. Signers are stated in the deployment's own \
             chain.",
            &[
                "Digest",
                "Version",
                "Signed by",
                "First seen",
                "Last seen",
                "Decisions",
            ],
            rows,
        )
    }

    /// Invariant 16: a sentence for each thing that no figure counts.
    pub(super) fn omissions(&self) -> Vec<String> {
        let mut sentences = Vec::from_iter(self.left_out.iter().map(ToString::to_string));
        if let Some(start) = self.escalations_left_out_before {
            sentences.push(format!(
                "Left out: escalations from before {start}, even if they were still open in this \
                 period. A report with the same end and no start has them."
            ));
        }
        sentences
    }

    /// What the report covers, in a sentence.
    pub(super) fn coverage(&self) -> String {
        let about = if self.one_subject {
            " about one subject"
        } else {
            ""
        };
        let Some(period) = self.period else {
            return format!("No records{about}.");
        };
        let chains = self
            .chains
            .keys()
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join(", ");
        let records = counted(grouped(self.records), "record");
        format!(
            "{records} of {chains}{about}, from {} to {} UTC.",
            time(period.first),
            time(period.last)
        )
    }
}

impl Section {
    pub fn new(
        title: &'static str,
        about: &'static str,
        headings: &'static [&'static str],
        rows: impl Iterator<Item = Vec<Cell>>,
    ) -> Self {
        Self {
            title,
            about,
            headings,
            rows: rows.collect(),
            more: 0,
        }
    }

    pub fn count(&self) -> u64 {
        self.rows.len() as u64 + self.more
    }

    pub fn is_numeric(&self, column: usize) -> bool {
        matches!(
            self.rows.first().and_then(|row| row.get(column)),
            Some(Cell::Count(_))
        )
    }
}

impl Incidents {
    fn section(
        &self,
        title: &'static str,
        about: &'static str,
        headings: &'static [&'static str],
    ) -> Section {
        let rows = self.latest.iter().map(|i| {
            vec![
                code(&i.id),
                text(time(i.since)),
                text(time(i.at)),
                text(&i.actor),
            ]
        });
        Section {
            more: self.count - self.latest.len() as u64,
            ..Section::new(title, about, headings, rows)
        }
    }
}

/// Largest first, each with its count and a bar.
fn ranked(mut counts: Vec<(Vec<Cell>, u64)>) -> impl Iterator<Item = Vec<Cell>> {
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let most = counts.first().map_or(0, |(_, count)| *count);
    counts.into_iter().map(move |(mut row, count)| {
        row.extend([Cell::Count(count), bar("refused", count, most)]);
        row
    })
}

fn bar(name: &'static str, count: u64, whole: u64) -> Cell {
    Cell::Bar(vec![(name, count)], whole)
}

pub(super) fn text(value: impl ToString) -> Cell {
    Cell::Text(value.to_string())
}

pub(super) fn code(value: impl ToString) -> Cell {
    Cell::Code(value.to_string())
}

pub(super) fn time(at: Timestamp) -> String {
    at.strftime("%F %T").to_string()
}

/// With commas between thousands.
pub(super) fn grouped(count: u64) -> String {
    if count < 1000 {
        count.to_string()
    } else {
        format!("{},{:03}", grouped(count / 1000), count % 1000)
    }
}
