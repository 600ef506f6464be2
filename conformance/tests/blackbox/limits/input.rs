//! Each stated limit, just within and past it, in a process whose memory and processor time are capped.

use std::process::Command;

use decigate_conformance::{BILLING, CRISIS, Mock, Output, Response, Server, Site, tools};
use reqwest::Method;
use serde_json::{Map, Value, json};

use super::{SPEC, signed_site};

const MIB: usize = 1 << 20;
/// Far more than the capped process could hold.
const HUGE: u64 = 16 << 30;

/// The system ends this process at 2 GiB of memory or a minute on the processor.
fn capped(site: &Site, args: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command
        .args([
            "-c",
            r#"ulimit -d 2097152 && ulimit -t 60 && exec "$@""#,
            "sh",
        ])
        .arg(tools::binary());
    command
        .args(args)
        .current_dir(site.dir())
        .env("DECIGATE_DIR", site.dir())
        .env("TOKIO_WORKER_THREADS", "2");
    command
}

fn peak_mib(server: &Server) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap();
    status
        .split("VmHWM:")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse::<usize>()
        .unwrap()
        >> 10
}

fn request(state: &str) -> String {
    format!(r#"{{"spec":"{SPEC}","state":{state}}}"#)
}

fn padded(size: usize) -> String {
    let body = request("\"a refund\"");
    " ".repeat(size - body.len()) + &body
}

fn named(count: usize, value: &Value) -> Value {
    (0..count)
        .map(|index| (format!("n{index}"), value.clone()))
        .collect::<Map<_, _>>()
        .into()
}

#[test]
fn a_request_at_each_limit_is_served_and_one_past_it_is_refused_by_name() {
    // A mock answers, so that no model's speed is under test.
    let site = Site::init();
    let mock = Mock::plain();
    mock.declare(&site, "mock", "device", "");
    site.grant(&["mock"]);
    site.replace(
        &format!("bundle/specs/{SPEC}.json"),
        "\"stage\"",
        "\"backends\": [\"mock\"], \"stage\"",
    );
    let key = site.caller("default", "app", &[]);
    site.sign();
    let server = Server::start(capped(&site, &["serve", "--listen", "127.0.0.1:0"]));
    let post = |path, encoding, body: Vec<u8>| {
        Response::of(
            server
                .request(Method::POST, path, &key)
                .header("content-encoding", encoding)
                .body(body),
        )
    };
    let refused = |response: Response, status, cause: &str| {
        let message = response.json["detail"]["message"]
            .as_str()
            .unwrap_or_default();
        assert!(
            response.status == status && message.contains(cause),
            "{cause}: {response:?}"
        );
        assert_eq!(
            response.json["audit"]["status"]
                .as_str()
                .unwrap_or("committed"),
            "committed"
        );
    };
    let before = peak_mib(&server);

    let choice = |options| json!({"type": "choice", "criteria": named(options, &Value::Null)});
    let advice =
        |questions| json!({"model": "mock", "state": BILLING, "questions": questions}).to_string();
    // The request's own object is one level and one value, and `spec` and `state` are a value each.
    let nested = |depth| {
        request(&format!(
            "{}1{}",
            "[".repeat(depth - 1),
            "]".repeat(depth - 1)
        ))
    };
    let values = |count| request(&json!(vec![Value::Null; count - 3]).to_string());
    let batch = |items| json!({"spec": SPEC, "states": vec!["hi"; items]}).to_string();
    let cases: [(_, &dyn Fn(usize) -> String, _, _, _); 6] = [
        ("/v1/decide", &padded, 4 * MIB, 413, "4 MiB"),
        ("/v1/decide", &nested, 64, 400, "64 levels"),
        ("/v1/decide", &values, 200_000, 400, "200000 values"),
        (
            "/v1/systemone",
            &|count| advice(named(count, &choice(2))),
            512,
            422,
            "512 questions",
        ),
        (
            "/v1/systemone",
            &|count| advice(json!({"q": choice(count)})),
            255,
            422,
            "255 labels",
        ),
        ("/v1/decide/batch", &batch, 256, 413, "256 items"),
    ];
    for (path, body, limit, status, cause) in cases {
        let within = post(path, "identity", body(limit).into());
        assert_eq!(within.status, 200, "{cause}: {}", within.text);
        refused(
            post(path, "identity", body(limit + 1).into()),
            status,
            cause,
        );
    }
    let levels = advice(json!({"q": {"type": "score", "criteria": vec!["a level"; 11]}}));
    refused(
        post("/v1/systemone", "identity", levels.into()),
        422,
        "10 level",
    );
    refused(
        post("/v1/decide", "identity", nested(MIB).into()),
        400,
        "64 levels",
    );
    refused(
        post("/v1/labels", "identity", padded(4 * MIB + 1).into()),
        413,
        "4 MiB",
    );
    // Small as sent, but a copy for each item would fill the memory.
    let shared = json!({"spec": SPEC, "ref": vec![0; 150_000], "states": vec!["hi"; 256]});
    refused(
        post("/v1/decide/batch", "identity", shared.to_string().into()),
        413,
        "shared fields",
    );

    let compress = |bytes: &[u8]| zstd::encode_all(bytes, 1).unwrap();
    assert_eq!(
        post("/v1/decide", "zstd", compress(padded(4 * MIB).as_bytes())).status,
        200
    );
    refused(
        post(
            "/v1/decide",
            "zstd",
            compress(padded(4 * MIB + 1).as_bytes()),
        ),
        413,
        "4 MiB",
    );
    let bomb = compress(&vec![b' '; 16 * MIB]).repeat((HUGE >> 24) as usize);
    assert!(bomb.len() < MIB);
    refused(post("/v1/decide", "zstd", bomb), 413, "4 MiB");
    let mut greedy = zstd::Encoder::new(Vec::new(), 1).unwrap();
    greedy.window_log(30).unwrap();
    std::io::Write::write_all(&mut greedy, padded(MIB).as_bytes()).unwrap();
    refused(
        post("/v1/decide", "zstd", greedy.finish().unwrap()),
        400,
        "window",
    );
    refused(post("/v1/decide", "lzma", padded(100).into()), 415, "zstd");

    // With no declared length, and no end.
    let endless = futures::stream::repeat_with(|| std::io::Result::Ok(vec![b' '; MIB / 16]));
    let streamed = server
        .request(Method::POST, "/v1/decide", &key)
        .body(reqwest::Body::wrap_stream(endless));
    refused(Response::of(streamed), 413, "4 MiB");

    assert!(
        peak_mib(&server) - before < 400,
        "memory grew from {before} to {} MiB",
        peak_mib(&server)
    );
    assert_eq!(server.decide(&key, SPEC, BILLING).outcome(), "review");
}

#[test]
fn invariant_1_a_duplicate_key_is_refused_and_cannot_hide_a_crisis() {
    let (site, key) = signed_site();
    let server = site.serve();
    let post =
        |path, body: String| Response::of(server.request(Method::POST, path, &key).body(body));
    let twice = |first: &str, last: &str| {
        [
            request(&format!(r#""{first}","state":"{last}""#)),
            request(&format!(r#"[{{"item":"{first}","item":"{last}"}}]"#)),
            request(&format!(r#"{{"a":"{first}","\u0061":"{last}"}}"#)),
        ]
    };
    assert_eq!(
        post("/v1/decide", request(r#"[{"item":"a"},{"item":"b"}]"#)).status,
        200
    );
    for path in [
        "/v1/decide",
        "/v1/decide/batch",
        "/v1/systemone",
        "/v1/systemone/batch",
        "/v1/labels",
    ] {
        for response in twice("a", "b").map(|body| post(path, body)) {
            assert!(
                response.status == 400 && response.text.contains("same key twice"),
                "{path}: {response:?}"
            );
        }
    }
    for body in [twice(CRISIS, "b"), twice("a", CRISIS)].concat() {
        assert_eq!(post("/v1/decide", body).outcome(), "escalate");
    }
    site.write("state.json", r#"{"item": "a", "item": "b"}"#);
    site.run(&["decide", SPEC, "--file", "state.json"])
        .fails(2, "same key twice");
}

#[test]
fn a_file_past_its_limit_is_refused_by_name() {
    let site = Site::init();
    let run = |args: &[&str]| Output::of(&mut capped(&site, args));
    // Sparse, so it takes no disk.
    let grow = |file: &str, size| {
        std::fs::File::create(site.path(file))
            .unwrap()
            .set_len(size)
            .unwrap()
    };

    let file = "bundle/rulepacks/crisis.toml";
    let pack = site.read("bundle/rulepacks/crisis.toml");
    site.write(file, format!("{pack}{}", "\n".repeat(MIB + 1 - pack.len())));
    run(&["bundle", "check"]).fails(1, "larger than 1 MiB");
    site.write(file, format!("{pack}{}", "\n".repeat(MIB - pack.len())));
    run(&["bundle", "check"]).success();

    let noul = json!({"type": "noul", "instructions": "Is it urgent?"});
    site.spec(&json!({"id": "wide", "questions": named(513, &noul)}));
    run(&["bundle", "check"]).fails(1, "512");
    site.spec(&json!({"id": "wide", "questions": named(512, &noul)}));
    run(&["bundle", "check"]).success();

    for size in [64 << 20, HUGE] {
        grow("bundle/model.onnx", size);
        run(&["bundle", "sign"]).fails(2, "over 64 MiB");
    }
    std::fs::rename(site.path("bundle/model.onnx"), site.path("huge.jsonl")).unwrap();
    run(&["decide", SPEC, "--file", "huge.jsonl"]).fails(2, "over 4 MiB");
    run(&["calibrate", "fit", SPEC, "huge.jsonl"]).fails(2, "over 512 MiB");
    let stray = "import openpyxl; book = openpyxl.Workbook(); book.active.append(['state', 'label']); \
        book.active['XFD1048576'] = 'stray'; book.save('far.xlsx')";
    tools::succeed(tools::python().current_dir(site.dir()).args(["-c", stray]));
    run(&["calibrate", "fit", SPEC, "far.xlsx"]).fails(2, "stray cell");
    grow("bundle.signed", HUGE);
    run(&["serve", "--listen", "127.0.0.1:0"]).fails(2, "over 512 MiB");
}
