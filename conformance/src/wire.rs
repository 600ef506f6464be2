//! A bare connection to a server, for a client that hangs up, stalls or does not read.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use reqwest::RequestBuilder;
use tokio::net::TcpSocket;

use crate::{RUNTIME, Server};

/// Small, so that a reply which is not read soon backs up into the server.
const RECEIVE_BUFFER: u32 = 4096;

/// Dropping it closes the connection.
pub struct Wire(TcpStream);

impl Wire {
    /// Connects, and sends nothing.
    pub fn open(server: &Server) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(RECEIVE_BUFFER).unwrap();
        let address = ([127, 0, 0, 1], server.port).into();
        let connected = RUNTIME.block_on(socket.connect(address)).unwrap();
        let stream = connected.into_std().unwrap();
        stream.set_nonblocking(false).unwrap();
        stream.set_nodelay(true).unwrap();
        // The limit is there to end a broken test.
        let limit = Duration::from_secs(120);
        stream.set_read_timeout(Some(limit)).unwrap();
        Self(stream)
    }

    /// Connects, and sends a whole request.
    pub fn sending(server: &Server, request: RequestBuilder) -> Self {
        let mut wire = Self::open(server);
        wire.send(&Self::head_and_body(request).concat());
        wire
    }

    /// A request as HTTP/1.1 spells it.
    pub fn head_and_body(request: RequestBuilder) -> [Vec<u8>; 2] {
        let request = request.build().unwrap();
        let body = match request.body() {
            Some(body) => body.as_bytes().unwrap(),
            None => &[],
        };
        let url = request.url();
        let mut head = format!("{} {} HTTP/1.1\r\n", request.method(), url.path());
        head += &format!("host: {}\r\n", url.authority());
        for (name, value) in request.headers() {
            head += &format!("{name}: {}\r\n", value.to_str().unwrap());
        }
        head += &format!("content-length: {}\r\n\r\n", body.len());
        [head.into_bytes(), body.to_vec()]
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    /// Says that nothing more will be sent, and goes on listening.
    pub fn half_close(&self) {
        self.0.shutdown(Shutdown::Write).unwrap();
    }

    /// Ends the connection with a reset, as the system does for a process that is killed.
    pub fn reset(self) {
        TcpSocket::from_std_stream(self.0)
            .set_zero_linger()
            .unwrap();
    }

    /// Reads the head of the next reply and none of its body, and returns its status.
    pub fn status(&mut self) -> u16 {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let mut byte = [0];
            self.0.read_exact(&mut byte).unwrap();
            head.extend(byte);
        }
        let head = String::from_utf8(head).unwrap();
        head.split(' ').nth(1).unwrap().parse().unwrap()
    }

    /// All that comes until the server hangs up.
    pub fn rest(mut self) -> String {
        let mut bytes = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut bytes) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
        String::from_utf8_lossy(&bytes).into()
    }

    /// Throws away what has arrived, and says whether the server has yet to hang up.
    pub fn is_open(&mut self) -> bool {
        self.0.set_nonblocking(true).unwrap();
        let ended = self.0.read_to_end(&mut Vec::new());
        self.0.set_nonblocking(false).unwrap();
        ended.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Finds out without reading: a server that has hung up answers an empty line with a reset.
    pub fn is_cut_off(&mut self) -> bool {
        self.0.write_all(b"\r\n").is_err()
    }
}
