//! One connection, in HTTP/1.1 or HTTP/2, from its handshake to its end.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::http::header::HOST;
use axum::http::{Method, Request};
use axum::response::Response;
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use crate::transport::{Busy, Connection, Lingering, Overstay, Place, WRITE_TIMEOUT};

const MAX_HEAD: u32 = 64 << 10;
/// What an HTTP/1.1 connection may buffer outside its tenant's budget.
const MAX_BUFFER: usize = 2 * MAX_HEAD as usize;
/// How an HTTP/2 client begins, with or without TLS.
const HTTP2_PREFACE: &[u8] = b"PRI ";
const MAX_STREAMS: u32 = 128;
/// What one HTTP/2 request may buffer outside its tenant's budget.
const STREAM_WINDOW: u32 = 64 << 10;

pub(crate) struct Conversation {
    pub place: Place,
    pub router: Router,
    /// What a graceful stop waits for.
    pub tasks: TaskTracker,
}

impl Conversation {
    // Spawned here, and not in an `async fn`, so that only this crate compiles the HTTP server.
    pub fn start(self, tls: Option<TlsAcceptor>) {
        self.tasks.clone().spawn(self.run(tls));
    }

    /// Serves until the connection ends, or must close and has no request in hand.
    async fn run(self, tls: Option<TlsAcceptor>) {
        let connection = &self.place.connection;
        let opening = async {
            let stream = match tls {
                None => Either::Left(connection.socket()),
                Some(tls) => Either::Right(Box::new(tls.accept(connection.socket()).await?)),
            };
            let mut stream = BufReader::with_capacity(1024, stream);
            let is_http2 = stream.fill_buf().await?.starts_with(HTTP2_PREFACE);
            io::Result::Ok((stream, is_http2))
        };
        let opened = tokio::select! {
            biased;
            opened = opening => opened,
            _ = self.place.overstays() => return,
            () = connection.asked_to_close() => return,
        };
        match opened {
            Ok((stream, false)) => self.in_http1(stream).await,
            Ok((stream, true)) => Box::pin(self.in_http2(stream)).await,
            Err(_) => {}
        }
    }

    async fn in_http1(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let connection = &self.place.connection;
        let service = service_fn(|request| {
            let busy = connection.activity.begin();
            let answering = answer(connection.clone(), self.router.clone(), request);
            async move { io::Result::Ok(answering.await?.map(|body| holding(body, busy))) }
        });
        let serving = http1::Builder::new()
            .header_read_timeout(None)
            .max_header_size(MAX_HEAD as usize)
            .max_buf_size(MAX_BUFFER)
            // Invariant 1: a whole request is decided even if its client closes at once.
            .half_close(true)
            .serve_connection(TokioIo::new(stream), service);
        self.until_closed(serving, http1::Connection::graceful_shutdown)
            .await;
    }

    async fn in_http2(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let connection = &self.place.connection;
        connection.activity.multiplex();
        let service = service_fn(|request| {
            let busy = connection.activity.begin();
            // Requests that the client has cancelled no longer count as its streams.
            if connection.activity.requests() > 2 * MAX_STREAMS as usize {
                connection.ask_to_close();
            }
            let answering = answer(connection.clone(), self.router.clone(), request);
            let connection = connection.clone();
            // Invariant 1: on a task of its own, a request outlives its cancelled stream.
            let answering = self.tasks.spawn(async move {
                let response = answering.await?;
                io::Result::Ok(response.map(|body| pumped(body, busy, connection)))
            });
            async move { answering.await? }
        });
        let serving = http2::Builder::new(TokioExecutor::new())
            .max_header_list_size(MAX_HEAD)
            .max_concurrent_streams(MAX_STREAMS)
            .initial_stream_window_size(STREAM_WINDOW)
            // Invariant 17: a request that waits for its budget holds up none beside it.
            .initial_connection_window_size(2 * MAX_STREAMS * STREAM_WINDOW)
            .serve_connection(TokioIo::new(Lingering::new(stream)), service);
        self.until_closed(serving, http2::Connection::graceful_shutdown)
            .await;
    }

    async fn until_closed<S: Future>(&self, serving: S, finish: impl FnOnce(Pin<&mut S>)) {
        let connection = &self.place.connection;
        let mut serving = pin!(serving);
        tokio::select! {
            // A request that has arrived is read first, and may show a key.
            biased;
            _ = serving.as_mut() => return,
            () = connection.asked_to_close() => {}
            overstay = self.place.overstays() => match overstay {
                Overstay::SlowHeaders => return,
                Overstay::Idle => {}
            },
        }
        if connection.is_stranger() {
            return;
        }
        finish(serving.as_mut());
        tokio::select! {
            biased;
            _ = serving => {}
            () = connection.drained() => {}
        }
    }
}

async fn answer(
    connection: Arc<Connection>,
    router: Router,
    mut request: Request<Incoming>,
) -> io::Result<Response> {
    // HTTP/2 names the host in the URI.
    let authority = request.uri().authority();
    if let Some(host) = authority.and_then(|host| host.as_str().parse().ok()) {
        request.headers_mut().entry(HOST).or_insert(host);
    }
    let only_reads = request.method() == Method::GET;
    request.extensions_mut().insert(connection.clone());
    let responding = router.oneshot(request);
    let response = if only_reads {
        connection.unless_abandoned(responding).await
    } else {
        Some(responding.await)
    };
    match response {
        Some(Ok(response)) => Ok(response),
        None => Err(io::ErrorKind::ConnectionAborted.into()),
    }
}

/// A connection is not idle while a reply is streaming, however quietly.
fn holding(body: Body, busy: Busy) -> Body {
    if body.size_hint().exact().is_some() {
        return body;
    }
    Body::new(body.map_err(move |error| {
        let _held = &busy;
        error
    }))
}

/// As [`holding`]. An HTTP/2 client can stop taking one stream while its socket stays live, so a
/// stream has a write timeout of its own.
fn pumped(mut body: Body, busy: Busy, connection: Arc<Connection>) -> Body {
    if body.size_hint().exact().is_some() {
        return body;
    }
    let (sender, mut frames) = mpsc::channel(1);
    tokio::spawn(async move {
        let _held = busy;
        loop {
            let frame = tokio::select! {
                frame = body.frame() => frame,
                () = sender.closed() => return,
            };
            let is_end = frame.is_none();
            match timeout(WRITE_TIMEOUT, sender.send(frame)).await {
                Ok(Ok(())) if !is_end => {}
                Ok(_) => return,
                Err(_) => return connection.ask_to_close(),
            }
        }
    });
    // A stream that was cut must not look whole.
    let cut = || {
        Some(Err(axum::Error::new(io::Error::from(
            io::ErrorKind::TimedOut,
        ))))
    };
    let frames = stream::poll_fn(move |context| {
        frames
            .poll_recv(context)
            .map(|sent| sent.unwrap_or_else(cut))
    });
    Body::new(StreamBody::new(frames.fuse()))
}
