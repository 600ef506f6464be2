//! The demo's stand-in for a hosted vendor: real TLS on loopback, no model, and a count of what it
//! receives.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use axum::routing::post;
use axum::{Json, Router};
use decigate_remote::egress;
use decigate_specs::{Answer, Question};
use serde_json::{Map, Value, json};
use toml_edit::{Array, value};

use decigate_api::server::Server;
use decigate_runtime::Deployment;
use decigate_runtime::files::{self, Access};
use decigate_runtime::settings::Tls;
use decigate_workbench::edit::{edit_table, set_texts};

pub(super) const NAME: &str = "hosted-mock";

/// Starts it, and enters it in the working bundle as a pinned `hosted` backend. Returns its count
/// of requests.
pub(super) async fn start(deployment: &Deployment) -> Result<Arc<AtomicUsize>> {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let ca = format!("certs/{NAME}.pem");
    let key = deployment.path(format!("keys/{NAME}.tls.key"));
    files::write(&deployment.working(&ca), identity.cert.pem(), Access::Usual)?;
    files::write(&key, identity.signing_key.serialize_pem(), Access::Owner)?;
    let mut own = deployment.clone();
    own.settings.tls = Some(Tls {
        cert: std::path::absolute(deployment.working(&ca))?,
        key: std::path::absolute(key)?,
    });
    let server = Server::bind("127.0.0.1:0", &own).await?;
    let received = Arc::new(AtomicUsize::new(0));
    let url = format!("https://{}", server.address()?);
    let counter = received.clone();
    let handler = async move |Json(request): Json<Value>| {
        counter.fetch_add(1, Ordering::Relaxed);
        Json(even_odds(&request))
    };
    tokio::spawn(server.run(
        Router::new().route("/v1/systemone", post(handler)),
        std::future::pending(),
    ));

    let pins = egress::pins(&url.parse()?, Some(identity.cert.pem().as_bytes()), None).await?;
    edit_table(deployment, "backends.toml", &["backend", NAME], |table| {
        set_texts(
            table,
            [
                ("kind", "systemone"),
                ("locality", "hosted"),
                ("model", "mock"),
                ("url", &url),
                ("ca", &ca),
            ],
        );
        table.insert(
            "pins",
            value(Array::from_iter(
                pins.iter().take(1).map(|found| &found.pin),
            )),
        );
        Ok(())
    })?;
    Ok(received)
}

fn even_odds(request: &Value) -> Value {
    let answer = |(name, question): (&String, &Value)| {
        let question = Question::from_value(question.clone()).ok()?;
        let classes = question.class_count();
        Some((
            name.clone(),
            json!(Answer::new(
                &question,
                &vec![1.0 / classes as f64; classes],
                None
            )),
        ))
    };
    let answers: Map<_, _> = request
        .get("questions")
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
        .filter_map(answer)
        .collect();
    json!({"model": "mock", "answers": answers, "usage": {"input_tokens": 0, "output_tokens": 0}})
}
