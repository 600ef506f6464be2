//! The files that Decigate will load, each pinned by SHA-256.

use decigate_policies::{Duty, ModelEntry, ModelProfile, ModelRole};
use decigate_specs::nearest;
use indexmap::IndexMap;

use crate::Error;

/// From 1.29 the Linux library holds a telemetry uploader.
pub const RUNTIME_VERSION: &str = "1.28.0";

const MINILM: &str = "Xenova/all-MiniLM-L6-v2/resolve/751bff37182d3f1213fa05d7196b954e230abad9";
const MINILM_FILES: &[[&str; 3]] = &[
    [
        "model.onnx",
        "onnx/model_quantized.onnx",
        "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    ],
    [
        "tokenizer.json",
        "tokenizer.json",
        "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    ],
];

const JULIA: &str = "SupersonicLabs/Julia-1-ONNX/resolve/82a2fadf8fccfccdc5fd4e1009ba8f1a265eb7a8";
const JULIA_FILES: &[[&str; 3]] = &[
    [
        "model.onnx",
        "model.onnx",
        "97141d0cfb1da6204e9f8f24d581af72eaeb82cda21149d83eaa6df7160fbcd9",
    ],
    [
        "model.onnx.data",
        "model.onnx.data",
        "fd915be810d7ebfb80fb05a48dd33c9484d17ae1b6bcb9e1f544cbaaa913ded1",
    ],
    [
        "tokenizer.json",
        "tokenizer.json",
        "609d8f4c067cd3950f88594c5a802616cea245823836ef5848ee4fc40aab5b6f",
    ],
    [
        "tokenizer_config.json",
        "tokenizer_config.json",
        "6b069e57db0ce0794c22547725275f22618809c4ef4249307337e651a0dfef8c",
    ],
    [
        "parity-cases.json",
        "parity-cases.json",
        "534670f25823f3f9abf9e812500918fabc606682dfd4e2456d827889d9bdca20",
    ],
];

const WHEELS: &[Wheel] = &[
    Wheel {
        machine: ("linux", "x86_64"),
        platform: "manylinux_2_27_x86_64.manylinux_2_28_x86_64",
        sha256: "0a83bdb70d143cede762b677789bf2a7acca54b3fb82565601d5c30695aa933c",
        library: "libonnxruntime.so.1.28.0",
        library_sha256: "aa4079d18f4ea7a5f3a94d80cd4bbe0f2740436626622d64d793803a20381083",
    },
    Wheel {
        machine: ("linux", "aarch64"),
        platform: "manylinux_2_27_aarch64.manylinux_2_28_aarch64",
        sha256: "4e81a23df16e7acb9d51b06d30cc098e49315ef9180f97bc2221d167b4b04d9c",
        library: "libonnxruntime.so.1.28.0",
        library_sha256: "23a37c2994bc273e1d59a4f49af6cba5bf1cfbc29f04907ec27df375aba50a7d",
    },
    Wheel {
        machine: ("macos", "aarch64"),
        platform: "macosx_14_0_arm64",
        sha256: "26ff0fdd06efb6c155bae95387a09db1a2be89c7a03e4d0bffd5a171cc2826da",
        library: "libonnxruntime.1.28.0.dylib",
        library_sha256: "cadd9517e089d197e5d381bc31813875eb8addce8712bac501645fea8008800c",
    },
    Wheel {
        machine: ("windows", "x86_64"),
        platform: "win_amd64",
        sha256: "c35064f9b3c43c81c5d5d282091401d0f1ff22796d93ccade4ea2ece5e137ab8",
        library: "onnxruntime.dll",
        library_sha256: "3d6bd02dc137b9a1dfdac045a52b147ffb920bb06ab812b08fc8e14279859855",
    },
];

/// A model and its files.
#[derive(Clone, Debug)]
pub struct Listing {
    pub name: String,
    pub profile: ModelProfile,
    pub licence: String,
    pub role: ModelRole,
    pub(crate) files: Vec<PinnedFile>,
    /// Not ready until `models verify` has passed on this machine.
    pub must_prove_itself: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct PinnedFile {
    pub name: String,
    pub sha256: String,
    /// Its path on the model hub.
    pub published: Option<String>,
}

/// Microsoft's build of the runtime for one kind of machine.
pub(crate) struct Wheel {
    machine: (&'static str, &'static str),
    pub platform: &'static str,
    pub sha256: &'static str,
    pub library: &'static str,
    pub library_sha256: &'static str,
}

impl Listing {
    /// A built-in model, or one of a bundle's `own`.
    pub fn find(name: &str, own: &IndexMap<String, ModelEntry>) -> Result<Self, Error> {
        let (profile, source, files) = match (name, own.get(name)) {
            ("minilm", _) => (ModelProfile::Embedding, MINILM, MINILM_FILES),
            ("julia-1", _) => (ModelProfile::Julia, JULIA, JULIA_FILES),
            (_, Some(entry)) => return Ok(Self::own(name, entry)),
            _ => {
                return Err(Error(format!(
                    "there is no model `{name}`; {}",
                    nearest(name, Self::names(own))
                )));
            }
        };
        let pinned = |[name, path, sha256]: &[&str; 3]| PinnedFile {
            name: (*name).into(),
            sha256: (*sha256).into(),
            published: Some(format!("{source}/{path}")),
        };
        let files = files.iter().map(pinned).collect();
        let must_prove_itself = profile == ModelProfile::Julia;
        Ok(Self {
            name: name.into(),
            profile,
            licence: "Apache-2.0".into(),
            role: ModelRole::Decide,
            files,
            must_prove_itself,
        })
    }

    pub fn own(name: &str, entry: &ModelEntry) -> Self {
        let pinned = |(name, sha256): (&String, &String)| PinnedFile {
            name: name.clone(),
            sha256: sha256.clone(),
            published: None,
        };
        let files = entry.files.iter().map(pinned).collect();
        let licence = entry.licence.clone();
        Self {
            name: name.into(),
            profile: entry.profile,
            licence,
            role: entry.role,
            files,
            must_prove_itself: false,
        }
    }

    pub fn names(own: &IndexMap<String, ModelEntry>) -> impl Iterator<Item = &str> {
        Duty::DefaultPlan
            .models()
            .rev()
            .chain(own.keys().map(String::as_str))
    }

    /// One digest for the profile and all the files.
    pub fn digest(&self) -> String {
        let files: String = self
            .files
            .iter()
            .map(|file| format!(" {}={}", file.name, file.sha256))
            .collect();
        blake3::hash(format!("{}{files}", self.profile).as_bytes()).to_string()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.files.iter().any(|file| file.name == name)
    }

    pub(crate) fn pull_command(&self) -> String {
        let published = self.files.iter().all(|file| file.published.is_some());
        format!(
            "decigate models pull {}{}",
            self.name,
            if published { "" } else { " --from FOLDER" }
        )
    }
}

impl Wheel {
    pub fn for_this_machine() -> Result<&'static Self, Error> {
        let machine @ (system, processor) = (std::env::consts::OS, std::env::consts::ARCH);
        let unsupported = || {
            Error(format!(
                "ONNX Runtime {RUNTIME_VERSION} has no build for {system} on {processor}; use a remote backend"
            ))
        };
        WHEELS
            .iter()
            .find(|wheel| wheel.machine == machine)
            .ok_or_else(unsupported)
    }

    pub fn file_name(&self) -> String {
        format!(
            "onnxruntime-{RUNTIME_VERSION}-cp312-cp312-{}.whl",
            self.platform
        )
    }
}
