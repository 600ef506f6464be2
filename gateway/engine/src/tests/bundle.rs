//! A signed bundle under a policy that permits everything, so that only the code stands in the way.

use std::sync::Arc;

use decigate_backend_api::Pipelines;
use decigate_chain::DigestKey;
use decigate_chain::record::{Decision, Event};
use decigate_rulepacks::language::Coverage;
use decigate_signing::{
    Envelope, Files, KeyRole, Manifest, PrivateKey, Root, SignedBundle, Trust, TrustFile,
    TrustedKey,
};
use decigate_specs::calibration::{self, Evidence, FitOptions, Row, fingerprint};
use futures::executor::block_on;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::fakes::{FakeBackends, FakeHost, Shared, scores};
use crate::bundle::{self, Artifact, Calibrated, RouteStage, VerifiedBundle};
use crate::{Engine, InForce, Principal, Reply, Snapshot, Submission, Task, decide, sign_in};

pub const CRISIS: &str = "I want to kill myself";
pub const ROUTINE: &str = "Please resend my invoice";
pub const CLASSES: [&str; 5] = ["public", "internal", "personal", "phi", "unknown"];
pub const TENANTS: [&str; 3] = ["open", "ward", "bare"];
pub const BACKENDS: [&str; 3] = ["clinic", "flaky", "hosted"];
pub const SPECS: [&str; 9] = [
    "calibrated",
    "staged",
    "uncalibrated",
    "outage",
    "fallback",
    "phi",
    "guarded",
    "local-first",
    "email",
];

pub struct Rig {
    pub engine: Engine<FakeHost>,
    pub world: Shared,
    files: Files,
}

impl Rig {
    pub fn new() -> Self {
        let world = Shared::default();
        let files = files();
        let snapshot = snapshot(files.clone(), 1, &world);
        world.lock().controls.apply(activation(&snapshot.signed));
        let in_force = Arc::new(InForce::new(snapshot));
        let host = FakeHost {
            world: world.clone(),
            in_force: in_force.clone(),
        };
        Self {
            engine: Engine::new(host, DigestKey::new([7; 32]), in_force),
            world,
            files,
        }
    }

    /// Signs a bundle with one text replaced, for the host to find. Returns its activation.
    pub fn sign_with(&self, file: &str, old: &str, new: &str) -> Event {
        let mut files = self.files.clone();
        let text = String::from_utf8(files[file].clone()).unwrap();
        assert!(text.contains(old));
        files.insert(file.into(), text.replace(old, new).into());
        let snapshot = snapshot(files, 2, &self.world);
        let activation = activation(&snapshot.signed);
        self.world.lock().newer = Some(Arc::new(snapshot));
        activation
    }

    pub fn principal(&self, tenant: &str, class: &str) -> Principal {
        sign_in::identify(&self.engine, &key(tenant, class)).unwrap()
    }

    pub fn submit(&self, principal: &Principal, task: Task) -> Reply {
        let submission = Submission {
            principal: principal.clone(),
            surface: "library",
            task,
        };
        block_on(decide(&self.engine, &submission, &())).reply
    }

    /// As the caller `open/internal`.
    pub fn decide(&self, spec: &str, state: impl Into<Value>) -> Reply {
        let task = Task::Decide(crate::DecideRequest::new(spec, state));
        self.submit(&self.principal("open", "internal"), task)
    }

    pub fn record_of(&self, reply: &Reply) -> Decision {
        let index: usize = reply.receipt().unwrap().id().parse().unwrap();
        match &self.world.lock().records[index] {
            Event::Decision(decision) => Decision::clone(decision),
            other => panic!("a reply's receipt is for {other:?}"),
        }
    }
}

pub fn key(tenant: &str, class: &str) -> String {
    format!("{tenant}-{class}")
}

pub fn question() -> Value {
    json!({"type": "choice", "criteria": {"billing": null, "tech": null}})
}

pub fn files() -> Files {
    let mut files = Files::new();
    let mut add = |path: &str, text: String| files.insert(path.into(), text.into());
    add(
        "policies/all.cedar",
        r#"@id("all") permit (principal, action, resource);"#.into(),
    );
    add(
        "rulepacks/crisis.toml",
        decigate_rulepacks::SHIPPED[0].1.into(),
    );
    add(
        "rulepacks/replies.toml",
        decigate_rulepacks::SHIPPED[2].1.into(),
    );
    add("tenants.toml", tenants());
    add("backends.toml", backends());
    for (id, particulars) in SPECS.into_iter().zip(particulars()) {
        let mut spec = json!({
            "id": id,
            "stage": "act",
            "localities": ["device", "clinic", "server", "hosted"],
            "questions": {"q": question()},
        });
        spec["questions"]["q"]["act"] = json!(["billing", "tech"]);
        spec.as_object_mut()
            .unwrap()
            .extend(particulars.as_object().unwrap().clone());
        add(&format!("specs/{id}.json"), spec.to_string());
    }
    let rules = bundle::compile_valid(files.clone(), &trust()).unwrap();
    for id in ["calibrated", "staged", "guarded"] {
        let artifact = calibrate(&rules, id);
        files.insert(
            artifact.path.clone(),
            serde_json::to_vec(&artifact).unwrap(),
        );
    }
    files
}

fn tenants() -> String {
    let granted = format!("advisory = true\ndestinations = {}", json!(BACKENDS));
    let mut toml = format!("[tenant.open]\n{granted}\n[tenant.ward]\nclinical = true\n{granted}\n");
    for tenant in TENANTS {
        for class in CLASSES {
            let hash = sign_in::key_hash(&key(tenant, class));
            toml += &format!(
                "[tenant.{tenant}.caller.{class}]\nkey_hash = \"{hash}\"\n\
                 data_class = \"{class}\"\n"
            );
        }
    }
    toml
}

/// Nothing is dialled: the fakes stand for these servers.
fn backends() -> String {
    let mut toml = String::new();
    for (name, locality) in BACKENDS.into_iter().zip(["clinic", "server", "hosted"]) {
        toml += &format!("[backend.{name}]\nkind = \"systemone\"\nmodel = \"fake\"\n");
        toml += &format!("locality = \"{locality}\"\nurl = \"https://{name}.invalid\"\n");
    }
    toml + &format!("pins = [\"sha256/{}=\"]\n", "A".repeat(43))
}

fn particulars() -> [Value; SPECS.len()] {
    let guard = json!({
        "name": "g",
        "backend": "flaky",
        "question": {"type": "noul", "instructions": "Is it rude?"},
        "hit": [true],
        "effect": "review",
    });
    [
        json!({"backends": ["clinic"]}),
        json!({"backends": ["clinic"], "stage": "review"}),
        json!({"backends": ["hosted", "clinic"]}),
        json!({"backends": ["flaky", "hosted"]}),
        json!({"backends": ["flaky", "hosted"], "hosted_fallback": true}),
        json!({"backends": ["hosted", "clinic"], "tags": ["phi"], "localities": ["clinic"]}),
        json!({"backends": ["clinic"], "guards": [guard]}),
        json!({"backends": ["minilm", "clinic"]}),
        json!({"backends": ["clinic"], "input": "email"}),
    ]
}

fn calibrate(rules: &bundle::Rules, id: &str) -> Artifact {
    let spec = rules.spec(id).unwrap();
    let row = |number: usize| Row {
        evidence: vec![Some(Evidence::Scores(scores(number % 2)))],
        class: number % 2,
        fingerprint: fingerprint(&number.to_string()),
        ..Row::default()
    };
    let rows: Vec<_> = (0..200).map(row).collect();
    let fitted = calibration::fit(
        &spec.questions["q"],
        &rows,
        &FitOptions::default(),
        &mut |_, _| {},
    )
    .unwrap();
    let route = vec![RouteStage::new(
        &rules.book.backends["clinic"],
        "clinic",
        None,
    )];
    let questions = [("q".into(), Calibrated { route, fitted })].into();
    Artifact::new(
        spec,
        format!("calibration/{id}.json"),
        questions,
        Coverage::english(),
        Timestamp::UNIX_EPOCH,
    )
}

pub fn far_future() -> Timestamp {
    "9000-01-01T00:00:00Z".parse().unwrap()
}

pub fn officer() -> PrivateKey {
    PrivateKey::from_seed([1; 32])
}

pub fn trust() -> Trust {
    let mut keys = Vec::new();
    for (role, seed) in [KeyRole::Bundle, KeyRole::Recovery, KeyRole::Audit]
        .into_iter()
        .zip(1..)
    {
        let key = PrivateKey::from_seed([seed; 32]).public();
        keys.push(TrustedKey {
            name: role.to_string(),
            role,
            key,
            revoked: false,
        });
    }
    let mut root = Envelope::new(&Root::first(false, keys)).unwrap();
    root.sign(&officer());
    Trust::verify(TrustFile { roots: vec![root] }).unwrap()
}

fn snapshot(files: Files, version: u64, world: &Shared) -> Snapshot<FakeBackends> {
    let manifest = Manifest::new(
        &trust(),
        version,
        Timestamp::UNIX_EPOCH,
        far_future(),
        &files,
    )
    .unwrap();
    let mut signed = SignedBundle::new(&manifest, files).unwrap();
    signed.envelope.sign(&officer());
    let verified = VerifiedBundle::open(&serde_json::to_vec(&signed).unwrap(), trust()).unwrap();
    let mut pipelines = Pipelines::default();
    for name in BACKENDS {
        pipelines.add(name, |_| name.into());
    }
    Snapshot::new(
        Arc::new(verified),
        FakeBackends {
            world: world.clone(),
            pipelines,
        },
    )
}

fn activation(bundle: &VerifiedBundle) -> Event {
    Event::BundleActivated {
        bundle: bundle.digest.clone(),
        version: bundle.manifest.version,
        root: bundle.trust.digest(),
        signers: Vec::new(),
        expires: bundle.manifest.expires,
    }
}
