//! What host developers use: the examples, the OpenAPI document, sidecar mode and single sign-on.

use std::process::{Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use decigate_conformance::{BILLING, CRISIS, OFF_TOPIC, QUEUE, Response, Server, Site, tools};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::Method;
use serde_json::{Value, json};

/// Runs an example on each outcome, and then with the store gone.
fn handles_every_outcome(example: impl Fn() -> Command) {
    let site = Site::calibrated();
    let key = site.caller("default", "app", &[]);
    site.sign();
    let server = site.serve();
    let said = |text: &str| {
        tools::succeed(
            example()
                .arg(text)
                .env("DECIGATE_URL", &server.url)
                .env("DECIGATE_KEY", &key),
        )
    };
    assert_eq!(said(BILLING), "act: send to billing\n");
    assert!(said(&format!("\"$({OFF_TOPIC})\"")).starts_with("review"));
    assert!(said(CRISIS).starts_with("escalate"));
    std::fs::rename(site.path("audit.db"), site.path("gone.db")).unwrap();
    assert!(said(BILLING).contains("no decision"));
    assert!(said(CRISIS).starts_with("escalate"));
}

fn example(program: impl AsRef<std::ffi::OsStr>, file: &str) -> Command {
    let mut command = Command::new(program);
    command.arg(tools::repository().join("docs/examples").join(file));
    command
}

#[test]
fn the_python_example_handles_every_outcome() {
    handles_every_outcome(|| example("python3", "decide.py"));
}

#[test]
#[ignore = "needs curl and jq"]
fn the_curl_example_handles_every_outcome() {
    handles_every_outcome(|| example("sh", "decide.sh"));
}

#[test]
#[ignore = "needs Node"]
fn the_typescript_example_handles_every_outcome() {
    let install = |folder: &std::path::Path| {
        drop(tools::succeed(
            Command::new("npm")
                .args(["install", "--silent", "tsx@4", "--prefix"])
                .arg(folder),
        ))
    };
    let tsx = tools::once("tsx", "4", install).join("node_modules/.bin/tsx");
    handles_every_outcome(|| example(&tsx, "decide.ts"));
}

#[test]
fn schemathesis_finds_no_reply_that_breaks_the_openapi_document() {
    let site = Site::calibrated();
    let key = site.caller("default", "app", &["--role", "host", "--role", "reviewer"]);
    site.sign();
    let server = site.serve();
    // Random text would never name a spec, and so would never get as far as a result.
    let mut document = server.get("/openapi.json", "").json;
    document["components"]["schemas"]["DecideRequest"]["properties"]["spec"]["enum"] =
        json!([QUEUE]);
    site.write("openapi.json", document.to_string());
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,\
        response_schema_conformance,ignored_auth";
    let mut fuzzer = tools::python();
    fuzzer.current_dir(site.dir()).args([
        "-m",
        "schemathesis.cli",
        "run",
        "openapi.json",
        "--url",
        &server.url,
        "--checks",
        checks,
    ]);
    fuzzer.args([
        "--header",
        &format!("Authorization: Bearer {key}"),
        "--phases",
        "fuzzing",
        "--max-examples",
        "15",
        "--seed",
        "1",
    ]);
    tools::succeed(fuzzer.args(["--suppress-health-check", "all", "--request-timeout", "120"]));
    assert!(
        site.records_of("default", "decision")
            .iter()
            .any(|record| record["results"].is_array())
    );
}

#[test]
fn a_sidecar_takes_its_launch_token_and_exits_with_its_parent() {
    const TOKEN: &str = "a-fresh-token-for-this-launch";
    let site = Site::calibrated();
    site.sign();
    site.run(&["serve", "--sidecar"])
        .fails(2, "DECIGATE_SIDECAR_TOKEN");
    let mut command = site.command(&["serve", "--sidecar"]);
    command
        .env("DECIGATE_SIDECAR_TOKEN", TOKEN)
        .stdin(Stdio::piped());
    let mut sidecar = Server::start(command);
    assert_eq!(sidecar.decide(TOKEN, QUEUE, BILLING).outcome(), "act");
    assert_eq!(
        sidecar
            .decide("another-token-altogether", QUEUE, BILLING)
            .status,
        401
    );
    drop(sidecar.child.stdin.take());
    assert!(sidecar.child.wait().unwrap().success());
}

#[test]
fn a_token_counts_only_from_the_signed_issuer_for_this_audience_and_in_date() {
    let site = Site::calibrated();
    let [provider, stranger] =
        [(); 2].map(|()| rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
    let [x, y] =
        [1..33, 33..65].map(|bytes| URL_SAFE_NO_PAD.encode(&provider.public_key_raw()[bytes]));
    site.write(
        "bundle/sso/staff.json",
        json!({"keys": [{"kty": "EC", "crv": "P-256", "x": x, "y": y}]}).to_string(),
    );
    let manual = include_str!("../../../docs/bundle.md");
    let issuer = manual
        .split("```toml\n")
        .find(|block| block.starts_with("[issuer"))
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    site.append(
        "bundle/site.toml",
        &issuer
            .replace("\"acme\"", "\"default\"")
            .replace("\"reviewer\"", "\"host\""),
    );
    site.sign();
    let server = site.serve();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let claims = |changed: Value| {
        let mut claims = json!({
            "iss": "https://login.example.org",
            "aud": "https://decigate.example.org",
            "exp": now + 3600,
        });
        let own =
            json!({"sub": "zebra@example.org", "org": "acme-ltd", "groups": ["triage", "other"]});
        claims.as_object_mut().unwrap().extend(
            [own, changed]
                .into_iter()
                .flat_map(|more| more.as_object().unwrap().clone()),
        );
        claims
    };
    let token = |key: &rcgen::KeyPair, changed| {
        jsonwebtoken::encode(
            &Header::new(Algorithm::ES256),
            &claims(changed),
            &EncodingKey::from_ec_der(&key.serialize_der()),
        )
        .unwrap()
    };
    let valid = token(&provider, json!({}));
    assert_eq!(server.decide(&valid, QUEUE, BILLING).outcome(), "act");
    assert_eq!(server.get("/v1/audit", &valid).status, 403);
    assert_eq!(
        server
            .get(
                "/v1/audit",
                &token(&provider, json!({"groups": "compliance"}))
            )
            .status,
        200
    );

    let changes = [
        json!({"iss": "https://other.example.org"}),
        json!({"aud": "other"}),
        json!({"exp": now - 5}),
        json!({"exp": null}),
        json!({"org": "other"}),
        json!({"groups": []}),
    ];
    let keyed_by_the_public_key = jsonwebtoken::encode(
        &Header::default(),
        &claims(json!({})),
        &EncodingKey::from_secret(provider.public_key_raw()).unwrap(),
    );
    let unsigned = format!(
        "{}.{}.",
        URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#),
        valid.split('.').nth(1).unwrap()
    );
    let forged = [
        token(&stranger, json!({})),
        keyed_by_the_public_key.unwrap(),
        unsigned,
    ];
    for (index, bad) in changes
        .map(|changed| token(&provider, changed))
        .iter()
        .chain(&forged)
        .enumerate()
    {
        assert_eq!(
            server.decide(bad, QUEUE, BILLING).status,
            401,
            "token {index}"
        );
    }

    let challenge =
        Response::of(server.request(Method::POST, "/v1/decide", "")).headers["www-authenticate"]
            .clone();
    let metadata = challenge
        .to_str()
        .unwrap()
        .split('"')
        .nth(1)
        .unwrap()
        .strip_prefix(&server.url)
        .unwrap();
    assert_eq!(
        server.get(metadata, "").json["authorization_servers"],
        json!(["https://login.example.org"])
    );
    // An MCP client requires metadata for the very URL that it called, and a token for it.
    for path in ["/mcp", "/mcp/"] {
        let refused = Response::of(server.request(Method::POST, path, ""));
        let metadata = format!("/.well-known/oauth-protected-resource{path}");
        assert_eq!(
            refused.headers["www-authenticate"],
            format!(
                "Bearer resource_metadata=\"{}{metadata}\", scope=\"openid\"",
                server.url
            )
        );
        let metadata = server.get(&metadata, "").json;
        assert_eq!(metadata["resource"], format!("{}{path}", server.url));
        assert_eq!(metadata["scopes_supported"], json!(["openid"]));
        let audience = json!({"aud": format!("https://decigate.example.org{path}")});
        assert_eq!(
            server.get("/v1/specs", &token(&provider, audience)).status,
            200
        );
    }
    site.replace(
        "bundle/site.toml",
        "jwks =",
        "scopes = [\"two words\"]\njwks =",
    );
    let checked = site.run(&["bundle", "check"]);
    assert!(
        format!("{checked:?}").contains("a scope has no spaces"),
        "{checked:?}"
    );
    site.replace("bundle/site.toml", "two words", "api://gate/use");
    assert!(
        site.run(&["bundle", "diff"])
            .stdout
            .contains("api://gate/use")
    );

    let records = site.records("default");
    assert!(!json!(records).to_string().contains("zebra"));
    site.ok(&[
        "caller",
        "suspend",
        "default",
        records[0]["caller"].as_str().unwrap(),
    ]);
    assert_eq!(server.decide(&valid, QUEUE, BILLING).status, 401);
}
