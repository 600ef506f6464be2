use std::net::SocketAddr;

use reqwest::dns::Resolve;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

fn backend(locality: &str, url: &str) -> Backend {
    serde_json::from_value(
        serde_json::json!({"kind": "systemone", "model": "m", "locality": locality, "url": url}),
    )
    .unwrap()
}

fn answering(addresses: &[&str]) -> Lookup {
    let addresses: Vec<_> = addresses
        .iter()
        .map(|ip| SocketAddr::new(ip.parse().unwrap(), 0))
        .collect();
    Arc::new(move |_| Box::pin(std::future::ready(Ok(addresses.clone()))))
}

/// Only the resolver runs here, so none of these addresses is dialled.
#[tokio::test]
async fn a_vendors_host_cannot_pass_as_a_clinic() {
    let resolve = async |locality, addresses: &[&str]| {
        let vetted = Vetted {
            backend: backend(locality, "https://model.test"),
            lookup: answering(addresses),
        };
        let found = vetted.resolve("model.test".parse().unwrap()).await.ok()?;
        Some(
            found
                .map(|address| address.ip().to_string())
                .collect::<Vec<_>>(),
        )
    };
    assert_eq!(resolve("clinic", &["203.0.113.7"]).await, None);
    assert_eq!(resolve("device", &["10.0.0.7"]).await, None);
    assert_eq!(
        resolve("clinic", &["203.0.113.7", "10.0.0.7"])
            .await
            .unwrap(),
        ["10.0.0.7"]
    );
    assert_eq!(
        resolve("hosted", &["203.0.113.7"]).await.unwrap(),
        ["203.0.113.7"]
    );
}

#[tokio::test]
async fn the_line_dials_what_the_vetted_resolver_allows() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!(
        "http://model.test:{}/",
        listener.local_addr().unwrap().port()
    );
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        assert!(socket.read(&mut [0; 1024]).await.unwrap() > 0);
        socket
            .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok")
            .await
            .unwrap();
    });
    let post = async |locality| {
        let backend = backend(locality, &url);
        let lookup = answering(&["127.0.0.1"]);
        let line = BackendLine::with_lookup(
            &backend,
            url.parse().unwrap(),
            None,
            Credentials::default(),
            lookup,
        )
        .unwrap();
        line.post(Bytes::new(), Arc::new(|| true), Duration::from_secs(30))
            .await
    };
    // No address suits a hosted backend without TLS.
    assert!(matches!(post("hosted").await, Err(Fault::Outage { .. })));
    assert_eq!(post("device").await.unwrap(), "ok");
}
