//! Clients that ask without pause while a test does something else.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::{Response, Server, Site, eventually};

pub struct Load {
    tally: Arc<Mutex<Tally>>,
    stopping: Arc<AtomicBool>,
    clients: Vec<JoinHandle<()>>,
}

/// What became of a load's requests.
#[derive(Debug, Default)]
pub struct Tally {
    /// The `audit` objects of answers that were said to be on the record.
    pub receipts: Vec<Value>,
    /// Every other response.
    pub others: Vec<Response>,
    /// Requests that got no response.
    pub dropped: usize,
}

impl Load {
    /// Returns once answers are flowing. Each request has its own `ref`.
    pub fn start(server: &Server, key: &str, spec: &str, state: &str, clients: usize) -> Self {
        let tally = Arc::<Mutex<Tally>>::default();
        let stopping = Arc::<AtomicBool>::default();
        let client = |_| {
            let request = server.request(Method::POST, "/v1/decide", key);
            let mut body = json!({"spec": spec, "state": state});
            let tally = tally.clone();
            let stopping = stopping.clone();
            std::thread::spawn(move || {
                while !stopping.load(Ordering::Relaxed) {
                    body["ref"] = fastrand::u64(..).to_string().into();
                    match Response::try_of(request.try_clone().unwrap().json(&body)) {
                        Ok(reply)
                            if reply.status == 200
                                && reply.json["audit"]["status"] == "committed" =>
                        {
                            tally
                                .lock()
                                .unwrap()
                                .receipts
                                .push(reply.json["audit"].clone());
                            continue;
                        }
                        Ok(reply) => tally.lock().unwrap().others.push(reply),
                        Err(_) => tally.lock().unwrap().dropped += 1,
                    }
                    std::thread::sleep(Duration::from_millis(20));
                }
            })
        };
        let load = Self {
            clients: (0..clients).map(client).collect(),
            tally,
            stopping,
        };
        load.wait_for(clients);
        load
    }

    /// Waits for this many more answers.
    pub fn wait_for(&self, answers: usize) {
        let count = || self.tally.lock().unwrap().receipts.len();
        let wanted = count() + answers;
        eventually("more answers come", || count() >= wanted);
    }

    pub fn stop(mut self) -> Tally {
        self.stopping.store(true, Ordering::Relaxed);
        self.clients
            .drain(..)
            .for_each(|client| client.join().unwrap());
        std::mem::take(&mut self.tally.lock().unwrap())
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::Relaxed);
    }
}

impl Tally {
    /// The receipts of a load whose every request must have been answered.
    #[track_caller]
    pub fn all_answered(self) -> Vec<Value> {
        let dropped = self.dropped;
        let refused = self.others.len();
        let first = self.others.first();
        assert!(
            dropped + refused == 0,
            "{dropped} dropped and {refused} not answered, such as {first:?}"
        );
        self.receipts
    }
}

impl Site {
    /// How many receipts have no record in a verified export of `default`. No `ref` may have been
    /// decided twice.
    pub fn missing(&self, receipts: &[Value]) -> usize {
        let records = self.records_of("default", "decision");
        let mut refs = std::collections::HashSet::new();
        // An escalation whose commit timed out may land all the same, and then come again from the
        // outbox.
        for record in records
            .iter()
            .filter(|record| record["delivered_unaudited"].is_null())
        {
            assert!(
                record["ref"].as_str().is_none_or(|own| refs.insert(own)),
                "recorded twice: {record}"
            );
        }
        let hashes: HashMap<_, _> = records
            .iter()
            .map(|record| (&record["id"], &record["hash"]))
            .collect();
        receipts
            .iter()
            .filter(|receipt| hashes.get(&receipt["id"]) != Some(&&receipt["hash"]))
            .count()
    }
}
