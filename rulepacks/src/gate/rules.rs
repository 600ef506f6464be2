//! The rules that run on every request.

use std::sync::LazyLock;

use super::findings::Evidence;
use super::internet::Internet;
use super::introductions::Introductions;
use super::lexicon::Lexicon;
use super::reader::Reader;
use super::secrets::Secrets;
use super::shapes::Shapes;
use super::{Findings, blobs};
use crate::Text;

struct Tables {
    lexicon: Lexicon,
    shapes: Shapes,
    internet: Internet,
    secrets: Secrets,
    introductions: Introductions,
}

static TABLES: LazyLock<Option<Tables>> = LazyLock::new(|| {
    Some(Tables {
        lexicon: Lexicon::shipped()?,
        shapes: Shapes::shipped()?,
        internet: Internet::shipped()?,
        secrets: Secrets::shipped()?,
        introductions: Introductions::shipped()?,
    })
});

/// Finds identifiers, secrets, health terms and unreadable content, in linear time.
pub fn rules(text: &Text) -> Findings {
    evidence(text).findings()
}

pub(super) fn evidence(text: &Text) -> Evidence {
    let Some(tables) = &*TABLES else {
        return Evidence {
            always: Findings::FAILED,
            ..Evidence::default()
        };
    };
    let normalised = text.normalised();
    let bytes = normalised.as_bytes();
    let words = Reader::read(bytes, &tables.lexicon);
    let mut found = words.found;
    found.add(tables.shapes.scan(bytes));
    found.always.add(tables.internet.scan(bytes));
    if tables.secrets.are_in(bytes) {
        found.always.add(Findings::SECRET);
    }
    if tables.introductions.are_in(bytes) {
        found.always.add(Findings::NAME);
    }
    if words.birth && found.with_health.has(Findings::DATE) {
        found.always.add(Findings::DATE);
    }
    let has_blob = words.long_run && text.readings().any(blobs::has_blob);
    if has_blob || !text.is_readable() || has_other_script(normalised) {
        found.always.add(Findings::UNREADABLE);
    }
    found
}

/// Folding has dealt with accents, so letters still outside ASCII belong to another script. One
/// alone is a symbol.
fn has_other_script(normalised: &str) -> bool {
    !normalised.is_ascii()
        && normalised
            .chars()
            .filter(|c| !c.is_ascii() && c.is_alphanumeric())
            .nth(1)
            .is_some()
}
