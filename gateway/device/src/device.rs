//! A device: a tenant's signed rules, a model and a chain, under the one engine.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use decigate_backend_api::Backends;
use decigate_chain::DigestKey;
use decigate_engine::bundle::VerifiedBundle;
use decigate_engine::{
    Dialect, Engine, InForce, Principal, Reply, Snapshot, Submission, Task, sign_in,
};
use decigate_policies::Caller;
use decigate_rulepacks::clauses;
use decigate_signing::{PublicKey, Trust};
use decigate_specs::nearest;
use serde::Serialize;

use crate::backends::OnDevice;
use crate::chain::DeviceChain;
use crate::error::Error;
use crate::host::DeviceHost;
use crate::model::{Model, Runtime};
use crate::platform::{Platform, Row};

pub struct Setup<'a> {
    /// The deployment's trust.json, which the app pins.
    pub trust: &'a [u8],
    /// One tenant's signed excerpt of the bundle.
    pub bundle: &'a [u8],
    /// The caller of that tenant whose rights the device has.
    pub caller: &'a str,
    /// From the system's secure source. A new store keeps it as its secret.
    pub random: [u8; 32],
}

pub struct Device<P: Platform, R: Runtime> {
    engine: Engine<DeviceHost<P, R>>,
    principal: Principal,
    pub(crate) caller: Arc<Caller>,
    /// The gateway has replied since the last upload was asked for.
    pub(crate) has_just_heard: AtomicBool,
}

/// What `decigate device enrol` needs, and the name of the device's records.
#[derive(Serialize)]
pub struct Identity {
    pub key: PublicKey,
    pub chain: String,
}

impl<P: Platform, R: Runtime> Device<P, R> {
    /// Only rules that cannot be trusted stop it. With no model, or with storage that fails, it
    /// acts on nothing and still delivers escalations.
    pub async fn open(
        platform: P,
        model: Option<Model<R>>,
        setup: Setup<'_>,
    ) -> Result<Self, Error> {
        let trust = Trust::parse(setup.trust).map_err(Error::Trust)?;
        let mut bundle = VerifiedBundle::open_excerpt(setup.bundle, trust)?;
        let caller = named_caller(&bundle, setup.caller.trim())?;
        let platform = Arc::new(platform);
        let backends = OnDevice::new(platform.clone(), &bundle.rules.book, model);
        bundle.use_calibrations_for(backends.pipelines());
        let bundle = Arc::new(bundle);

        // A browser gives this generator no seed of its own.
        let seed = blake3::derive_key("decigate device draws v1", &setup.random);
        let seed = seed.first_chunk().copied().unwrap_or_default();
        fastrand::seed(u64::from_le_bytes(seed));
        // These build their tables on first use, which no message should wait for.
        bundle.rules.screen_model();
        clauses::split("Please warm up, y gracias por todo.");

        let tenant = caller.tenant.name.clone();
        let chain = DeviceChain::new(platform, bundle.clone(), tenant, setup.random);
        let secret = match chain.current().await {
            Ok(chain) => chain.secret,
            Err(rollback @ Error::Bundle(_)) => return Err(rollback),
            Err(_) => setup.random,
        };
        let digests = DigestKey::new(blake3::derive_key("decigate device digests v1", &secret));
        let in_force = Arc::new(InForce::new(Snapshot::new(bundle, backends)));
        Ok(Self {
            engine: Engine::new(DeviceHost::new(chain), digests, in_force),
            principal: sign_in::on_device(&caller),
            caller,
            has_just_heard: AtomicBool::new(false),
        })
    }

    /// Takes the body of `/v1/decide`, and gives its reply. Do not drop this future part way.
    pub async fn decide(&self, body: &[u8]) -> Reply {
        let submission = Submission {
            principal: self.principal.clone(),
            surface: P::SURFACE,
            task: Task::from_bytes(Dialect::Decide, body),
        };
        let decided = decigate_engine::decide(&self.engine, &submission, &()).await;
        decided.reply
    }

    pub async fn identity(&self) -> Result<Identity, Error> {
        let chain = self.chain().current().await?;
        Ok(Identity {
            key: chain.key.public(),
            chain: chain.name.to_string(),
        })
    }

    /// The first records after `seq`, oldest first.
    pub async fn records(&self, seq: u64, limit: u32) -> Result<Vec<Row>, Error> {
        self.chain().commit_held().await?;
        Ok(self.chain().platform.after(seq, limit).await?)
    }

    pub(crate) fn chain(&self) -> &DeviceChain<P> {
        &self.engine.host.chain
    }
}

fn named_caller(bundle: &VerifiedBundle, name: &str) -> Result<Arc<Caller>, Error> {
    let callers = || bundle.rules.book.callers.values();
    match callers().find(|caller| caller.name == name) {
        Some(caller) => Ok(caller.clone()),
        None => Err(Error::UnknownCaller {
            name: name.into(),
            hint: nearest(name, callers().map(|caller| caller.name.as_str())),
        }),
    }
}
