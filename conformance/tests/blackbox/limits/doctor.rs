//! `doctor` is quiet when all is well, and the fix that it names for a fault makes it quiet again.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use decigate_conformance::{Output, QUEUE, Site, tools};
use serde_json::Value;

#[track_caller]
fn assert_quiet(site: &Site) {
    let output = site.run(&["doctor"]);
    assert_eq!(
        (output.code, output.stdout + &output.stderr),
        (0, String::new())
    );
}

#[track_caller]
fn assert_finds(site: &Site, check: &str, fix: &str) {
    let output = site.run(&["doctor"]);
    output.fails(1, &format!("PROBLEM {check}: "));
    output.fails(1, fix);
}

#[test]
fn doctor_names_the_fix_for_keys_assets_and_the_store() {
    let mut site = Site::init();
    assert_quiet(&site);
    let report = site.json(&["doctor"]);
    let checks: Vec<_> = report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| &finding["check"])
        .collect();
    for check in [
        "keys",
        "assets",
        "bundle",
        "calibration",
        "callers",
        "clock",
        "disk",
        "store",
    ] {
        assert!(checks.contains(&&check.into()), "{check} is not checked");
    }

    let chmod = |mode| {
        fs::set_permissions(
            site.path("keys/audit.key"),
            fs::Permissions::from_mode(mode),
        )
        .unwrap()
    };
    chmod(0o644);
    assert_finds(&site, "keys", "chmod 600");
    chmod(0o600);

    for (file, check, fix) in [
        ("keys/digest.key", "keys", "restore"),
        ("audit.db", "store", "restore"),
        ("bundle.signed", "bundle", "bundle sign"),
    ] {
        fs::rename(site.path(file), site.path("aside")).unwrap();
        assert_finds(&site, check, fix);
        fs::rename(site.path("aside"), site.path(file)).unwrap();
    }

    site.ok(&["egress", "stop"]);
    assert_finds(&site, "store", "decigate egress resume");
    site.ok(&["egress", "resume"]);

    site.write(
        "decigate.toml",
        "[tls]\ncert = \"cert.pem\"\nkey = \"key.pem\"\n",
    );
    assert_finds(&site, "tls", "cert.pem");
    site.write("decigate.toml", "");

    let cache = site.json(&["models", "list"])["assets"]
        .as_str()
        .unwrap()
        .to_owned();
    site.env.push((
        "DECIGATE_ASSETS".into(),
        site.path("assets").to_str().unwrap().into(),
    ));
    assert_finds(
        &site,
        "assets",
        "is missing; run `decigate models pull minilm`",
    );
    site.ok(&["models", "pull", "minilm", "--from", &cache]);
    let model = fs::read_dir(site.path("assets/models"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    fs::write(model.join("model.onnx"), "cut short").unwrap();
    assert_finds(
        &site,
        "assets",
        "is corrupt; run `decigate models pull minilm`",
    );
    site.ok(&["models", "pull", "minilm", "--from", &cache]);
    assert_quiet(&site);
}

#[test]
fn doctor_warns_before_a_bundle_a_key_or_a_calibration_expires() {
    let site = Site::calibrated();
    site.ok(&["bundle", "sign", "--expires-in", "29d"]);
    assert_finds(&site, "bundle", "decigate bundle sign");

    site.caller("default", "app", &["--expires", "2020-01-01"]);
    let file = format!("bundle/calibration/{QUEUE}.json");
    let fresh = site.read(&file);
    let mut old: Value = serde_json::from_str(&fresh).unwrap();
    old["created"] = "2020-01-01T00:00:00Z".into();
    site.write(&file, old.to_string());
    site.sign();
    assert_finds(&site, "callers", "default/app");
    assert_finds(&site, "calibration", "decigate calibrate");

    site.ok(&["caller", "remove", "default", "app"]);
    site.write(&file, fresh);
    site.ok(&["bundle", "sign", "--expires-in", "31d"]);
    assert_quiet(&site);
}

#[test]
#[ignore = "needs faketime"]
fn doctor_notices_a_clock_that_has_gone_back() {
    let site = Site::init();
    let mut yesterday = Command::new("faketime");
    yesterday
        .args(["-m", "--exclude-monotonic", "-f", "-1d"])
        .arg(tools::binary());
    Output::of(yesterday.args(["doctor", "--dir"]).arg(site.dir())).fails(1, "set the clock");
    assert_quiet(&site);
}

#[test]
#[ignore = "needs Linux namespaces"]
fn doctor_notices_a_disk_that_is_nearly_full() {
    let site = Site::init();
    let disk = Site::empty();
    let on_disk_of = |size| {
        let script = r#"mount -t tmpfs -o "size=$1" disk "$2" && cp -a "$3/." "$2" &&
            exec "$4" doctor --dir "$2""#;
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", script, "sh", size]);
        Output::of(command.args([disk.dir(), site.dir(), tools::binary()]))
    };
    on_disk_of("100m").fails(1, "MiB are free");
    assert_eq!(on_disk_of("1g").success(), "");
}
