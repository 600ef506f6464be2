//! An MCP client that shows the wire: over standard input and output, or over HTTP.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::{Response, Server, Site};

const VERSION: &str = "2026-07-28";

/// A running `decigate mcp`. It is killed when dropped.
pub struct Agent {
    child: Child,
    lines: Receiver<String>,
}

impl Agent {
    pub fn local(site: &Site, key: &str) -> Self {
        Self::start(site.command(&["mcp"]), key)
    }

    /// `home` is the deployment that it would use, were it not forwarding.
    pub fn forwarding(home: &Site, server: &Server, key: &str) -> Self {
        Self::start(home.command(&["mcp", "--gateway", &server.url]), key)
    }

    fn start(mut command: Command, key: &str) -> Self {
        command
            .env("DECIGATE_KEY", key)
            .env("DECIGATE_LOG", "off")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (sender, lines) = channel();
        let output = BufReader::new(child.stdout.take().unwrap());
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        let mut agent = Self { child, lines };
        assert!(
            agent.ask("server/discover", json!({}))["result"].is_object(),
            "it did not start"
        );
        agent
    }

    /// A request of revision 2026-07-28.
    pub fn message(method: &str, mut params: Value) -> Value {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = VERSION.into();
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
        params["_meta"]["io.modelcontextprotocol/clientInfo"] =
            json!({"name": "tests", "version": "1"});
        json!({"jsonrpc": "2.0", "id": fastrand::u32(..), "method": method, "params": params})
    }

    pub fn send(&mut self, line: impl std::fmt::Display) {
        self.child
            .stdin
            .as_ref()
            .unwrap()
            .write_all(format!("{line}\n").as_bytes())
            .unwrap();
    }

    /// The limit is there to end a broken test.
    pub fn receive(&mut self) -> Value {
        serde_json::from_str(&self.lines.recv_timeout(Duration::from_secs(300)).unwrap()).unwrap()
    }

    /// The whole reply, which must be the next one.
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let message = Self::message(method, params);
        self.send(&message);
        let reply = std::iter::repeat_with(|| self.receive())
            .find(|reply| reply["method"].is_null())
            .unwrap();
        assert_eq!(reply["id"], message["id"], "{reply}");
        reply
    }

    /// A tool's result, as [`Self::shown`] reads it.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        Self::shown(&self.ask("tools/call", json!({"name": tool, "arguments": arguments})))
    }

    /// The JSON in a result's text. Its structured content and its error flag must agree with it.
    pub fn shown(reply: &Value) -> Value {
        let result = &reply["result"];
        let text = result["content"][0]["text"]
            .as_str()
            .unwrap_or_else(|| panic!("no result: {reply}"));
        let shown: Value = serde_json::from_str(text).unwrap();
        assert_eq!(
            result["isError"] == true,
            shown["detail"].is_object(),
            "{reply}"
        );
        assert!(
            result["structuredContent"] == shown || result["isError"] == true,
            "{reply}"
        );
        shown
    }

    /// Closes its input, and returns its exit code and the messages that had not been read.
    pub fn finish(mut self) -> (Option<i32>, Vec<Value>) {
        let code = self.child.wait().unwrap().code();
        (
            code,
            self.lines
                .iter()
                .map(|line| serde_json::from_str(&line).unwrap())
                .collect(),
        )
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

impl Server {
    /// A call of a tool at `/mcp`, with its headers and no body.
    pub fn tool_request(&self, key: &str, tool: &str) -> RequestBuilder {
        self.request(Method::POST, "/mcp", key)
            .header("accept", "application/json, text/event-stream")
            .header("content-type", "application/json")
            .header("mcp-protocol-version", VERSION)
            .header("mcp-method", "tools/call")
            .header("mcp-name", tool)
    }

    pub fn call_tool(&self, key: &str, tool: &str, arguments: Value) -> Response {
        let message = Agent::message("tools/call", json!({"name": tool, "arguments": arguments}));
        Response::of(self.tool_request(key, tool).body(message.to_string()))
    }
}
