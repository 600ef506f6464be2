//! A real gateway, and a device that may sync with it.

use decigate_conformance::{Response, Server, Site};
use futures::executor::block_on;
use reqwest::Method;
use serde_json::Value;

use super::memory::{Device, Memory};
use super::{exported, grant_sync, publish};

/// A gateway that grants sync of personal data, and one device of its caller `app`.
pub struct Fleet {
    pub site: Site,
    pub server: Server,
    pub auditor: String,
    pub memory: Memory,
    pub device: Device,
    pub chain: String,
}

impl Fleet {
    pub fn new() -> Self {
        Self::at(Site::init())
    }

    pub fn at(site: Site) -> Self {
        site.spec(&Site::queue_spec());
        site.caller("default", "app", &["--data-class", "personal"]);
        let auditor = site.caller("default", "ada", &["--role", "auditor"]);
        site.sign();
        let server = site.serve();
        grant_sync(&site, "default", &server.url, "personal");
        publish(&site, &server, "default", "files");
        let memory = Memory::default();
        let device = memory.open(&site, "files").unwrap();
        let chain = block_on(device.identity()).unwrap().chain;
        Self {
            site,
            server,
            auditor,
            memory,
            device,
            chain,
        }
    }

    pub fn enrolled() -> Self {
        let fleet = Self::new();
        fleet.enrol(&fleet.device);
        fleet
    }

    pub fn enrol(&self, device: &Device) {
        let key = String::from(block_on(device.identity()).unwrap().key);
        let enrol = [
            "device",
            "enrol",
            "default",
            "app",
            &key,
            "--subject",
            "p-7",
        ];
        self.site.ok(&enrol);
    }

    pub fn post(&self, body: &str) -> Response {
        let request = self.server.request(Method::POST, "/v1/sync", "");
        Response::of(request.body(body.to_owned()))
    }

    /// Sends the next upload, and gives the device the reply.
    pub fn send(&self, device: &Device) -> (Response, Result<(), String>) {
        let response = self.post(&next_body(device));
        let heard = block_on(device.acknowledge(response.text.as_bytes()));
        (response, heard.map_err(|error| error.to_string()))
    }

    pub fn stored(&self) -> Vec<Value> {
        exported(&self.site, "default", &self.chain)
    }
}

pub fn next_body(device: &Device) -> String {
    block_on(device.next_upload()).unwrap().unwrap().body
}
