//! `backends.toml`: where content could go, and which addresses each locality means.

use std::collections::BTreeMap;
use std::net::IpAddr;

use decigate_specs::{Locality, is_name, jev, named_enum};
use indexmap::IndexMap;
use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Host, Url};

use crate::built_in::{is_built_in, is_reserved};
use crate::toml_file::TomlFile;
use crate::{Acceptance, Accepted, Authorised, Languages, Launch};

named_enum! {
    #[derive(Default)]
    BackendKind {
        #[default]
        Onnx = "onnx",
        Systemone = "systemone",
        Wasm = "wasm",
        /// A chat server that extracts, and can neither decide nor guard.
        Extract = "extract",
    }
}

named_enum! {
    /// How a model file is fed and read.
    ModelProfile {
        Embedding = "embedding",
        Julia = "julia",
        Laya = "laya",
    }
}

named_enum! {
    /// What a model's licence lets it do.
    ModelRole {
        Decide = "decide",
        Guard = "guard",
        Extract = "extract",
    }
}

/// One `[backend.NAME]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Backend {
    #[serde(skip_deserializing)]
    pub name: String,
    #[serde(skip)]
    pub(crate) index: usize,
    pub kind: BackendKind,
    #[serde(default)]
    pub model: String,
    locality: Option<Locality>,
    pub url: Option<Url>,
    /// Who receives what is sent to it, for an accounting of disclosures.
    pub legal_name: Option<String>,
    /// The recipient's postal address.
    pub address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authorised: Option<Authorised>,
    pub secret_env: Option<String>,
    pub secret_file: Option<String>,
    #[serde(default)]
    pub pins: Vec<String>,
    pub ca: Option<String>,
    pub client_cert: Option<String>,
    pub client_key_file: Option<String>,
    #[serde(default)]
    networks: Vec<IpNet>,
    pub adapter: Option<String>,
    pub config: Option<toml::Table>,
    #[serde(default)]
    pub limits: Limits,
    /// For one attempt.
    pub timeout_ms: Option<u64>,
    /// Further attempts after an outage.
    pub retries: Option<u8>,
    /// Replaces the built-in pairs of `backends test`, for a backend that answers only its own
    /// question.
    pub self_test: Option<OppositePair>,
    test_at_start: Option<bool>,
    /// A text in any other language is not sent to it.
    pub languages: Option<Languages>,
    /// Those of its model, if that is built in.
    #[serde(skip)]
    pub(crate) model_languages: Option<Languages>,
    /// Of one call, in any unit that the bundle's backends share.
    pub cost: Option<f64>,
    /// Of a usual call.
    pub latency_ms: Option<u64>,
    pub sidecar: Option<Launch>,
}

/// A statement, a state for which it is true and one for which it is false.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OppositePair {
    pub instructions: String,
    #[serde(rename = "true")]
    pub holds: Value,
    #[serde(rename = "false")]
    pub fails: Value,
}

/// What a backend can take without cutting. Anything larger is not sent to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// In one call; more are sent in several.
    pub questions: usize,
    pub options: usize,
    pub levels: usize,
    pub state_chars: usize,
    /// For servers that cut a question without saying so: the longest option, with its label.
    pub option_chars: Option<usize>,
    /// Likewise, the instructions and all the options together.
    pub question_chars: Option<usize>,
    /// For servers that cut a state without saying so: a reply that used this many tokens was cut.
    pub window_tokens: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            questions: 64,
            options: 255,
            levels: 10,
            state_chars: 100_000,
            option_chars: None,
            question_chars: None,
            window_tokens: None,
        }
    }
}

/// One `[model.NAME]` table: an operator's own model, pinned by digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelEntry {
    pub profile: ModelProfile,
    pub licence: String,
    pub role: ModelRole,
    /// SHA-256 by file name.
    pub files: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Acceptance::is_none")]
    pub accept: Acceptance,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Accepted>,
}

impl Backend {
    pub(crate) fn embedded(model: &str) -> Self {
        Self {
            model: model.into(),
            ..Self::default()
        }
    }

    /// Whether two bundles declare it alike, wherever it stands in their files.
    pub fn is_same_destination(&self, other: &Self) -> bool {
        *self
            == Self {
                index: self.index,
                ..other.clone()
            }
    }

    /// Whether a serving gateway tests it when it starts, and whenever its model changes.
    pub fn tests_at_start(&self) -> bool {
        self.test_at_start.unwrap_or(self.sidecar.is_some())
    }

    /// Invariant 14: such a backend can neither decide nor guard.
    pub fn only_extracts(&self) -> bool {
        self.kind == BackendKind::Extract
    }

    pub fn in_process(&self) -> bool {
        self.url.is_none()
    }

    /// A backend behind a socket that names no locality is refused at load; until then it counts as
    /// the least trusted.
    pub fn locality(&self) -> Locality {
        if self.in_process() {
            Locality::Device
        } else {
            self.locality.unwrap_or(Locality::Hosted)
        }
    }

    /// Whether this backend's label allows the address that is about to be dialled.
    pub fn admits(&self, address: IpAddr) -> bool {
        let encrypted = self.url.as_ref().is_some_and(|url| url.scheme() == "https");
        locality_admits(self.locality(), &self.networks, encrypted, address)
    }

    fn check_as_sidecar(&self, file: &mut TomlFile<'_>) {
        let is_local = self.url.as_ref().is_some_and(|url| {
            url.scheme() == "http" && url.host_str() == Some("127.0.0.1") && url.port().is_none()
        });
        file.forbid(
            !is_local || self.locality() != Locality::Device,
            &["backend", &self.name, "url"],
            "a sidecar is on this machine, and gets a new port at each launch",
            r#"set locality = "device", and a url on http://127.0.0.1 with no port"#,
        );
        file.forbid(
            self.secret_env.is_some() || self.secret_file.is_some(),
            &["backend", &self.name],
            "a sidecar gets a new key at each launch",
            "remove secret_env and secret_file",
        );
    }

    pub(crate) fn check(&self, models: &IndexMap<String, ModelEntry>, file: &mut TomlFile<'_>) {
        if let Some(launch) = &self.sidecar {
            self.check_as_sidecar(file);
            launch.check(&self.name, file);
        }
        for (key, text) in [("legal_name", &self.legal_name), ("address", &self.address)] {
            file.require_printable(&["backend", &self.name, key], text.as_deref());
        }
        let mut forbid = |broken: bool, key: &str, message: &str, fix: &str| {
            file.forbid(broken, &["backend", &self.name, key], message, fix);
        };
        forbid(
            !is_name(&self.name),
            "",
            "this is not a usable backend name",
            "use letters, digits, `.`, `_` and `-`",
        );
        let extracts = ModelEntry::extracts_only(&self.model)
            || models
                .get(&self.model)
                .is_some_and(|m| m.role == ModelRole::Extract);
        forbid(
            extracts && !self.only_extracts(),
            "model",
            "this model's licence limits it to extraction, so it cannot decide or guard",
            r#"use another model, or set kind = "extract""#,
        );
        let onnx = self.kind == BackendKind::Onnx;
        let wasm = self.kind == BackendKind::Wasm;
        let known = is_built_in(&self.model) || models.contains_key(&self.model);
        forbid(
            onnx && !known,
            "model",
            "there is no such embedded model",
            "use one that `decigate models list` shows, or run `decigate models add`",
        );
        let named = jev::is_model_name(&self.model) || onnx || (wasm && self.model.is_empty());
        forbid(
            !named,
            "model",
            "the model's name is missing, or is not a name",
            "set `model` to the name that the server knows",
        );
        forbid(
            wasm && self.adapter.is_none(),
            "kind",
            "a wasm backend needs an adapter",
            r#"add adapter = "adapters/NAME.wasm""#,
        );
        let stray = !wasm && (self.adapter.is_some() || self.config.is_some());
        forbid(
            stray,
            "kind",
            "only a wasm backend has an adapter or a config",
            r#"remove them, or set kind = "wasm""#,
        );
        let Limits {
            questions,
            options,
            levels,
            state_chars,
            option_chars,
            question_chars,
            window_tokens,
        } = self.limits;
        forbid(
            [questions, options, levels, state_chars].contains(&0)
                || [option_chars, question_chars].contains(&Some(0))
                || window_tokens == Some(0),
            "limits",
            "a limit is zero",
            "remove it, or raise it",
        );
        forbid(
            self.timeout_ms == Some(0),
            "timeout_ms",
            "the timeout is zero",
            "remove it, or raise it",
        );
        forbid(
            self.cost
                .is_some_and(|cost| !cost.is_finite() || cost < 0.0),
            "cost",
            "the cost is negative, or is not a number",
            "give the cost of one call",
        );
        let is_state = |state: &Value| state.is_string() || state.is_object() || state.is_array();
        let pair = self.self_test.as_ref();
        forbid(
            pair.is_some_and(|pair| !is_state(&pair.holds) || !is_state(&pair.fails)),
            "self_test",
            "`true` and `false` must be states",
            "give each a text or a table",
        );
        let Some(url) = &self.url else {
            forbid(
                self.kind == BackendKind::Systemone || self.only_extracts(),
                "kind",
                &format!("a {} backend needs a url", self.kind),
                "add `url`",
            );
            let elsewhere = self.kind != BackendKind::Systemone
                && self.locality.is_some_and(|l| l != Locality::Device);
            return forbid(
                elsewhere,
                "locality",
                "a backend with no url runs on the device",
                "remove `locality`",
            );
        };
        forbid(
            onnx,
            "url",
            "an onnx backend runs in process",
            "remove `url`",
        );
        forbid(
            self.locality.is_none(),
            "url",
            "a backend with a url needs a locality",
            "add `locality`: device, clinic, server or hosted",
        );
        let plain =
            url.username().is_empty() && url.password().is_none() && url.fragment().is_none();
        let web = ["http", "https"].contains(&url.scheme());
        forbid(
            !plain || !web,
            "url",
            "this is not a plain http or https URL",
            "put any secret in secret_env or secret_file",
        );
        let hosted = self.locality == Some(Locality::Hosted);
        let encrypted = url.scheme() == "https";
        // Literals never reach the resolver, so they are judged here.
        let literal = match url.host() {
            Some(Host::Ipv4(address)) => Some(address.into()),
            Some(Host::Ipv6(address)) => Some(address.into()),
            _ => None,
        };
        let loopback = literal.map_or(url.host_str() == Some("localhost"), |ip: IpAddr| {
            ip.to_canonical().is_loopback()
        });
        let exposed = web && !encrypted && (hosted || !loopback);
        forbid(
            exposed,
            "url",
            "plain http is only for loopback, and never for a hosted backend",
            "use https",
        );
        forbid(
            !exposed
                && self.locality.is_some()
                && literal.is_some_and(|address| !self.admits(address)),
            "url",
            &format!("this address is not in locality `{}`", self.locality()),
            "device must be loopback; clinic and server must be loopback, private or inside \
             `networks`",
        );
        forbid(
            hosted && self.pins.is_empty(),
            "pins",
            "a hosted backend needs pins",
            "run `decigate backends pin URL`",
        );
        forbid(
            !self.pins.iter().all(|pin| is_pin(pin)),
            "pins",
            "a pin is not sha256/BASE64",
            "run `decigate backends pin URL`",
        );
        let tls = !self.pins.is_empty() || self.ca.is_some() || self.client_cert.is_some();
        forbid(
            tls && !encrypted && !exposed,
            "url",
            "pins and certificates need TLS",
            "use https",
        );
        let both = self.secret_env.is_some() && self.secret_file.is_some();
        forbid(
            both,
            "secret_file",
            "there are two secrets",
            "keep secret_env or secret_file",
        );
        let half = self.client_cert.is_some() != self.client_key_file.is_some();
        forbid(
            half,
            "client_cert",
            "a client certificate needs its key",
            "set both client_cert and client_key_file",
        );
    }
}

/// Which addresses each locality means.
pub(crate) fn locality_admits(
    locality: Locality,
    networks: &[IpNet],
    encrypted: bool,
    address: IpAddr,
) -> bool {
    let address = address.to_canonical();
    let private = match address {
        IpAddr::V4(v4) => v4.is_private(),
        IpAddr::V6(v6) => v6.is_unique_local(),
    };
    match locality {
        Locality::Hosted => encrypted,
        _ if address.is_loopback() => true,
        Locality::Device => false,
        Locality::Clinic | Locality::Server => {
            encrypted && (private || networks.iter().any(|network| network.contains(&address)))
        }
    }
}

pub(crate) fn is_pin(pin: &str) -> bool {
    pin.strip_prefix("sha256/")
        .is_some_and(|digest| digest.len() == 44 && digest.ends_with('='))
}

impl ModelEntry {
    /// Whether its licence asks for an acceptance that is not on record.
    pub fn awaits_acceptance(&self, name: &str) -> bool {
        let known = Acceptance::known_for(&format!("{name} {}", self.licence));
        self.accepted.is_none() && !(self.accept.is_none() && known.is_none())
    }

    /// Invariant 14: models known by name to be licensed for extraction only.
    pub fn extracts_only(name: &str) -> bool {
        name.to_lowercase()
            .replace(['-', '_', ' '], "")
            .contains("medgemma")
    }

    pub(crate) fn check(&self, name: &str, file: &mut TomlFile<'_>) {
        let path = ["model", name];
        file.forbid(
            !is_name(name) || is_reserved(name),
            &path,
            "this name cannot be used",
            "choose another",
        );
        let pinned = |(file, digest): (&String, &String)| is_name(file) && digest.len() == 64;
        let complete = self.files.iter().all(pinned)
            && self.files.contains_key("tokenizer.json")
            && ["model.onnx", "model.safetensors"]
                .iter()
                .any(|weights| self.files.contains_key(*weights));
        file.forbid(
            !complete,
            &path,
            "`files` must pin the weights and tokenizer.json by SHA-256",
            "let `decigate models add` write it",
        );
        let misfiled = self.role != ModelRole::Extract
            && Self::extracts_only(&format!("{name} {}", self.licence));
        file.forbid(
            misfiled,
            &path,
            "this model's licence limits it to extraction",
            r#"set role = "extract""#,
        );
    }
}
