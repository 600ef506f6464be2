//! The device's own chain. Each record is signed by the device's key, and stored before it counts.

use std::collections::VecDeque;
use std::sync::Arc;

use decigate_chain::record::{Decision, Event};
use decigate_chain::{Checkpoint, Controls, DeviceControls, Head, Receipt, device_chain};
use decigate_engine::bundle::VerifiedBundle;
use decigate_signing::PrivateKey;
use futures::lock::Mutex as TurnTaking;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::controls::{self, KnownControls};
use crate::error::Error;
use crate::platform::{Platform, Row};

/// The names of settings: the device's secret, and the newest bundle that it has run.
const SECRET: &str = "secret";
const BUNDLE: &str = "bundle";
/// A write may fail only because another tab or process wrote first.
const ATTEMPTS: usize = 3;
const MAX_HELD: usize = 1000;

pub(crate) struct DeviceChain<P> {
    pub platform: Arc<P>,
    pub bundle: Arc<VerifiedBundle>,
    pub tenant: String,
    pub controls: KnownControls,
    /// Becomes the device's secret if the storage has none.
    fresh_secret: [u8; 32],
    /// Absent until the storage has been read, and after a write has failed.
    open: TurnTaking<Option<OpenChain>>,
    /// Escalations that were delivered while the storage was failing.
    held: Mutex<VecDeque<Decision>>,
    latest: Mutex<Timestamp>,
}

#[derive(Clone)]
pub(crate) struct OpenChain {
    pub name: Arc<str>,
    pub secret: [u8; 32],
    pub key: PrivateKey,
    pub head: Head,
}

impl<P: Platform> DeviceChain<P> {
    pub fn new(
        platform: Arc<P>,
        bundle: Arc<VerifiedBundle>,
        tenant: String,
        fresh_secret: [u8; 32],
    ) -> Self {
        Self {
            latest: Mutex::new(platform.now()),
            controls: KnownControls::new(&bundle),
            platform,
            bundle,
            tenant,
            fresh_secret,
            open: TurnTaking::new(None),
            held: Mutex::default(),
        }
    }

    /// Never earlier than the newest record, so setting the clock back revives nothing.
    pub fn now(&self) -> Timestamp {
        let mut latest = self.latest.lock();
        *latest = self.platform.now().max(*latest);
        *latest
    }

    pub async fn current(&self) -> Result<OpenChain, Error> {
        let mut open = self.open.lock().await;
        Ok(self.opened(&mut open).await?.clone())
    }

    pub async fn commit(&self, event: &Event) -> Result<Receipt, Error> {
        let mut open = self.open.lock().await;
        self.write_held(&mut open).await?;
        let receipt = self.write(&mut open, event).await?;
        // Another tab may have been told of a hold. The record is stored whatever this read does.
        self.load_controls().await.ok();
        Ok(receipt)
    }

    /// `told` has had its signature checked.
    pub async fn obey(&self, told: DeviceControls) -> Result<(), Error> {
        // What holds for an older bundle must not replace what a newer one was told.
        if let Some(newest) = self.newest_bundle().await? {
            self.bundle.require_newest(&newest)?;
        }
        self.controls.keep(told, &*self.platform).await
    }

    pub fn hold(&self, escalation: Decision) {
        let mut held = self.held.lock();
        if held.len() < MAX_HELD {
            held.push_back(escalation);
        }
    }

    pub async fn commit_held(&self) -> Result<(), Error> {
        self.write_held(&mut *self.open.lock().await).await
    }

    async fn write_held(&self, open: &mut Option<OpenChain>) -> Result<(), Error> {
        loop {
            let Some(oldest) = self.held.lock().front().cloned() else {
                return Ok(());
            };
            self.write(open, &oldest.into()).await?;
            self.held.lock().pop_front();
        }
    }

    async fn write(&self, open: &mut Option<OpenChain>, event: &Event) -> Result<Receipt, Error> {
        let mut attempt = 1;
        loop {
            let chain = self.opened(open).await?;
            let (row, receipt) = self.seal(chain, event);
            let Err(error) = self.platform.append(&row).await else {
                chain.head = receipt.head();
                return Ok(receipt);
            };
            *open = None;
            let last = self.platform.last().await?;
            let is_taken = last.is_some_and(|last| last.seq >= row.seq && last.line != row.line);
            if !is_taken || attempt == ATTEMPTS {
                return Err(error.into());
            }
            attempt += 1;
        }
    }

    fn seal(&self, chain: &OpenChain, event: &Event) -> (Row, Receipt) {
        let at = self.now();
        let mut head = chain.head;
        let mut line = Vec::new();
        // Writing JSON values to memory cannot fail.
        let event = serde_json::to_vec(event).unwrap_or_default();
        let id = head.seal(&chain.name, &format!("{at:.3}"), &event, &mut line);
        let deployment = self.bundle.trust.deployment();
        let signed = Checkpoint::sign(deployment, &chain.key, &[(&chain.name, head)], at);
        let row = Row {
            seq: head.seq,
            line: String::from_utf8_lossy(&line).trim_end().into(),
            checkpoint: signed.iter().map(Checkpoint::to_string).collect(),
        };
        let receipt = Receipt::new(id, chain.name.clone(), head, row.checkpoint.as_str().into());
        (row, receipt)
    }

    async fn opened<'a>(
        &self,
        open: &'a mut Option<OpenChain>,
    ) -> Result<&'a mut OpenChain, Error> {
        let chain = match open.take() {
            Some(chain) => chain,
            None => self.read().await?,
        };
        Ok(open.insert(chain))
    }

    async fn read(&self) -> Result<OpenChain, Error> {
        let fresh = hex::encode(self.fresh_secret);
        let stored = self.platform.set_once(SECRET, &fresh).await?;
        let mut secret = [0; 32];
        hex::decode_to_slice(stored, &mut secret).map_err(|_| Error::Damaged)?;
        let key = PrivateKey::from_seed(blake3::derive_key("decigate device key v1", &secret));
        let name = device_chain(&self.tenant, &key.public());
        let deployment = self.bundle.trust.deployment();
        let mut head = Head::origin(deployment, &name);
        if let Some(last) = self.platform.last().await? {
            // To build on a head unchecked would be to sign whatever came before it.
            let checkpoint: Checkpoint = last.checkpoint.parse().map_err(|_| Error::Damaged)?;
            let is_own = checkpoint.verify(deployment, &[key.public()]).is_ok();
            if !is_own || checkpoint.chain != name || checkpoint.head.seq != last.seq {
                return Err(Error::Damaged);
            }
            head = checkpoint.head;
            let mut latest = self.latest.lock();
            *latest = checkpoint.at.max(*latest);
        }
        self.refuse_rollback().await?;
        self.load_controls().await?;
        Ok(OpenChain {
            name: name.into(),
            secret,
            key,
            head,
        })
    }

    /// Invariant 12: a bundle older than one that this device has run does not govern.
    async fn refuse_rollback(&self) -> Result<(), Error> {
        let mut newest = Controls::default();
        if let Some(stored) = self.newest_bundle().await? {
            newest = stored;
            self.bundle.require_newest(&newest)?;
        }
        let own = controls::of_bundle(&self.bundle);
        if (&own.bundle, &own.root) != (&newest.bundle, &newest.root) {
            let own = serde_json::to_string(&own).unwrap_or_default();
            self.platform.set(BUNDLE, &own).await?;
        }
        Ok(())
    }

    async fn newest_bundle(&self) -> Result<Option<Controls>, Error> {
        match self.platform.get(BUNDLE).await? {
            Some(stored) => serde_json::from_str(&stored).map_err(|_| Error::Damaged),
            None => Ok(None),
        }
    }

    /// Without a sync grant nothing could ever lift a hold, so the signed bundle alone governs.
    async fn load_controls(&self) -> Result<(), Error> {
        let tenant = self.bundle.rules.book.tenants.get(&self.tenant);
        if tenant.is_some_and(|tenant| tenant.sync.is_some()) {
            self.controls.load(&*self.platform).await?;
        }
        Ok(())
    }
}
