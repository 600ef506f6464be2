//! Earlier messages that a reply quotes.

use super::pattern::Pattern;

/// Mail programs wrap "On … wrote:" onto at most this many lines.
const ATTRIBUTION_LINES: usize = 3;

static ATTRIBUTION_START: Pattern = Pattern::new(r"^(on|el|le|am|em|il|op)\s");
static ATTRIBUTION_END: Pattern = Pattern::new(
    r"(wrote|writes|escribió|a\sécrit|escreveu|ha\sscritto|(schrieb|schreef)\s[^:]+)\s?:$",
);
/// What a program writes there, and a person who says "On Monday my doctor wrote:" does not.
static STAMP: Pattern = Pattern::new(r"<\s?[^\s@]+@[^\s@]+\s?> | [0-9]{4}.*[0-9]:[0-9]{2}");
static PERSONAL: Pattern = Pattern::new(r"\b(i|my|mi)\s");

static DIVIDER: Pattern = Pattern::new(r"^-+\s*(original\smessage|mensaje\soriginal)\s*-+$");
static FORWARD_DIVIDER: Pattern = Pattern::new(
    r"^(-+\s*(forwarded\smessage|mensaje\sreenviado)\s*-+|begin\sforwarded\smessage:)$",
);
static SENDER: Pattern = Pattern::new(r"^\*?(from|de|von)\s?:");
static HEADER: Pattern = Pattern::new(
    r"^\*?(sent|date|to|cc|reply-to|importance|subject|enviado(\sel)?|fecha|para|asunto
    |gesendet|an|betreff|envoyé|à|objet)\s?:",
);
static SUBJECT: Pattern = Pattern::new(r"^\*?(subject|asunto|betreff|objet)\s?:");

static POINTS_BELOW: Pattern =
    Pattern::new(r"\b(below|inline|in-line|in\s(red|blue|bold|caps|capitals)|abajo)\b");
static POSTSCRIPT: Pattern = Pattern::new(r"^p\.?\s?(p\.?\s?)?[sd]\b");

/// Keeps the lines that are not history. In a forward, the first message passed on is not history.
pub(super) fn remove(body: &str, is_forward: bool) -> String {
    let lines: Vec<&str> = body.lines().map(str::trim).collect();
    let mut kept: Vec<&str> = Vec::new();
    let mut rest = lines.as_slice();
    let mut forwarded = is_forward;
    let mut answers_inline = false;
    while let [line, following @ ..] = rest {
        if FORWARD_DIVIDER.matches(line) {
            forwarded = true;
            rest = following;
        } else if let Some(length) = introduction(rest) {
            rest = rest.get(length..).unwrap_or_default();
            let next = rest.iter().find(|line| !line.is_empty());
            let marked = next.is_some_and(|line| line.starts_with('>'));
            if !marked && !std::mem::take(&mut forwarded) && !answers_inline {
                // Nothing marks where this history ends, so it is taken to run to the end, unless
                // the sender has written nothing yet or says to look in it.
                let is_silent = kept.iter().all(|line| !line.contains(char::is_alphabetic));
                answers_inline = is_silent || kept.iter().any(|line| POINTS_BELOW.matches(line));
                if !answers_inline {
                    kept.push("");
                    kept.extend(postscript(rest));
                    break;
                }
            }
            kept.push("");
        } else {
            kept.push(if is_quoted(line) { "" } else { line });
            rest = following;
        }
    }
    kept.join("\n")
}

/// The text without its quote marks, and with a blank line wherever a quote starts or ends.
pub(super) fn unmark(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut was_quoted = false;
    for line in text.lines().map(str::trim) {
        let quoted = is_quoted(line);
        if quoted != was_quoted {
            out.push('\n');
        }
        out.push_str(if quoted {
            line.trim_start_matches(['>', ' '])
        } else {
            line
        });
        out.push('\n');
        was_quoted = quoted;
    }
    out
}

/// `>180 all week` is a measurement.
fn is_quoted(line: &str) -> bool {
    match line.strip_prefix('>') {
        Some(rest) => !rest.starts_with(|c: char| c.is_ascii_digit() || c == '='),
        None => false,
    }
}

/// How many of the first lines introduce an earlier message, if any do.
fn introduction(lines: &[&str]) -> Option<usize> {
    let (first, following) = lines.split_first()?;
    if DIVIDER.matches(first) {
        return Some(1 + header_block(following).unwrap_or(0));
    }
    header_block(lines).or_else(|| attribution(lines))
}

/// Outlook's `From:`, `Sent:`, `To:` and `Subject:`.
fn header_block(lines: &[&str]) -> Option<usize> {
    let (first, following) = lines.split_first()?;
    if !SENDER.matches(first) {
        return None;
    }
    let count = following
        .iter()
        .take_while(|line| HEADER.matches(line))
        .count();
    // `From:`, `To:` and `Date:` alone may be a transfer or a journey.
    let has_subject = following
        .iter()
        .take(count)
        .any(|line| SUBJECT.matches(line));
    (count >= 2 && (has_subject || first.contains('@'))).then_some(1 + count)
}

fn attribution(lines: &[&str]) -> Option<usize> {
    let opens = ATTRIBUTION_START.matches(lines.first()?);
    let mut candidates = lines.iter().take(if opens { ATTRIBUTION_LINES } else { 1 });
    let length = 1 + candidates.position(|line| line.ends_with(':'))?;
    let (own, following) = lines.split_at_checked(length)?;
    // A line of the sender's that starts with "On" may stand just above the real one.
    if own
        .iter()
        .skip(1)
        .any(|line| line.is_empty() || ATTRIBUTION_START.matches(line))
    {
        return None;
    }
    let text = own.join(" ");
    if !ATTRIBUTION_END.matches(&text) || PERSONAL.matches(&text) {
        return None;
    }
    let next = following.iter().find(|line| !line.is_empty());
    let marked = next.is_some_and(|line| line.starts_with('>'));
    let is_short = text.split(' ').count() <= 6;
    let fits = match (opens, marked) {
        (true, true) => length == 1 || STAMP.matches(&text),
        (true, false) => STAMP.matches(&text),
        (false, true) => is_short && STAMP.matches(&text),
        (false, false) => false,
    };
    fits.then_some(length)
}

/// The last paragraph, if it is a postscript.
fn postscript<'a>(lines: &'a [&'a str]) -> &'a [&'a str] {
    let mut paragraphs = lines.split(|line| line.is_empty());
    let last = paragraphs
        .rfind(|lines| !lines.is_empty())
        .unwrap_or_default();
    match last.iter().position(|line| POSTSCRIPT.matches(line)) {
        Some(start) => last.get(start..).unwrap_or_default(),
        None => &[],
    }
}
