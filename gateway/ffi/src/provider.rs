//! The object that an app holds.

use std::path::Path;

use decigate_device::{Device, Setup};
use futures::executor::block_on;

use crate::error::{Cause, DecideError};
use crate::reply::Reply;
use crate::runtime::{self, NativeRuntime};
use crate::sqlite::App;

const BUNDLE: &str = "bundle.json";

#[derive(uniffi::Record)]
pub struct Options {
    /// The folder that `decigate device files` wrote.
    pub files: String,
    /// The text of the deployment's trust.json. Keep it in the app: it says whose rules count.
    pub trust: String,
    /// The caller in the bundle whose rights this device has.
    pub caller: String,
    /// The SQLite file for records and the device's key. Leave it out of backups.
    pub database: String,
    /// The path of ONNX Runtime's shared library.
    pub runtime: String,
}

/// Decides on this device. Threads may share it.
#[derive(uniffi::Object)]
pub struct DecisionProvider {
    device: Device<App, NativeRuntime>,
    warnings: Vec<String>,
}

#[derive(uniffi::Record)]
pub struct Identity {
    /// The public key, for `decigate device enrol`.
    pub key: String,
    /// The name of this device's chain, with which its records' ids start.
    pub chain: String,
}

/// A body to POST to `url`, with no key, and without following redirects.
#[derive(uniffi::Record)]
pub struct Upload {
    pub url: String,
    pub body: String,
    pub records: u32,
}

#[uniffi::export]
impl DecisionProvider {
    /// Throws only if there are no rules to trust. Anything else that fails is in `warnings`.
    #[uniffi::constructor]
    pub fn new(options: Options) -> Result<Self, DecideError> {
        let folder = Path::new(&options.files);
        let bundle = std::fs::read(folder.join(BUNDLE)).map_err(|cause| {
            DecideError::Rules(Cause::Unread {
                file: BUNDLE,
                cause,
            })
        })?;
        let mut random = [0; 32];
        getrandom::fill(&mut random)
            .map_err(|cause| DecideError::Storage(Cause::NoRandomness(cause)))?;
        let mut warnings = Vec::new();
        let model = match runtime::load(folder, &options.runtime) {
            Ok((files, runtime)) => Some(files.on(runtime)),
            Err(error) => {
                warnings.push(format!("the model did not load: {error}"));
                None
            }
        };
        let setup = Setup {
            trust: options.trust.as_bytes(),
            bundle: &bundle,
            caller: &options.caller,
            random,
        };
        let device = block_on(Device::open(App::new(&options.database), model, setup))?;
        if let Err(error) = block_on(device.identity()) {
            warnings.push(format!("nothing can be recorded: {error}"));
        }
        Ok(Self { device, warnings })
    }

    /// What failed as it opened. It then still escalates, and does not act.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }

    /// Asks a signed spec about a text, and returns once the record is stored.
    pub fn decide(&self, spec: String, text: String) -> Reply {
        self.decide_json(serde_json::json!({"spec": spec, "state": text}).to_string())
    }

    /// As `decide`, for any body of `/v1/decide`.
    pub fn decide_json(&self, request: String) -> Reply {
        let reply = block_on(self.device.decide(request.as_bytes()));
        Reply {
            outcome: reply.outcome.into(),
            json: serde_json::json!(reply).to_string(),
        }
    }

    pub fn identity(&self) -> Result<Identity, DecideError> {
        let identity = block_on(self.device.identity())?;
        Ok(Identity {
            key: identity.key.into(),
            chain: identity.chain,
        })
    }

    /// This device's records as JSON, oldest first.
    pub fn records(&self, after: u64, limit: u32) -> Result<Vec<String>, DecideError> {
        let rows = block_on(self.device.records(after, limit))?;
        Ok(rows.into_iter().map(|row| row.line).collect())
    }

    /// Send each until there is none: the records that the gateway lacks, or else an upload of none
    /// that asks for the controls. It needs the bundle's sync grant.
    pub fn next_upload(&self) -> Result<Option<Upload>, DecideError> {
        let next = block_on(self.device.next_upload())?;
        Ok(next.map(|next| Upload {
            url: next.url,
            body: next.body,
            records: next.records,
        }))
    }

    /// Takes the body of the gateway's reply to an upload, whatever its status.
    pub fn acknowledge(&self, reply: String) -> Result<(), DecideError> {
        Ok(block_on(self.device.acknowledge(reply.as_bytes()))?)
    }
}
