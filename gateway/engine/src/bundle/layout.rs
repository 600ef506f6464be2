//! Which of a bundle's files mean what.

use decigate_signing::Files;
use decigate_specs::{Problem, nearest};

/// A refitted model for the sensitivity gate.
pub const GATE_MODEL: &str = "gate/model.json";
pub(super) const TOP_LEVEL: [&str; 3] = ["tenants.toml", "backends.toml", "site.toml"];
/// Each folder, and the endings that mean something in it.
const FOLDERS: [(&str, &[&str]); 6] = [
    ("policies/", &[".cedar", ".tests.toml"]),
    ("properties/", &[".cedar"]),
    ("specs/", &[".json"]),
    ("rulepacks/", &[".toml"]),
    ("calibration/", &[".json"]),
    ("approvals/", &[".json"]),
];

/// UTF-8, without a byte order mark.
pub fn text(bytes: &[u8]) -> Option<&str> {
    // UTF-16 without a mark passes as UTF-8, with a NUL in every other byte.
    let text = str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))?;
    Some(text.trim_start_matches('\u{feff}'))
}

/// The path and text of each file in a folder with this ending.
pub(super) fn texts<'a>(
    files: &'a Files,
    folder: &'a str,
    ending: &'a str,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let wanted = files
        .iter()
        .filter(move |(path, _)| path.starts_with(folder) && path.to_lowercase().ends_with(ending));
    wanted.filter_map(|(path, bytes)| Some((path.as_str(), text(bytes)?)))
}

pub(super) fn pack_name(path: &str) -> &str {
    let file = path.trim_start_matches("rulepacks/");
    file.rsplit_once('.').map_or(file, |(name, _)| name)
}

/// A file that its author expects to govern must never be passed over in silence.
pub(super) fn misfiled(path: &str, bytes: &[u8]) -> Option<Problem> {
    let problem = |message: &str, fix: &str| Some(Problem::new(None, message, fix));
    let lower = path.to_lowercase();
    let folder = FOLDERS.iter().find(|(folder, _)| path.starts_with(folder));
    let has_ending = |endings: &[&str]| endings.iter().any(|ending| lower.ends_with(ending));
    let governs =
        TOP_LEVEL.contains(&path) || folder.is_some_and(|(_, endings)| has_ending(endings));
    match text(bytes) {
        Some(text) if text.contains("PRIVATE KEY-----") => {
            return problem("a private key must not be in a bundle", "move it to keys/");
        }
        None if governs => return problem("this file is not UTF-8 text", "save it as UTF-8"),
        _ if governs || lower.ends_with(".md") => return None,
        _ => {}
    }
    if let Some((_, endings)) = folder {
        let fix = format!("end its name in {}, or remove it", endings.join(" or "));
        problem("nothing would read this file", &fix)
    } else if lower.ends_with(".cedar") {
        problem("nothing would read this policy", "move it into policies/")
    } else if !path.contains('/') && lower.contains(".toml") {
        problem("nothing would read this file", &nearest(path, TOP_LEVEL))
    } else {
        None
    }
}
