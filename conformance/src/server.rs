//! A server in a child process, and a client for it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{RUNTIME, eventually, tools};

/// It is killed when dropped.
pub struct Server {
    pub url: String,
    pub port: u16,
    pub child: Child,
    /// What it printed up to `READY`.
    pub greeting: String,
    client: Client,
    log: NamedTempFile,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl Server {
    /// Runs any command that prints `READY:{port}`.
    pub fn start(mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut greeting = String::new();
        let child = command
            .stdout(Stdio::piped())
            .stderr(log.reopen().unwrap())
            .spawn()
            .unwrap();
        #[expect(
            clippy::disallowed_methods,
            reason = "this is the host's client, not the gateway's"
        )]
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(Duration::from_secs(120))
            .pool_idle_timeout(Duration::from_secs(5));
        let mut server = Self {
            url: String::new(),
            port: 0,
            child,
            greeting: String::new(),
            client: client.build().unwrap(),
            log,
        };
        let mut lines = BufReader::new(server.child.stdout.as_mut().unwrap())
            .lines()
            .map_while(Result::ok);
        let port = lines
            .by_ref()
            .inspect(|line| greeting.extend([line, "\n"]))
            .find_map(|line| line.strip_prefix("READY:")?.parse().ok());
        server.port = port.unwrap_or_else(|| panic!("the server did not start:\n{}", server.log()));
        server.url = format!("http://127.0.0.1:{}", server.port);
        server.greeting = greeting;
        server
    }

    /// A request to add headers or a raw body to, and pass to [`Response::of`].
    pub fn request(&self, method: Method, path: &str, key: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url));
        if key.is_empty() {
            request
        } else {
            request.bearer_auth(key)
        }
    }

    pub fn get(&self, path: &str, key: &str) -> Response {
        Response::of(self.request(Method::GET, path, key))
    }

    pub fn post(&self, path: &str, key: &str, body: &Value) -> Response {
        Response::of(self.request(Method::POST, path, key).json(body))
    }

    pub fn decide(&self, key: &str, spec: &str, state: impl Into<Value>) -> Response {
        self.post(
            "/v1/decide",
            key,
            &json!({"spec": spec, "state": state.into()}),
        )
    }

    /// Waits until the bundle with this version is in force.
    pub fn wait_for_bundle(&self, version: u64) {
        eventually("the new bundle is in force", || {
            self.get("/healthz", "").json["bundle_version"] == version
        });
    }

    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), || {
            self.log().contains(text)
        });
    }

    /// Its stderr so far.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    /// Asks it to stop, and returns its exit code.
    pub fn stop(&mut self) -> Option<i32> {
        self.signal("TERM");
        self.child.wait().unwrap().code()
    }

    /// Sends it a signal, such as `STOP`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        tools::succeed(Command::new("sh").args(["-c", &kill]));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
        if std::thread::panicking() {
            eprintln!("The server's log:\n{}", self.log());
        }
    }
}

impl Response {
    pub fn of(request: RequestBuilder) -> Self {
        Self::try_of(request).unwrap()
    }

    /// For a server that may have been killed.
    pub fn try_of(request: RequestBuilder) -> reqwest::Result<Self> {
        RUNTIME.block_on(async {
            let response = request.send().await?;
            let status = response.status().as_u16();
            let headers = response.headers().clone();
            let text = response.text().await?;
            Ok(Self {
                status,
                headers,
                json: serde_json::from_str(&text).unwrap_or_default(),
                text,
            })
        })
    }

    /// `act`, `review`, `escalate`, or empty.
    pub fn outcome(&self) -> &str {
        self.json["outcome"].as_str().unwrap_or_default()
    }

    /// The status and the `error_type`.
    pub fn error(&self) -> (u16, &str) {
        (
            self.status,
            self.json["detail"]["error_type"]
                .as_str()
                .unwrap_or_default(),
        )
    }

    pub fn reasons(&self, question: &str) -> Vec<&str> {
        self.json["results"][question]["reasons"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect()
    }

    /// The name and data of each server-sent event.
    pub fn events(&self) -> Vec<(&str, Value)> {
        let field = |name| {
            self.text
                .lines()
                .filter_map(move |line| line.strip_prefix(name))
                .map(str::trim)
        };
        field("event:")
            .zip(field("data:").map(|data| serde_json::from_str(data).unwrap()))
            .collect()
    }
}
