//! Sign-offs, and the names and contact details under them.

use super::pattern::Pattern;

static SIGN_OFF: Pattern = Pattern::new(
    r"^((many\s)?thanks(\s(again|so\smuch))?|thank\syou|((best|kind|warm(est)?)\s)?regards
    |best(\swishes)?|all\sthe\sbest|(yours\s)?sincerely|yours(\struly)?|cheers|warmly|respectfully
    |take\scare|(muchas\s)?gracias|saludos|atentamente)[,.!]?$",
);
static DEVICE: Pattern = Pattern::new(
    r"^(sent\sfrom|get|enviado\sdesde)\s
    ((my|mi|for|on|iphone|ipad|android|ios|samsung|galaxy|mobile|smartphone|phone|device|outlook
    |yahoo|mail|windows|verizon|t-mobile)[\s.,]*)+$",
);
static CONTACT: Pattern = Pattern::new(
    r"[0-9]{3}[-.\s)]+[0-9]{3,4} | \b[0-9]{5}\b | @ | www\. | https?: | \|
    | \b(inc|llc|ltd|corp|company|co|group|associates|partners|services|solutions|university|school
    |clinic|center|centre|department|office|manager|director|engineer|analyst|coordinator|assistant
    |specialist|officer|president|consultant|accountant|attorney|teacher|sales|senior|md|rn|phd
    |suite|street|st|avenue|ave|road|rd|she/her|he/him|they/them)\b",
);
/// Words that make a line a message, however it is capitalised.
static SPEAKS: Pattern = Pattern::new(
    r"[?!] | [0-9]\s?(mg|mcg|ml|units)\b
    |  \b(i|me|my|we|you|is|am|are|was|not|no|please|help|need|needs|want|call|send|cancel
    |stop|refill|also|now|new|urgent|asap|emergency|pain|bleeding|overdosed?|suicid[a-z]+|dying
    |goodbye|p\.?s|ayuda)\b",
);

/// The words that a signature writes in lower case.
const SMALL_WORDS: [&str; 16] = [
    "of", "and", "the", "at", "for", "de", "la", "van", "von", "tel", "phone", "fax", "cell",
    "mobile", "office", "ext",
];

const LONGEST_NAME: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Body,
    AfterSignOff,
    AfterName,
    /// After the `--` that announces a signature.
    AfterDashes,
}

pub(super) fn remove(text: &str) -> String {
    let mut kept = Vec::new();
    let mut place = Place::Body;
    let mut has_body = false;
    for line in text.lines().map(str::trim) {
        let is_rule = line.chars().all(|c| "-_=*~ ".contains(c));
        if is_rule {
            if line == "--" {
                place = Place::AfterDashes;
            }
            kept.push("");
        } else if has_body && SIGN_OFF.matches(line) {
            place = Place::AfterSignOff;
        } else if has_body && belongs(line, place) {
            if place == Place::AfterSignOff {
                place = Place::AfterName;
            }
        } else if !DEVICE.matches(line) {
            has_body = true;
            kept.push(line);
            // An unknown title does not end a signature, but a sentence does.
            if place == Place::AfterSignOff || !is_label(line) {
                place = Place::Body;
            }
        }
    }
    kept.join("\n")
}

fn belongs(line: &str, place: Place) -> bool {
    match place {
        Place::Body => false,
        Place::AfterSignOff => {
            let is_name = line.split_whitespace().count() <= LONGEST_NAME
                && !line.contains(|c: char| c.is_ascii_digit());
            is_label(line) && (is_name || CONTACT.matches(line))
        }
        Place::AfterName => is_label(line) && CONTACT.matches(line),
        Place::AfterDashes => is_label(line),
    }
}

/// Whether a line holds only names, numbers and addresses.
fn is_label(line: &str) -> bool {
    let fits = |word: &str| {
        let bare = word.trim_matches(|c: char| !c.is_alphanumeric());
        // Scripts that have no capitals cannot be judged, so their lines are kept.
        let is_capitalised = bare.starts_with(|c: char| c.is_uppercase() || c.is_ascii_digit());
        let is_address = bare.contains(['@', '/']) || bare.starts_with("www.");
        is_capitalised || is_address || bare.len() <= 1 || SMALL_WORDS.contains(&bare)
    };
    line.contains(char::is_alphanumeric)
        && line.split_whitespace().all(fits)
        && !SPEAKS.matches(line)
}
