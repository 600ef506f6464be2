//! Getting model files, and doing without them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use decigate_conformance::{RUNTIME, eventually};
use serde_json::json;

use crate::rig::{CLEAN, Rig, result, reviewed, team};

/// The weights in a deployment's own cache.
fn weights(rig: &Rig) -> PathBuf {
    std::fs::read_dir(rig.site.path("assets/models"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
        .join("model.onnx")
}

#[test]
fn a_missing_or_corrupt_file_gives_review_and_no_download_or_fallback() {
    let mut rig = Rig::new();
    rig.mock("own", "device");
    rig.spec(
        "open",
        &["minilm", "own"],
        json!({"questions": {"q": team()}}),
    );
    rig.site
        .env
        .push(("HF_ENDPOINT".into(), rig["ungranted"].url.clone()));
    let usual = rig.empty_assets();
    rig.sign();
    let pull = || rig.site.ok(&["models", "pull", "minilm", "--from", &usual]);
    let refuses_until_pulled = |cause: &str| {
        let host = rig.serve();
        let reply = host.decide("open", CLEAN);
        reviewed(&reply, "model_missing");
        for fix in [&result(&reply)["message"], &rig.listed("minilm")["fix"]]
            .map(|fix| fix.as_str().unwrap())
        {
            assert!(
                fix.contains(cause) && fix.contains("decigate models pull minilm"),
                "{fix}"
            );
        }
        rig.site
            .run(&["models", "verify", "minilm"])
            .fails(1, cause);
        pull();
        eventually("the running server finds it", || {
            result(&host.decide("open", CLEAN))["backend"] == "minilm"
        });
    };

    refuses_until_pulled("not installed");
    std::fs::write(weights(&rig), "other bytes").unwrap();
    refuses_until_pulled("model.onnx is corrupt");
    std::fs::remove_dir_all(rig.site.path("assets/runtime")).unwrap();
    refuses_until_pulled("is missing");
    assert_eq!([rig.count("own"), rig.count("ungranted")], [0, 0]);

    std::fs::remove_file(weights(&rig)).unwrap();
    rig.site.write("offline/model.onnx", "other bytes");
    rig.site
        .run(&["models", "pull", "minilm", "--from", "offline"])
        .fails(2, "SHA-256");
}

/// What a loopback hub serves for any path, and the offsets that it was asked for.
#[derive(Default)]
struct Hub {
    file: Vec<u8>,
    resumes: bool,
    offsets: Vec<usize>,
}

fn serve(hub: Arc<Mutex<Hub>>) -> String {
    let router = axum::Router::new().fallback(async move |headers: HeaderMap| {
        let range = headers["range"].to_str().unwrap();
        let offset: usize = range
            .trim_start_matches("bytes=")
            .trim_end_matches('-')
            .parse()
            .unwrap();
        let mut hub = hub.lock().unwrap();
        hub.offsets.push(offset);
        let (status, from) = if hub.resumes {
            (StatusCode::PARTIAL_CONTENT, offset)
        } else {
            (StatusCode::OK, 0)
        };
        (status, hub.file[from..].to_vec())
    });
    let listener = RUNTIME
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    RUNTIME.spawn(axum::serve(listener, router).into_future());
    url
}

#[test]
fn a_download_resumes_and_a_corrupt_one_is_discarded() {
    let mut rig = Rig::new();
    rig.own_assets();
    let target = weights(&rig);
    let hub = Arc::<Mutex<Hub>>::default();
    let partial = target.with_extension("onnx.partial");
    let genuine = std::fs::read(&target).unwrap();
    rig.site
        .env
        .push(("HF_ENDPOINT".into(), serve(hub.clone())));
    let holds = |path: &Path| std::fs::read(path).ok().map(|bytes| bytes == genuine);

    for resumes in [true, false] {
        *hub.lock().unwrap() = Hub {
            file: genuine.clone(),
            resumes,
            offsets: Vec::new(),
        };
        std::fs::remove_file(&target).unwrap();
        std::fs::write(&partial, &genuine[..1000]).unwrap();
        rig.site.ok(&["models", "pull", "minilm"]);
        assert_eq!(
            (holds(&target), &hub.lock().unwrap().offsets[..]),
            (Some(true), &[1000][..])
        );
    }
    std::fs::remove_file(&target).unwrap();
    hub.lock().unwrap().file[5000] ^= 1;
    rig.site
        .run(&["models", "pull", "minilm"])
        .fails(2, "pinned SHA-256");
    assert_eq!([holds(&target), holds(&partial)], [None, None]);
}
