//! Pins, client certificates and proxies.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use decigate_conformance::Mock;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
    PublicKeyData,
};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::rig::{CLEAN, PATIENT, Rig};

type Authority = CertifiedIssuer<'static, KeyPair>;

fn authority(name: &str, parent: Option<&Authority>) -> Authority {
    let mut params = CertificateParams::default();
    let key = KeyPair::generate().unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    match parent {
        Some(parent) => CertifiedIssuer::signed_by(params, key, parent).unwrap(),
        None => CertifiedIssuer::self_signed(params, key).unwrap(),
    }
}

fn leaf(host: &str, issuer: &Authority) -> (Certificate, KeyPair) {
    let key = KeyPair::generate().unwrap();
    (
        CertificateParams::new([host.to_owned()])
            .unwrap()
            .signed_by(&key, issuer)
            .unwrap(),
        key,
    )
}

fn pin(key: &KeyPair) -> String {
    format!(
        "sha256/{}",
        base64::engine::general_purpose::STANDARD
            .encode(Sha256::digest(key.subject_public_key_info()))
    )
}

/// A mock that presents this chain, and may demand a client certificate from `clients`.
fn presenting(chain: &[&Certificate], key: &KeyPair, clients: Option<&Authority>) -> Mock {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |clients| {
        let mut roots = RootCertStore::empty();
        roots.add(clients.der().clone()).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .unwrap()
    });
    let chain = chain
        .iter()
        .map(|certificate| certificate.der().clone())
        .collect();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = config.with_client_cert_verifier(verifier);
    Mock::start(Some(
        Arc::new(
            config
                .with_single_cert(chain, key.serialize_der().try_into().unwrap())
                .unwrap(),
        )
        .into(),
    ))
}

fn add_hosted(rig: &mut Rig, name: &str, mock: Mock, pins: &[&KeyPair], extra: &str) {
    let pins = json!(pins.iter().map(|key| pin(key)).collect::<Vec<_>>());
    mock.declare(
        &rig.site,
        name,
        "hosted",
        &format!("ca = \"certs/roots.pem\"\npins = {pins}\n{PATIENT}\n{extra}"),
    );
    rig.adopt(name, mock);
}

#[test]
fn a_pin_counts_only_on_a_path_that_validates() {
    let mut rig = Rig::new();
    let root = authority("root", None);
    let rival = authority("rival", None);
    let stranger = authority("stranger", None);
    rig.site
        .write("bundle/certs/roots.pem", root.pem() + &rival.pem());
    let middle = authority("middle", Some(&root));
    let [
        (real, real_key),
        (forged, forged_key),
        (untrusted, untrusted_key),
    ] = [&middle, &rival, &stranger].map(|issuer| leaf("127.0.0.1", issuer));
    let (misnamed, misnamed_key) = leaf("localhost", &root);
    let honest = || presenting(&[&real, middle.as_ref()], &real_key, None);
    let impostor = || {
        presenting(
            &[&forged, &real, middle.as_ref(), root.as_ref()],
            &forged_key,
            None,
        )
    };
    let cases = [
        ("leaf", honest(), vec![&real_key], true),
        ("intermediate", honest(), vec![middle.key()], true),
        ("root", honest(), vec![root.key()], true),
        (
            "several",
            honest(),
            vec![&forged_key, &real_key, rival.key()],
            true,
        ),
        ("wrong", honest(), vec![&forged_key, rival.key()], false),
        (
            "presented",
            impostor(),
            vec![&real_key, middle.key(), root.key()],
            false,
        ),
        ("presented-control", impostor(), vec![rival.key()], true),
        (
            "untrusted",
            presenting(&[&untrusted], &untrusted_key, None),
            vec![&untrusted_key],
            false,
        ),
        (
            "misnamed",
            presenting(&[&misnamed], &misnamed_key, None),
            vec![&misnamed_key],
            false,
        ),
    ]
    .map(|(name, mock, pins, passes)| {
        add_hosted(&mut rig, name, mock, &pins, "");
        (name, passes)
    });
    let host = rig.start();

    let shown = |name: &str| rig.site.json(&["backends", "pin", &rig[name].url])["pins"].clone();
    let path = [
        ("leaf", &real_key),
        ("intermediate", middle.key()),
        ("root", root.key()),
    ];
    assert_eq!(
        shown("leaf"),
        json!(path.map(|(of, key)| json!({"of": of, "pin": pin(key)})))
    );
    assert_eq!(shown("presented")[1]["pin"], pin(rival.key()));
    rig.site
        .run(&["backends", "pin", &rig["untrusted"].url])
        .fails(2, "--ca");
    rig.site.write("stranger.pem", stranger.pem());
    assert!(
        rig.site
            .ok(&[
                "backends",
                "pin",
                &rig["untrusted"].url,
                "--ca",
                "stranger.pem"
            ])
            .contains(&pin(&untrusted_key))
    );

    for (name, passes) in cases {
        let expected = if passes { (200, 1) } else { (503, 0) };
        assert_eq!(
            (host.advise(name, CLEAN).status, rig.count(name)),
            expected,
            "{name}"
        );
    }
    assert!(host.server.log().contains("no pin matches"));
    rig.require_disclosed();
}

#[test]
fn a_hosted_backend_needs_tls_and_a_pin() {
    for (tls, cause) in [(false, "use https"), (true, "needs pins")] {
        let rig = Rig::new();
        let mut mock = if tls { Mock::tls() } else { Mock::plain() };
        mock.pins.clear();
        mock.declare(&rig.site, "vendor", "hosted", "");
        rig.site.run(&["bundle", "sign"]).fails(1, cause);
    }
}

#[test]
fn a_declared_client_certificate_is_presented() {
    let mut rig = Rig::new();
    let root = authority("root", None);
    let [(server, server_key), (client, client_key)] =
        ["127.0.0.1", "gateway"].map(|name| leaf(name, &root));
    rig.site.write("bundle/certs/roots.pem", root.pem());
    rig.site.write("bundle/certs/client.pem", client.pem());
    rig.site
        .write("keys/client.key", client_key.serialize_pem());
    let identity = "client_cert = \"certs/client.pem\"\nclient_key_file = \"keys/client.key\"";
    for (name, extra) in [("known", identity), ("anonymous", "")] {
        add_hosted(
            &mut rig,
            name,
            presenting(&[&server], &server_key, Some(&root)),
            &[&server_key],
            extra,
        );
    }
    let host = rig.start();
    let tried =
        ["known", "anonymous"].map(|name| (host.advise(name, CLEAN).status, rig.count(name)));
    assert_eq!(tried, [(200, 1), (503, 0)]);
}

/// A proxy that counts connections, and tunnels each to this mock whatever it asks for.
fn proxy_to(mock: &Mock) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let target = mock.url.replace("https://", "");
    let url = format!("http://{}", listener.local_addr().unwrap());
    let connections = Arc::<AtomicUsize>::default();
    let counted = connections.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().map_while(Result::ok) {
            counted.fetch_add(1, Ordering::SeqCst);
            BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(&target).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let mut from = from.try_clone().unwrap();
                let mut to = to.try_clone().unwrap();
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    (url, connections)
}

#[test]
fn only_a_signed_proxy_is_used_and_only_for_hosted_backends() {
    let mut rig = Rig::new();
    let (proxy, connections) = proxy_to(rig.mock("vendor", "hosted"));
    rig.mock("own", "server");
    rig.mock("impersonated", "hosted");
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        let value = if name == "no_proxy" { "" } else { &proxy };
        rig.site.env.extend([
            (name.into(), value.into()),
            (name.to_uppercase(), value.into()),
        ]);
    }
    let host = rig.start();
    let connections_after = |name| {
        assert_eq!(host.advise(name, CLEAN).status, 200);
        connections.load(Ordering::SeqCst)
    };
    assert_eq!(["own", "vendor"].map(connections_after), [0, 0]);

    rig.site
        .append("bundle/site.toml", &format!("proxy = \"{proxy}\""));
    host.server.wait_for_bundle(rig.site.sign());
    assert_eq!(["own", "vendor"].map(connections_after), [0, 1]);
    // The proxy takes this one to the wrong server, and the pin still holds.
    assert_eq!(host.advise("impersonated", CLEAN).status, 503);
    assert_eq!([rig.count("vendor"), rig.count("impersonated")], [2, 0]);
}
