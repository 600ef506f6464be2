//! The format of the gate's data files: `[heading]` lines, each followed by entries. `//` starts a
//! comment line.

use std::collections::HashSet;

pub(super) struct List {
    pub name: &'static str,
    /// The rest of the heading, after the name.
    pub note: &'static str,
    pub entries: Vec<&'static str>,
}

/// Reads a file whose entries end at a line's end or at `separator`.
pub(super) fn parse(file: &'static str, separator: char) -> Vec<List> {
    let mut lists: Vec<List> = Vec::new();
    for line in file.lines().filter(|line| !line.starts_with("//")) {
        if let Some(heading) = line
            .strip_prefix("[")
            .and_then(|rest| rest.strip_suffix(']'))
        {
            let (name, note) = heading.split_once(' ').unwrap_or((heading, ""));
            lists.push(List {
                name,
                note,
                entries: Vec::new(),
            });
        } else if let Some(list) = lists.last_mut() {
            list.entries.extend(
                line.split(separator)
                    .map(str::trim)
                    .filter(|entry| !entry.is_empty()),
            );
        }
    }
    lists
}

/// One list of `gate/context.txt`.
pub(super) struct WordSet(HashSet<&'static [u8]>);

impl WordSet {
    /// `None` if the file has no such list.
    pub fn shipped(name: &str) -> Option<Self> {
        let lists = parse(include_str!("../../gate/context.txt"), ',');
        let list = lists.into_iter().find(|list| list.name == name)?;
        Some(Self(list.entries.into_iter().map(str::as_bytes).collect()))
    }

    pub fn has(&self, word: &[u8]) -> bool {
        self.0.contains(word)
    }
}
