//! Changes to an export, and to the store behind it.

use decigate_conformance::Site;
use serde_json::Value;

use super::{KEY, Trail};
use crate::rig::ARCHIVE_ALL;

fn lines(trail: &Trail, file: &str) -> Vec<String> {
    trail
        .site
        .read(file)
        .split_inclusive('\n')
        .map(Into::into)
        .collect()
}

type Change<'a> = &'a dyn Fn(&mut Vec<String>);

/// Checks that a change to an honest export's lines is rejected for this cause.
fn tampering(trail: &Trail, honest: &[String]) -> impl Fn(&str, Change) {
    move |cause, change| {
        let mut lines = honest.to_vec();
        change(&mut lines);
        assert_ne!(lines, honest);
        trail.site.write("tampered.jsonl", lines.concat());
        trail.rejects("tampered.jsonl", &[], cause);
    }
}

#[test]
fn each_kind_of_tampering_names_the_first_bad_record() {
    let trail = Trail::new();
    trail.decide(3, "receipt.json");
    (0..2).for_each(|_| trail.decide_for_globex());
    trail.export("export.jsonl", &[]);
    trail.export("globex.jsonl", &["--tenant", "globex"]);
    assert_eq!(
        trail.passes("export.jsonl", &["receipt.json"])["records"],
        7
    );
    let honest = lines(&trail, "export.jsonl");
    let foreign = lines(&trail, "globex.jsonl");
    // After the header and the chain's own line, record n is at index n + 1.
    let tampered = tampering(&trail, &honest);
    tampered("record 4 was edited", &|lines| {
        lines[5] = lines[5].replace("review", "act")
    });
    tampered("record 3 is missing", &|lines| drop(lines.remove(4)));
    tampered("record 1 is missing", &|lines| drop(lines.remove(2)));
    tampered("record 4 is missing or out of order", &|lines| {
        lines.insert(5, lines[4].clone())
    });
    tampered("record 2 is missing or out of order", &|lines| {
        lines.swap(3, 4)
    });
    tampered(
        "record 3 was edited, or comes from another chain",
        &|lines| lines[4..6].clone_from_slice(&foreign[4..6]),
    );
    tampered("record 6 is missing: the chain was cut short", &|lines| {
        drop(lines.drain(7..9))
    });
    tampered("no checkpoint covers", &|lines| drop(lines.drain(7..10)));
    tampered("cut short after 5 records", &|lines| lines.truncate(7));
    tampered("trailer signs", &|lines| drop(lines.remove(10)));
    tampered("not the rules that the officers signed", &|lines| {
        lines[10] = lines[10].replace("permit", "forbid")
    });
    tampered("after the trailer", &|lines| lines.push(lines[8].clone()));
    trail
        .site
        .write("tampered.jsonl", honest.concat().replace('\n', "\r\n"));
    trail
        .verify("tampered.jsonl", &[])
        .0
        .fails(1, "line endings");
}

#[test]
fn not_even_the_key_holder_can_reorder_chains_or_seal_a_malformed_record() {
    let trail = Trail::new();
    trail.decide(1, "receipt.json");
    trail.export("all.jsonl", &["--all"]);
    trail.passes("all.jsonl", &[]);
    let honest = lines(&trail, "all.jsonl");
    let [tenant, bundles] = [
        r#"{"type":"chain","chain":"default""#,
        r#"{"type":"bundle""#,
    ]
    .map(|start| {
        honest
            .iter()
            .position(|line| line.starts_with(start))
            .unwrap()
    });
    // Each is stopped at its own line, so a signature further on could not save it.
    let tampered = tampering(&trail, &honest);
    tampered("chain default is out of order", &|lines| {
        lines[1..bundles].rotate_left(tenant - 1)
    });
    tampered("chain default is out of order", &|lines| {
        lines[tenant..=bundles].rotate_right(1)
    });
    tampered("no export has format 0", &|lines| {
        lines[0] = lines[0].replacen(r#""format":2"#, r#""format":0"#, 1)
    });
    let origin = blake3::Hash::from_hex(
        honest[1].parse::<Value>().unwrap()["after"]["hash"]
            .as_str()
            .unwrap(),
    )
    .unwrap();
    for body in [
        r#"{"seq":1,"id":"a","at":"b","kind":"c",,"#,
        r#"{"seq":01,"id":"a","at":"b","kind":"c""#,
        r#"{"seq":1,"id":"a","kind":"c""#,
        r#"{"seq":1,"id":"a","at":"b","kind":"c","kind":"restored""#,
    ] {
        let seal = blake3::Hasher::new()
            .update(origin.as_bytes())
            .update(body.as_bytes())
            .finalize();
        tampered("a record is not well formed", &|lines| {
            lines[2] = format!("{body},\"hash\":\"{seal}\"}}\n")
        });
    }
}

#[test]
fn a_random_byte_changed_in_a_record_or_checkpoint_is_caught() {
    let trail = Trail::new();
    let mut random = fastrand::Rng::with_seed(6);
    trail.decide(2, "receipt.json");
    trail.export("export.jsonl", &[]);
    let honest: Vec<_> = lines(&trail, "export.jsonl")
        .into_iter()
        .map(String::into_bytes)
        .collect();
    for line in (1..honest.len()).cycle().take(40) {
        let mut changed = honest.clone();
        changed[line][random.usize(..honest[line].len())] ^= random.u8(1..128);
        trail.site.write("tampered.jsonl", changed.concat());
        assert_eq!(trail.verify("tampered.jsonl", &[]).0.code, 1);
    }
}

#[test]
fn verifying_needs_only_the_file_and_the_right_key() {
    let trail = Trail::new();
    let elsewhere = Site::empty();
    trail.decide(1, "receipt.json");
    trail.export("export.jsonl", &[]);
    [KEY, "export.jsonl"]
        .into_iter()
        .for_each(|file| elsewhere.write(file, trail.site.read(file)));
    let alone = elsewhere.run(&["audit", "verify", "export.jsonl", "--key", KEY]);
    assert!(
        alone.stderr.contains("Without a kept receipt")
            && alone.success().starts_with("Verified: 3 records")
    );
    trail.site.write(KEY, Site::init().read(KEY));
    trail.rejects("export.jsonl", &[], "not an audit key of the deployment");
}

#[test]
fn a_record_edited_in_the_store_is_named() {
    let trail = Trail::new();
    trail.decide(2, "receipt.json");
    trail.site.tamper(|part| {
        if part.chain == "default" {
            part.records = part.records.replace("review", "act");
        }
        true
    });
    trail.export("export.jsonl", &[]);
    trail.rejects("export.jsonl", &[], "record 2 was edited");
    trail.site.run(&ARCHIVE_ALL).fails(2, "was not archived");
}

#[test]
fn whatever_was_kept_exposes_a_rollback_and_a_rewrite_by_the_key_holder() {
    let trail = Trail::new();
    trail.decide(1, "old.json");
    trail.decide(2, "receipt.json");
    trail.export("earlier.jsonl", &[]);
    trail.decide_for_globex();
    trail.site.write(
        "checkpoints.jsonl",
        trail.site.ok(&["audit", "checkpoints"]),
    );
    trail.export("honest.jsonl", &[]);
    trail.passes("honest.jsonl", &["receipt.json", "checkpoints.jsonl"]);
    trail
        .verify_against("honest.jsonl", "earlier.jsonl")
        .success();

    trail
        .site
        .tamper(|part| part.chain != "default" || part.first_seq <= 2);
    for (decisions, cause) in [(0, "rolled back"), (4, "rewritten")] {
        trail.decide(decisions, "forged.json");
        trail.export("export.jsonl", &[]);
        trail.passes("export.jsonl", &["old.json"]);
        trail.rejects("export.jsonl", &["receipt.json"], cause);
        trail.rejects("export.jsonl", &["checkpoints.jsonl"], cause);
        trail
            .verify_against("export.jsonl", "earlier.jsonl")
            .fails(1, cause);
    }
}

#[test]
fn an_export_of_everything_shows_a_chain_that_was_cut_or_left_out() {
    for (kept, cause) in [
        (1, "the deployment's own chain"),
        (0, "chain globex is left out"),
    ] {
        let trail = Trail::new();
        trail.decide(1, "receipt.json");
        trail.decide_for_globex();
        trail.export("all.jsonl", &["--all"]);
        let chains = trail.passes("all.jsonl", &["receipt.json"])["chains"].take();
        assert_eq!(
            Vec::from_iter(chains.as_object().unwrap().keys()),
            ["_deployment", "default", "globex"]
        );
        trail
            .site
            .tamper(|part| part.chain != "globex" || part.first_seq <= kept);
        trail.export("all.jsonl", &["--all"]);
        trail.rejects("all.jsonl", &[], cause);
    }
}

#[test]
fn a_restore_declares_itself_and_does_not_excuse_a_lost_record() {
    let trail = Trail::new();
    trail.decide(1, "saved.json");
    trail.site.ok(&["backup", "--out", "backup.jsonl"]);
    trail.decide(1, "lost.json");
    ["", "-wal", "-shm"].iter().for_each(|end| {
        drop(std::fs::remove_file(
            trail.site.path(&format!("audit.db{end}")),
        ))
    });
    trail.site.ok(&["restore", "backup.jsonl"]);
    trail.export("all.jsonl", &["--all"]);
    assert_eq!(
        trail.passes("all.jsonl", &["saved.json"])["chains"]["default"]["restores"][0],
        3
    );
    trail.rejects(
        "all.jsonl",
        &["lost.json"],
        "declares a restore at record 3",
    );
    assert_eq!(
        trail.site.json(&["audit", "report", "all.jsonl"])["restores"]["count"],
        2
    );
}
