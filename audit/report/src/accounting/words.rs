//! An accounting's sentences. They are for a patient, so they use none of the records' codes.

use decigate_chain::record::Context;
use decigate_specs::{DataClass, Locality, counted};
use jiff::{SignedDuration, Timestamp};

use super::{Accounting, Entry};

pub(super) const TITLE: &str = "Accounting of disclosures";
pub(super) const UNCONFIRMED: &str = "It may not have arrived, and is listed as if it did.";
pub(super) const SCOPE: &str = "This covers only what was sent through the system that passes \
    messages to computer models for sorting and checking. It does not cover any other way in which \
    your information may have been shared. Dates and times are in Coordinated Universal Time \
    (UTC).";

pub(super) fn place(locality: Locality) -> &'static str {
    match locality {
        Locality::Device => "A program on the same computer",
        Locality::Clinic => "A computer on the clinic's own network",
        Locality::Server => "A server run for the organisation",
        Locality::Hosted => "A service run by another company",
    }
}

/// Goes by the more sensitive of the class that was trusted and the one that was claimed.
pub(super) fn information(context: &Context) -> &'static str {
    let is = |class| context.data_class == class || context.claimed_class == Some(class);
    if is(DataClass::Phi) {
        "A message or note with health information about you"
    } else if is(DataClass::Unknown) {
        "A message or note about you, which may have held health information"
    } else if is(DataClass::Personal) {
        "A message or note with personal information about you"
    } else if is(DataClass::Internal) {
        "A message or note about you, marked as the organisation's own business and not as personal"
    } else {
        "A message or note about you, marked as public"
    }
}

pub(super) fn purpose(code: &str, task: Option<&str>) -> String {
    let purpose = match code {
        "answer" => "To have a computer model read it and answer a question about it.",
        "extraction" => "To have a computer model list items from it, for a person to review.",
        "guard" => "To have a computer model check it for safety.",
        "shadow" => {
            "To compare a second computer model with the one in use. Its answer was not used."
        }
        "calibration" => "To measure and adjust how far a computer model can be trusted.",
        "evaluation" => "To measure how accurate a computer model is.",
        "test" => "To test that a computer model works.",
        _ => "To have a computer model process it.",
    };
    match task.map(one_line).filter(|task| !task.is_empty()) {
        Some(task) => format!("{purpose} The task: {task}"),
        None => purpose.into(),
    }
}

impl Accounting {
    /// Labels, and what stands beside them at the top of the page.
    pub(super) fn heading(&self) -> [(&'static str, String); 4] {
        let last_day = day(self.to - SignedDuration::from_millis(1));
        let organisation = self.organisation.as_deref().unwrap_or(&self.tenant);
        [
            ("From", one_line(organisation)),
            ("Your reference", self.subject.clone()),
            ("Period", format!("{} to {last_day}", day(self.from))),
            ("Prepared on", day(self.prepared)),
        ]
    }

    pub(super) fn summary(&self) -> String {
        let found = match self.disclosures.len() {
            0 => "The records show no disclosure of your information in this period.".into(),
            count => {
                let disclosures = counted(count, "disclosure");
                format!("The records show {disclosures} of your information in this period.")
            }
        };
        let attempts = match self.never_sent {
            0 => return found,
            count => counted(count, "attempt"),
        };
        format!("{found} Not listed: {attempts} to send it that ended before anything was sent.")
    }

    /// Why the list may not be whole.
    pub(super) fn gaps(&self) -> Vec<String> {
        let mut gaps: Vec<String> = Vec::new();
        for omission in &self.left_out {
            let first = day(omission.first_at.unwrap_or(self.from));
            let last = day(omission.last_at);
            let fate = match omission.destroyed {
                Some(at) => format!(
                    "were destroyed on {}, at the end of the time for which they are kept",
                    day(at)
                ),
                None => "are in an archive that could not be read".into(),
            };
            let gap =
                format!("This list may be incomplete: the records from {first} to {last} {fate}.");
            // Each of a tenant's chains has an omission of its own.
            if !gaps.contains(&gap) {
                gaps.push(gap);
            }
        }
        for restored in &self.restores {
            gaps.push(format!(
                "This list may be incomplete: the records were restored from a backup on {}, and \
                 some from before that may have been lost.",
                day(*restored)
            ));
        }
        gaps
    }
}

impl Entry {
    pub(super) fn date(&self) -> String {
        self.at.strftime("%-d %B %Y, %H:%M").to_string()
    }

    pub(super) fn name(&self) -> String {
        match &self.recipient.legal_name {
            Some(name) if self.recipient.named_later => {
                format!("{} (as named today)", one_line(name))
            }
            Some(name) => one_line(name),
            None => format!(
                "A system known as {} (no legal name is on record)",
                self.backend
            ),
        }
    }

    pub(super) fn address(&self) -> String {
        let Some(address) = &self.recipient.address else {
            return "No address is on record".into();
        };
        let lines = address
            .lines()
            .map(|line| line.trim().trim_end_matches(','));
        let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
        lines.join(", ")
    }
}

fn day(at: Timestamp) -> String {
    at.strftime("%-d %B %Y").to_string()
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
