//! Who may sign, and how that changes.

use decigate_conformance::{Desk, Output, Site};

use crate::bundles::will_not_serve;

#[test]
fn serve_needs_no_signing_key_and_a_signer_needs_no_store() {
    let gateway = Site::init();
    let signer = gateway.copy();
    std::fs::remove_dir_all(gateway.path("bundle")).unwrap();
    for (site, files) in [
        (&gateway, &["keys/officer.key", "keys/recovery.key"][..]),
        (&signer, &["audit.db", "keys/audit.key", "keys/digest.key"]),
    ] {
        files
            .iter()
            .for_each(|file| std::fs::remove_file(site.path(file)).unwrap());
    }
    let server = gateway.serve();
    let key = signer.caller("default", "app", &[]);
    let version = signer.sign();
    gateway.write("bundle.signed", signer.read("bundle.signed"));
    server.wait_for_bundle(version);
    assert_eq!(
        server
            .decide(&key, "example.queue.v1", "I was charged twice")
            .outcome(),
        "review"
    );
}

#[test]
fn invariant_12_a_threshold_needs_distinct_keys_that_are_not_revoked() {
    let site = Site::init();
    site.run(&["key", "threshold", "2"])
        .fails(2, "add a key first");
    site.ok(&["key", "new", "second"]);
    site.ok(&["key", "threshold", "2"]);
    will_not_serve(&site, "1 of the 2");
    assert_eq!(
        site.json(&["bundle", "sign", "--key", "officer", "--key", "officer"])["needs"],
        1
    );
    will_not_serve(&site, "1 of the 2");
    for other_role in ["recovery", "audit"] {
        site.run(&["bundle", "sign", "--key", other_role])
            .fails(2, "cannot sign bundles");
    }
    assert_eq!(
        site.json(&["bundle", "sign", "--key", "second"])["needs"],
        0
    );
    let server = site.serve();

    // One signer cannot lower the bar alone.
    assert_eq!(
        site.json(&["key", "threshold", "1", "--key", "officer"])["needs"],
        1
    );
    assert_eq!(site.json(&["key", "list"])["threshold"], 2);
    std::fs::remove_file(site.path("trust.pending")).unwrap();

    let thief = site.copy();
    assert_eq!(
        site.json(&["key", "rotate", "second", "--key", "recovery"])["needs"],
        0
    );
    site.run(&[
        "bundle",
        "sign",
        "--key",
        thief.path("keys/second.key").to_str().unwrap(),
    ])
    .fails(2, "revoked");
    let both = ["bundle", "sign", "--key", "officer", "--key", "second"];
    server.wait_for_bundle(site.json(&both)["version"].as_u64().unwrap());
    drop(server);
    thief.ok(&both);
    thief.ok(&both);
    site.write("bundle.signed", thief.read("bundle.signed"));
    will_not_serve(&site, "revoked");
    site.write("trust.json", thief.read("trust.json"));
    will_not_serve(&site, "trust.json is older");
}

#[test]
fn a_passphrase_protects_a_signing_key_and_serve_never_asks_for_it() {
    let site = Site::empty();
    let with = |passphrase: &str, args: &[&str]| {
        Output::of(site.command(args).env("DECIGATE_PASSPHRASE", passphrase))
    };
    with("correct horse", &["init", "--passphrase"]).success();
    assert!(
        ["officer", "recovery"]
            .iter()
            .all(|name| site.read(&format!("keys/{name}.key")).contains("ENCRYPTED"))
    );
    with("wrong", &["bundle", "sign"]).fails(2, "passphrase is wrong");
    with("correct horse", &["bundle", "sign"]).success();
    site.serve().wait_for_bundle(2);
}

#[test]
fn the_audit_key_is_rotated_under_load_and_the_whole_chain_verifies() {
    let desk = Desk::open();
    let site = &desk.site;
    let server = desk.site.serve();
    let load = desk.load(&server);
    site.write("old.pub", site.read("keys/audit.pub"));
    site.ok(&["key", "rotate", "audit"]);
    server.wait_for_bundle(site.sign());
    load.wait_for(10);
    let receipts = load.stop().all_answered();
    let signer = |receipt: &serde_json::Value| {
        receipt["checkpoint"]
            .as_str()
            .unwrap()
            .split(':')
            .nth(5)
            .unwrap()
            .to_owned()
    };
    assert_ne!(receipts.first().map(signer), receipts.last().map(signer));
    assert_eq!(site.missing(&receipts), 0);
    site.ok(&["audit", "export", "--all", "--out", "all.jsonl"]);
    site.ok(&["audit", "verify", "all.jsonl", "--key", "keys/audit.pub"]);
    site.run(&["audit", "verify", "all.jsonl", "--key", "old.pub"])
        .fails(1, "key");
}
