//! Brings a site's copy of a shipped pack up to date, and keeps the site's edits.
//!
//! The merge has three sides: the site's copy, the pack that ships now, and the earlier revision
//! that the copy was made from. Only digests of that revision are kept, in `packs/revisions/`.

mod document;
mod merge;
mod outcome;
mod record;
#[cfg(test)]
mod tests;
mod values;

use toml_edit::{DocumentMut, Item};

pub use outcome::{Update, UpdateError};
pub use record::revision_record;

use self::document::{plain, read};
use crate::{Pack, SHIPPED};
use merge::Merge;
use record::Record;

/// The record of each earlier revision, from 1 on. The shipped packs are the next revision.
const EARLIER: &[&str] = &[include_str!("../../packs/revisions/1.txt")];

/// Whether a pack is a copy of an earlier revision of the shipped pack `name`. It compiles nothing.
pub fn is_outdated(name: &str, site_copy: &str) -> bool {
    let Ok(site) = read(site_copy) else {
        return false;
    };
    shipped(name).is_some() && matches!(origin(name, &site, EARLIER), Ok(Some(_)))
}

/// Merges the shipped pack `name` into a site's copy of it.
pub fn update(name: &str, site_copy: &str) -> Result<Update, UpdateError> {
    let shipped = shipped(name).ok_or(UpdateError::NotShipped)?;
    update_to(name, shipped, EARLIER, site_copy)
}

fn update_to(
    name: &str,
    shipped: &str,
    earlier: &[&str],
    site_copy: &str,
) -> Result<Update, UpdateError> {
    let mut site = read(site_copy)?;
    let Some(base) = origin(name, &site, earlier)? else {
        let text = site_copy.to_owned();
        return Ok(Update {
            text,
            ..Update::default()
        });
    };
    Pack::parse(site_copy).map_err(UpdateError::Invalid)?;

    let mut update = Merge::run(&base, &read(shipped)?, &mut site)?;
    update.text = if base.is_whole_text(&plain(site_copy)) {
        plain(shipped)
    } else {
        site.to_string()
    };
    if site_copy.contains("\r\n") {
        update.text = update.text.replace('\n', "\r\n");
    }
    update.failures = Pack::parse(&update.text)
        .map_err(UpdateError::DoesNotFit)?
        .test();
    Ok(update)
}

/// The revision that a copy was made from, unless that is the current one.
fn origin<'a>(
    name: &str,
    site: &DocumentMut,
    earlier: &[&'a str],
) -> Result<Option<Record<'a>>, UpdateError> {
    // The first revision did not state its number.
    let revision = site.get("revision").map_or(Some(1), Item::as_integer);
    let index = revision.and_then(|revision| usize::try_from(revision.checked_sub(1)?).ok());
    if index == Some(earlier.len()) {
        return Ok(None);
    }
    let record = index.and_then(|index| earlier.get(index));
    let record = Record::read(record.ok_or(UpdateError::UnknownRevision)?, name);
    let mut rules = values::tables(site, "rule");
    if !rules.any(|rule| record.has(&values::item_name("rule", rule))) {
        return Err(UpdateError::NotACopy);
    }
    Ok(Some(record))
}

fn shipped(name: &str) -> Option<&'static str> {
    let (_, text) = SHIPPED.iter().find(|(shipped, _)| *shipped == name)?;
    Some(text)
}
