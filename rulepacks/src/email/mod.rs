//! Tells what the sender of an e-mail has just written from all that travels with it.
//!
//! A line is left out only on good evidence. A stray line of a signature costs a little accuracy,
//! while a lost line of the sender's could cost much more.

mod history;
mod notices;
mod pattern;
mod signature;
#[cfg(test)]
mod tests;

use crate::decode::mime::Entity;
use crate::decode::{Part, Role, html};
use crate::{Text, decoded};

const REPLY_PREFIXES: [&str; 5] = ["re", "aw", "sv", "res", "antw"];
const FORWARD_PREFIXES: [&str; 6] = ["fw", "fwd", "wg", "rv", "tr", "enc"];

/// The subject and the new text of a whole message or a pasted body, plain or HTML.
///
/// Quoted history, signatures, disclaimers and the subject of a reply are left out.
pub fn new_text(message: &str) -> String {
    let mail = Mail::parse(message);
    let mut body = String::new();
    for part in mail.parts.iter().filter(|part| part.role == Role::Shown) {
        let marked = html::with_quotes_marked(&part.text);
        body.push_str(&decoded(marked.as_deref().unwrap_or(&part.text)));
        body.push_str("\n\n");
    }
    let fresh = history::remove(&body, mail.kind == Kind::Forward);
    let text = signature::remove(&notices::remove(&fresh));
    let text = paragraphs(&text).join("\n\n");
    if mail.kind == Kind::Reply {
        return text;
    }
    format!("{}\n{text}", mail.subject).trim().to_owned()
}

/// The subject and every paragraph, whether new, quoted or hidden, without organisations' notices.
pub fn own_words(message: &str) -> Vec<String> {
    let mail = Mail::parse(message);
    let mut words = paragraphs(&mail.subject);
    for part in mail.parts.iter().filter(|part| part.role != Role::Markup) {
        for passage in Text::of(&part.text).passages() {
            words.extend(paragraphs(&notices::remove(&history::unmark(passage))));
        }
    }
    words
}

/// Any text, without organisations' disclaimers and crisis-line footers.
pub fn without_notices(text: &str) -> String {
    notices::remove(text)
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    New,
    Reply,
    Forward,
}

struct Mail {
    kind: Kind,
    subject: String,
    parts: Vec<Part>,
}

impl Mail {
    fn parse(message: &str) -> Self {
        let entity = Entity::split(without_envelope(message));
        let headers = entity.headers();
        let has = |wanted: &str| {
            headers
                .iter()
                .any(|(name, _)| name.eq_ignore_ascii_case(wanted))
        };
        let is_whole = has("subject") || has("content-type") || (has("from") && has("to"));
        let mut mail = Self {
            kind: Kind::New,
            subject: String::new(),
            parts: Vec::new(),
        };
        if !is_whole {
            mail.show(message.to_owned());
            return mail;
        }
        for (name, value) in &headers {
            if name.eq_ignore_ascii_case("subject") {
                mail.read_subject(&decoded(value));
            } else if !Entity::is_transport_header(name) {
                // In a pasted message, the body's first line may look like a header.
                mail.show(format!("{name}: {value}"));
            }
        }
        mail.parts.extend(entity.contents().parts);
        mail
    }

    fn show(&mut self, text: String) {
        let role = Role::Shown;
        self.parts.push(Part { text, role });
    }

    /// The prefix decides the kind. `In-Reply-To` does not: a replier may write a new subject.
    fn read_subject(&mut self, subject: &str) {
        let mut rest = subject.trim();
        loop {
            rest = without_gateway_tag(rest);
            let Some((prefix, following)) = rest.split_once(':') else {
                break;
            };
            let is_prefix = |known: &&str| prefix.trim().eq_ignore_ascii_case(known);
            let kind = if REPLY_PREFIXES.iter().any(is_prefix) {
                Kind::Reply
            } else if FORWARD_PREFIXES.iter().any(is_prefix) {
                Kind::Forward
            } else {
                break;
            };
            if self.kind == Kind::New {
                self.kind = kind;
            }
            rest = following.trim_start();
        }
        if !self.subject.is_empty() {
            self.subject.push('\n');
        }
        self.subject.push_str(rest);
    }
}

/// Drops the `From sender date` line that a mailbox file puts before each message.
fn without_envelope(message: &str) -> &str {
    let message = message.trim_start_matches(['\u{feff}', '\r', '\n']);
    let Some((first, rest)) = message.split_once('\n') else {
        return message;
    };
    let sender = first
        .strip_prefix("From ")
        .and_then(|line| line.split(' ').next());
    let ends_with_year = first.trim_end().ends_with(|c: char| c.is_ascii_digit());
    if sender.is_some_and(|sender| sender.contains('@')) && ends_with_year {
        return rest;
    }
    message
}

fn without_gateway_tag(subject: &str) -> &str {
    match subject.split_at_checked("[external]".len()) {
        Some((tag, rest)) if tag.eq_ignore_ascii_case("[external]") => rest.trim_start(),
        _ => subject,
    }
}

fn paragraphs(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    let groups = lines.split(|line| line.is_empty());
    groups
        .filter(|group| !group.is_empty())
        .map(|group| group.join("\n"))
        .collect()
}
