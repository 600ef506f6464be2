//! A deployment in a temporary folder, driven through the command line.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Output, Server, tools};

/// The spec of [`Site::calibrated`]: one choice, `queue`, that acts on billing and tech and
/// escalates fraud.
pub const QUEUE: &str = "support.queue.v1";
/// The demo's option for a message that no team should take.
const NO_TEAM: &str = "other";

pub struct Site {
    folder: TempDir,
    /// Given to every command and server.
    pub env: Vec<(String, String)>,
}

impl Site {
    /// After `init`: the tenant `default`, the starter bundle, and no caller.
    pub fn init() -> Self {
        let site = Self::empty();
        site.ok(&["init"]);
        site
    }

    /// A folder with nothing in it.
    pub fn empty() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            env: Vec::new(),
        }
    }

    /// After `init`, with [`QUEUE`] and its calibration in the working bundle. Sign it before use.
    pub fn calibrated() -> Self {
        static CALIBRATION: std::sync::OnceLock<String> = std::sync::OnceLock::new();
        let site = Self::init();
        let file = format!("bundle/calibration/{QUEUE}.json");
        site.spec(&Self::queue_spec());
        let calibration = CALIBRATION.get_or_init(|| {
            site.write("labels.jsonl", Self::labels());
            site.ok(&["calibrate", "fit", QUEUE, "labels.jsonl"]);
            site.read(&file)
        });
        site.write(&file, calibration);
        site
    }

    /// The demo's spec, with only its three teams as options.
    pub fn queue_spec() -> Value {
        let file = include_str!("../../gateway/demo/support.queue.v1.json");
        let mut spec: Value = serde_json::from_str(file).unwrap();
        let options = spec["questions"]["queue"]["criteria"].as_object_mut();
        options.unwrap().retain(|option, _| option != NO_TEAM);
        spec
    }

    /// The demo's model-written rows for those teams, without their `synthetic` mark, so that in a
    /// test they count.
    pub fn labels() -> String {
        let mut labels = String::new();
        for line in include_str!("../../gateway/demo/support.queue.v1.jsonl").lines() {
            let row: Value = serde_json::from_str(line).unwrap();
            if row["label"] != NO_TEAM {
                let unmarked = json!({"state": row["state"], "label": row["label"]});
                labels += &format!("{unmarked}\n");
            }
        }
        labels
    }

    /// The same files in another folder, as on a second machine. Nothing may be writing to them.
    pub fn copy(&self) -> Self {
        let copy = Self {
            env: self.env.clone(),
            ..Self::empty()
        };
        tools::succeed(
            Command::new("cp")
                .arg("-Rp")
                .arg(self.path("."))
                .arg(copy.dir()),
        );
        copy
    }

    pub fn dir(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir().join(relative)
    }

    pub fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.path(relative)).unwrap()
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        std::fs::write(self.path(relative), content).unwrap();
    }

    pub fn append(&self, relative: &str, text: &str) {
        self.write(
            relative,
            format!(
                "{}\n{text}\n",
                std::fs::read_to_string(self.path(relative)).unwrap_or_default()
            ),
        );
    }

    /// Replaces text that must be there.
    pub fn replace(&self, relative: &str, old: &str, new: &str) {
        let text = self.read(relative);
        assert!(text.contains(old), "{relative} does not hold {old}");
        self.write(relative, text.replace(old, new));
    }

    /// Puts a spec in the working bundle.
    pub fn spec(&self, spec: &Value) {
        self.write(
            &format!("bundle/specs/{}.json", spec["id"].as_str().unwrap()),
            serde_json::to_string_pretty(spec).unwrap(),
        );
    }

    /// Grants backends to the tenant `default`, once.
    pub fn grant(&self, backends: &[&str]) {
        self.replace(
            "bundle/tenants.toml",
            "destinations = []",
            &format!("destinations = {}", json!(backends)),
        );
    }

    /// Adds a caller, and returns its key. `flags` are those of `caller add`.
    pub fn caller(&self, tenant: &str, name: &str, flags: &[&str]) -> String {
        self.ok(&[&["caller", "add", tenant, name], flags].concat())
            .trim()
            .into()
    }

    /// Returns the new version.
    pub fn sign(&self) -> u64 {
        self.json(&["bundle", "sign"])["version"].as_u64().unwrap()
    }

    /// The binary, run in this deployment's folder.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(tools::binary());
        command
            .args(args)
            .current_dir(self.dir())
            .stdin(Stdio::null());
        command
            .env_remove("DECIGATE_KEY")
            .env_remove("DECIGATE_AUDIT_URL")
            .env("DECIGATE_DIR", self.dir())
            .envs(self.env.clone());
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        Output::of(&mut self.command(args))
    }

    /// Runs a command that must succeed, and returns its stdout.
    pub fn ok(&self, args: &[&str]) -> String {
        self.run(args).success()
    }

    /// Runs a command with `--json`, which must succeed.
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[args, &["--json"]].concat())).unwrap()
    }

    pub fn serve(&self) -> Server {
        Server::start(self.command(&["serve", "--listen", "127.0.0.1:0"]))
    }

    /// A tenant's records, from an export that verifies.
    pub fn records(&self, tenant: &str) -> Vec<Value> {
        let file = format!("export-{}.jsonl", fastrand::u64(..));
        self.ok(&["audit", "export", "--tenant", tenant, "--out", &file]);
        self.ok(&["audit", "verify", &file, "--key", "keys/audit.pub"]);
        self.read(&file)
            .lines()
            .filter(|line| line.starts_with("{\"seq\""))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// As [`Self::records`], of one kind.
    pub fn records_of(&self, tenant: &str, kind: &str) -> Vec<Value> {
        self.records(tenant)
            .into_iter()
            .filter(|record| record["kind"] == kind)
            .collect()
    }
}
