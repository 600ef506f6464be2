//! The offline archive, the rest of a release, and the service files.

use std::process::Command;

use decigate_conformance::{Output, Site, tools};
use serde_json::Value;

/// Runs as a newcomer on a machine with no network: only loopback, an empty home, no other program
/// on the PATH, and the archive where it cannot be written to.
const OFFLINE: &str = r#"
    ip link set lo up
    test "$(ip -oneline address | grep -vc ' lo ')" = 0
    mount --bind -o ro unpacked unpacked
    mkdir home bin
    ln -s "$PWD/unpacked/bin/decigate" bin/
    decigate() { env -i HOME="$PWD/home" PATH="$PWD/bin" decigate "$@"; }
    decigate demo --once --json >demo.jsonl
    decigate init
    decigate decide example.queue.v1 'I was charged twice' --json >reply.json
    decigate audit export --all --out export.jsonl
    decigate audit verify export.jsonl --receipt reply.json \
        --key home/.local/share/decigate/default/keys/audit.pub
    decigate doctor
    test ! -e home/.cache

    # The control: without the archive's assets, it has no model and nowhere to get one.
    mount -t tmpfs none unpacked/assets
    if decigate demo --once 2>control.txt; then exit 1; fi
"#;

#[test]
#[ignore = "needs Linux namespaces and iproute2"]
fn the_archive_makes_audited_decisions_with_no_network_python_or_configuration() {
    let work = Site::empty();
    let mut package = Command::new(tools::repository().join("ops/package.sh"));
    package
        .arg("--binary")
        .arg(tools::binary())
        .args(["--out", "out"])
        .current_dir(work.dir());
    let archive = tools::succeed(&mut package);
    let unpack = r#"(cd out && sha256sum -c ./*.sha256) && mkdir unpacked && cd unpacked &&
        tar -xzf "$1" --strip-components=1 && sha256sum -c SHA256SUMS &&
        bash -n completions/decigate.bash &&
        test "$(find . -type f ! -name SHA256SUMS | wc -l)" = "$(wc -l <SHA256SUMS)""#;
    tools::succeed(
        Command::new("sh")
            .args(["-c", unpack, "sh", archive.trim()])
            .current_dir(work.dir()),
    );

    let isolated = ["--map-root-user", "--net", "--mount", "sh", "-ec", OFFLINE];
    tools::succeed(
        Command::new("unshare")
            .args(isolated)
            .current_dir(work.dir()),
    );
    let json = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    assert_eq!(
        json(work.read("demo.jsonl").lines().next().unwrap())["reply"]["outcome"],
        "act"
    );
    assert_eq!(
        json(&work.read("reply.json"))["results"]["queue"]["answer"]["choice"],
        "billing"
    );
    assert!(work.read("control.txt").contains("pip could not fetch"));

    let [sbom, crates] =
        ["unpacked/sbom.cdx.json", "unpacked/licences/crates.txt"].map(|file| work.read(file));
    let parts = json(&sbom)["components"].as_array().unwrap().clone();
    let has = |name: &str| parts.iter().any(|part| part["name"] == name);
    assert_eq!(
        [
            "cedar-policy",
            "onnxruntime",
            "minilm",
            "decigate-conformance"
        ]
        .map(has),
        [true, true, true, false]
    );
    for part in parts.iter().filter(|part| {
        part["purl"]
            .as_str()
            .is_some_and(|purl| purl.starts_with("pkg:cargo"))
    }) {
        let name = part["name"].as_str().unwrap();
        assert!(
            name.starts_with("decigate") || crates.contains(&format!("\n{name} ")),
            "{name} has no notice"
        );
    }
    assert!(!sbom.contains("://") && !sbom.contains(tools::repository().to_str().unwrap()));
    assert!(
        work.read("unpacked/licences/onnxruntime.txt")
            .contains("Microsoft")
    );
    assert!(
        work.read("unpacked/licences/models.txt")
            .contains("minilm: Apache-2.0")
    );
}

#[cfg(target_os = "linux")]
#[test]
fn the_archives_build_runs_in_the_repository_wherever_the_script_is_started() {
    let work = Site::empty();
    // In place of a long build, this says where and how it was run, and ends the script.
    let script = r#"cargo() { pwd -P; echo "$@"; return 7; }; export -f cargo; "$0""#;
    let mut package = Command::new("bash");
    package
        .args(["-c", script])
        .arg(tools::repository().join("ops/package.sh"))
        .env("CARGO_TARGET_DIR", "built")
        .current_dir(work.dir());
    let output = Output::of(&mut package);
    assert_eq!(output.code, 7, "{}", output.stderr);
    let (folder, arguments) = output.stdout.split_once('\n').unwrap();
    let root = tools::repository().canonicalize().unwrap();
    assert_eq!(Some(folder), root.to_str());
    let target = work.dir().canonicalize().unwrap().join("built");
    assert!(arguments.contains(target.to_str().unwrap()), "{arguments}");
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_unit_and_rates_it_as_confined() {
    let work = Site::empty();
    let binary = tools::binary().to_str().unwrap();
    let unit = include_str!("../../../ops/systemd/decigate.service")
        .replace("/opt/decigate/bin/decigate", binary);
    let analyse = |unit: &str, args: &[&str]| {
        work.write("decigate.service", unit);
        Output::of(
            Command::new("systemd-analyze")
                .args(args)
                .arg(work.path("decigate.service")),
        )
    };
    // An unknown setting is only a warning, and is then ignored.
    let complains = |unit: &str| {
        let verified = analyse(unit, &["verify"]);
        verified.code != 0 || verified.stderr.contains("decigate.service")
    };
    assert_eq!(
        [
            complains(&unit),
            complains(&unit.replace("ProtectHome", "ProtectHouse"))
        ],
        [false, true]
    );
    let confined =
        |unit: &str| analyse(unit, &["security", "--offline=true", "--threshold=15"]).code == 0;
    assert_eq!(
        [
            confined(&unit),
            confined(&unit.replace("SystemCallFilter", "#"))
        ],
        [true, false]
    );
}

#[test]
#[ignore = "needs Node and OpenSSL"]
fn a_release_holds_a_wheel_that_runs_the_demo_under_a_manifest_that_verifies() {
    let work = Site::empty();
    tools::web_package();
    let scripts = tools::repository().join("ops/release");
    let keys = "for name in own other; do openssl genpkey -algorithm ed25519 -out $name.key && \
        openssl pkey -in $name.key -pubout -out $name.pub; done";
    tools::succeed(
        Command::new("sh")
            .args(["-c", keys])
            .current_dir(work.dir()),
    );
    let mut release = Command::new(scripts.join("release.py"));
    release
        .args(["--key", "own.key", "--out", "out", "--binary"])
        .arg(tools::binary());
    let made = Output::of(release.current_dir(work.dir()));
    assert!(made.stderr.contains("act: billing"), "{}", made.stderr);
    made.success();

    let verify = |key| {
        let mut verify = Command::new(scripts.join("manifest.py"));
        Output::of(verify.args(["out", "--key", key]).current_dir(work.dir()))
    };
    let verified = verify("own.pub").success();
    for part in [".tar.gz", ".whl", "decigate-web-", "decigate-client-"] {
        assert!(verified.contains(part), "{verified}");
    }
    verify("other.pub").fails(1, "not signed by that key");
    let files = verified.split([' ', ',', '\n']);
    let wheel = files
        .into_iter()
        .find(|file| file.ends_with(".whl"))
        .unwrap();
    work.write(&format!("out/{wheel}"), "other bytes");
    verify("own.pub").fails(1, "was changed");
}
