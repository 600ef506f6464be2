//! The manual points only at things that exist.

use std::path::{Path, PathBuf};
use std::process::Command;

use decigate_conformance::tools;

/// The tracked files that match a pattern, with their text.
fn tracked(pattern: &str) -> Vec<(PathBuf, String)> {
    let names = tools::succeed(
        Command::new("git")
            .args(["ls-files", pattern])
            .current_dir(tools::repository()),
    );
    let read = |path: PathBuf| (path.clone(), std::fs::read_to_string(path).unwrap());
    names
        .lines()
        .map(|name| read(tools::repository().join(name)))
        .collect()
}

#[test]
#[ignore = "needs git, and a checkout"]
fn every_test_that_the_threat_model_names_exists() {
    let source: String = tracked("*.rs").into_iter().map(|(_, text)| text).collect();
    let quoted = include_str!("../../../docs/threat-model.md")
        .split('`')
        .skip(1)
        .step_by(2);
    let named: Vec<_> = quoted
        .filter(|name| name.matches('_').count() > 2)
        .collect();
    assert!(named.len() > 14);
    for name in named {
        assert!(source.contains(&format!("fn {name}(")), "{name}");
    }
}

#[test]
#[ignore = "needs git, and a checkout"]
fn every_link_in_the_manual_leads_to_a_file() {
    for (page, text) in tracked("*.md") {
        let targets = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(
                page.parent().unwrap_or(Path::new("")).join(target).exists(),
                "{}: {target}",
                page.display()
            );
        }
    }
}
