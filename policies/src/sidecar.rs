//! `[backend.NAME.sidecar]`: a model server that the gateway starts itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::toml_file::TomlFile;

/// Stands for the port of each launch, in `command` and in the values of `env`.
pub const PORT_MARK: &str = "{port}";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Launch {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// The variable from which the server reads the key that it must ask for.
    pub key_env: String,
    pub env: BTreeMap<String, String>,
    /// SHA-256 by path, checked before each launch.
    pub files: BTreeMap<String, String>,
    /// The path that answers 200 once the server is ready.
    pub health: String,
    pub start_seconds: u32,
    /// Start it on first use, and stop it after this long without any.
    pub idle_seconds: Option<u32>,
}

impl Default for Launch {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            key_env: String::new(),
            env: BTreeMap::new(),
            files: BTreeMap::new(),
            health: "/health".into(),
            start_seconds: 120,
            idle_seconds: None,
        }
    }
}

impl Launch {
    pub(crate) fn check(&self, backend: &str, file: &mut TomlFile<'_>) {
        let mut forbid = |broken: bool, key: &str, message: &str, fix: &str| {
            file.forbid(broken, &["backend", backend, "sidecar", key], message, fix);
        };
        let mut words = self.command.iter().chain(self.env.values());
        forbid(
            self.command.is_empty() || !words.any(|word| word.contains(PORT_MARK)),
            "command",
            "a sidecar needs a command that tells the server its port",
            r#"write command = ["PROGRAM", "--port", "{port}"], or put {port} in `env`"#,
        );
        forbid(
            !is_variable(&self.key_env),
            "key_env",
            "a sidecar needs the name of the variable that holds its key",
            r#"add key_env, such as "LLAMA_API_KEY" or "LAYA_API_KEY""#,
        );
        forbid(
            !self.env.keys().all(|name| is_variable(name)) || self.env.contains_key(&self.key_env),
            "env",
            "a variable here has no usable name, or is the key's",
            "use letters, digits and `_`, and leave the key to the gateway",
        );
        let is_digest = |digest: &String| {
            digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        forbid(
            !self.files.values().all(is_digest),
            "files",
            "a digest is not 64 hexadecimal digits",
            "give each file the digest that `sha256sum` prints",
        );
        forbid(
            !self.health.starts_with('/'),
            "health",
            "this is not a path",
            r#"write it as "/health""#,
        );
        forbid(
            self.start_seconds == 0 || self.idle_seconds == Some(0),
            "",
            "start_seconds or idle_seconds is zero",
            "remove it, or raise it",
        );
    }
}

fn is_variable(name: &str) -> bool {
    let is_usable = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    !name.is_empty() && name.bytes().all(is_usable)
}
