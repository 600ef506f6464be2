//! A deployment on a small disk of the test's own, which really fills.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use decigate_conformance::{CRISIS, Desk, Site, eventually, guide};

use crate::durability::{recorded_late, recovered};

struct Disk(PathBuf);

impl Disk {
    fn mount(folder: &Path) -> Self {
        let mut mount = Command::new("mount");
        mount
            .args(["-t", "tmpfs", "-o", "size=24m", "tmpfs"])
            .arg(folder);
        assert!(mount.status().unwrap().success());
        Self(folder.into())
    }

    /// As another program would.
    fn fill(&self) {
        let mut options = File::options();
        let mut file = options
            .create(true)
            .append(true)
            .open(self.0.join("filler"))
            .unwrap();
        while file.write_all(&[1; 4096]).is_ok() {}
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        drop(Command::new("umount").arg("--lazy").arg(&self.0).status());
    }
}

#[test]
#[ignore = "needs the right to mount a tmpfs"]
fn invariant_1_a_full_disk_leaves_escalations_controls_and_the_way_out() {
    let site = Site::empty();
    let disk = Disk::mount(site.dir());
    site.ok(&["init"]);
    let desk = Desk::at(site);
    let site = &desk.site;
    let operator = site.caller("default", "olga", &["--role", "operator"]);
    site.sign();
    let server = site.serve();
    recovered(&desk, &server);
    disk.fill();
    assert!((0..5000).any(|_| desk.ask(&server).status == 503));

    let escalate = || server.decide(&desk.key, Desk::SPEC, CRISIS).json["audit"].clone();
    let mut receipts = Vec::new();
    let mut audit = escalate();
    while audit["status"] == "committed" {
        receipts.push(audit);
        audit = escalate();
    }
    assert!(receipts.len() > 100, "{}", receipts.len());
    assert_eq!(server.get("/readyz", "").status, 503);

    disk.fill();
    let stopped = server.post(
        "/console/api/egress/stop",
        &operator,
        &serde_json::json!({}),
    );
    assert_eq!(stopped.status, 200, "{stopped:?}");
    let elsewhere = Site::empty();
    let out = |name| elsewhere.path(name).display().to_string();
    for command in [
        &["egress", "stop"][..],
        &["caller", "suspend", "default", "olga"],
        &["egress", "resume"],
        &["backup", "--out", &out("backup.jsonl")],
        &["audit", "export", "--all", "--out", &out("all.jsonl")],
    ] {
        disk.fill();
        site.ok(command);
    }
    let exported = elsewhere.read("all.jsonl");
    assert!(
        receipts
            .iter()
            .all(|receipt| exported.contains(receipt["id"].as_str().unwrap()))
    );
    disk.fill();
    let version = site.sign();
    eventually("the new bundle is in force", || {
        server.get("/console/api/session", &desk.reviewer).json["bundle"]["version"] == version
    });
    site.run(&["doctor"]).fails(1, "audit archive");
    assert_eq!(desk.ask(&server).status, 503);

    let [way_out] = guide::blocks("docs/runbooks.md", "A full disk", "sh")
        .try_into()
        .unwrap();
    site.shell(&way_out, &[("BEFORE", "2100-01-01"), ("BACKUP", &out("."))])
        .success();
    recovered(&desk, &server);
    std::fs::remove_file(site.path("filler")).unwrap();
    assert_eq!(recorded_late(site), 1);
}
