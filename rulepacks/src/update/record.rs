//! What is kept of an earlier revision of the shipped packs: a digest of each entry of each field.
//!
//! A record has a line for each field: item, field and digests, parted by tabs. A line `[name]`
//! starts each pack. A pack holds all that the packs before it do, so their lines are not repeated.

use std::collections::{BTreeMap, BTreeSet};

use toml_edit::DocumentMut;

use super::UpdateError;
use super::document::{plain, read};
use super::values::{self, KINDS, LIST};

/// The item and field under which the digest of a whole pack is recorded.
const WHOLE: (&str, &str) = ("pack", "text");

/// The digests of a field's entries.
pub type Digests = BTreeSet<String>;

pub struct Record<'a> {
    items: BTreeMap<&'a str, BTreeMap<&'a str, &'a str>>,
}

impl<'a> Record<'a> {
    pub fn read(record: &'a str, pack: &str) -> Self {
        let heading = format!("[{pack}]");
        let mut items: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        let mut is_last_pack = false;
        for line in record.lines() {
            if let [item, field, digests] = line.split('\t').collect::<Vec<_>>()[..] {
                items.entry(item).or_default().insert(field, digests);
            } else if is_last_pack {
                break;
            } else {
                is_last_pack = line == heading;
            }
        }
        Self { items }
    }

    pub fn has(&self, item: &str) -> bool {
        self.items.contains_key(item)
    }

    pub fn fields(&self, item: &str) -> impl Iterator<Item = &'a str> {
        self.items
            .get(item)
            .into_iter()
            .flat_map(|fields| fields.keys().copied())
    }

    /// Empty if the revision had no such field.
    pub fn digests(&self, item: &str, field: &str) -> Digests {
        let line = self.items.get(item).and_then(|fields| fields.get(field));
        line.into_iter()
            .flat_map(|line| line.split(' '))
            .map(String::from)
            .collect()
    }

    pub fn is_whole_text(&self, text: &str) -> bool {
        self.digests(WHOLE.0, WHOLE.1).contains(&digest(text))
    }
}

/// Short, since it only has to tell apart the entries of one field.
pub fn digest(entry: &str) -> String {
    blake3::hash(entry.as_bytes())
        .to_hex()
        .chars()
        .take(8)
        .collect()
}

/// The file for `packs/revisions/` that records these packs, each given as its name and TOML.
pub fn revision_record(packs: &[(&str, &str)]) -> Result<String, UpdateError> {
    let mut record = String::new();
    let mut written = BTreeSet::new();
    for (name, toml) in packs {
        record += &format!(
            "[{name}]\n{}\t{}\t{}\n",
            WHOLE.0,
            WHOLE.1,
            digest(&plain(toml))
        );
        for line in lines(&read(toml)?) {
            if written.insert(line.clone()) {
                record += &line;
            }
        }
    }
    Ok(record)
}

fn lines(pack: &DocumentMut) -> Vec<String> {
    let line = |item: &str, field: &str, value| {
        let entries = values::entries(field, value);
        let digests: Vec<_> = entries.iter().map(|entry| digest(entry)).collect();
        format!("{item}\t{field}\t{}\n", digests.join(" "))
    };
    let mut lines = Vec::new();
    for (name, value) in values::lists(pack) {
        lines.push(line(&values::list_name(name), LIST, value));
    }
    for kind in KINDS {
        for table in values::tables(pack, kind) {
            let item = values::item_name(kind, table);
            for (field, value) in values::fields(table) {
                lines.push(line(&item, field, value));
            }
        }
    }
    lines
}
