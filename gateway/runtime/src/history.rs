//! Bundles that have been in force, read back from the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use decigate_chain::DEPLOYMENT_CHAIN;
use decigate_chain::record::Event;
use decigate_engine::bundle::{self, Rules, VerifiedBundle};
use decigate_policies::{Rulebook, Sources};
use decigate_signing::{Manifest, SignedBundle, Trust};
use decigate_store::{Filter, Log, Store};
use quick_cache::sync::Cache;

use crate::error::Error;

/// Compiled bundles to keep. A large one takes tens of megabytes.
const KEPT: usize = 4;

/// The past rules that were last asked for, by digest.
pub(crate) struct PastRules(Cache<String, Arc<Rules>>);

impl PastRules {
    pub fn new() -> Self {
        Self(Cache::new(KEPT))
    }

    /// Those who ask for one bundle at once share its compiling, and nobody else waits for it.
    pub async fn get(&self, log: &Log, digest: &str, trust: &Trust) -> Result<Arc<Rules>, Error> {
        let load = async {
            let signed = log.control_reader().await?.bundle(digest).await?;
            Ok(compile(signed, digest, trust).await?.rules)
        };
        self.0.get_or_insert_async(digest, load).await
    }
}

/// The bundle with this digest, verified under the trust root of its day.
pub async fn bundle_of_the_day(
    store: &mut Store,
    digest: &str,
    trust: &Trust,
) -> Result<VerifiedBundle, Error> {
    compile(store.bundle(digest).await?, digest, trust).await
}

/// The version of every bundle that has been in force, by digest.
pub async fn bundle_versions(
    store: &mut Store,
) -> Result<BTreeMap<String, u64>, decigate_store::Error> {
    let filter = Filter::of_kind("bundle_activated");
    let mut versions = BTreeMap::new();
    for record in store.find(DEPLOYMENT_CHAIN, &filter, usize::MAX).await? {
        if let Event::BundleActivated {
            bundle, version, ..
        } = record.event
        {
            versions.insert(bundle, version);
        }
    }
    Ok(versions)
}

/// Only the tenants and callers of a past bundle, which is far quicker than compiling it.
pub(crate) fn callers_of(signed: &[u8], trust: &Trust) -> Result<Rulebook, Error> {
    let signed = SignedBundle::parse(signed)?;
    let (_, then) = Manifest::verify_past(&signed.envelope, trust)?;
    let files = signed.verify(&then)?.files;
    let tenants = files
        .get("tenants.toml")
        .and_then(|bytes| bundle::text(bytes))
        .unwrap_or_default();
    let (book, _) = Rulebook::load(&Sources {
        tenants,
        ..Sources::default()
    });
    Ok(book)
}

async fn compile(signed: Vec<u8>, digest: &str, trust: &Trust) -> Result<VerifiedBundle, Error> {
    let trust = trust.clone();
    let compiling = move || VerifiedBundle::of_the_past(SignedBundle::parse(&signed)?, &trust);
    let bundle = tokio::task::spawn_blocking(compiling).await??;
    if bundle.digest != digest {
        return Err(Error::SwappedBundle {
            digest: digest.into(),
        });
    }
    Ok(bundle)
}
