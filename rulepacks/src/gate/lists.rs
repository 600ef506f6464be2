//! The format of the gate's data files: `[heading]` lines, each followed by entries. `//` starts a comment line.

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
