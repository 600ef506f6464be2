//! One launch of a sidecar: its files, its port and key, and the process itself.

use std::fs::File;
use std::io::{self, Read};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use decigate_policies::{Launch, PORT_MARK};
use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, Command};

use super::state::Failure;

/// All that a server inherits. The gateway's own secrets are in the rest.
const INHERITED: [&str; 5] = ["PATH", "HOME", "TMPDIR", "LANG", "LD_LIBRARY_PATH"];
/// It leads the server's process group, and ends the group when its input closes. That happens
/// however the gateway ends, so not even `kill -9` leaves an orphan.
const KEEPER: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";
const LAST_WORDS_BYTES: usize = 600;

/// Dropping it ends the server, and whatever that has started.
pub(super) struct Process {
    pub server: Child,
    pub port: u16,
    pub key: String,
    _keeper: Child,
}

impl Process {
    pub fn spawn(launch: &Launch, home: &Path) -> Result<Self, Failure> {
        let program = program(launch, home)?;
        let cannot_start = |error: io::Error| Failure::CannotStart(error.to_string());
        let port = free_port().map_err(cannot_start)?;
        let key = fresh_key().map_err(cannot_start)?;
        let filled = |word: &String| word.replace(PORT_MARK, &port.to_string());

        let mut keeper = Command::new("/bin/sh");
        keeper.args(["-c", KEEPER]).env_clear();
        keeper.stdin(Stdio::piped());
        keeper.stdout(Stdio::null()).stderr(Stdio::null());
        let keeper = spawn_in_group(keeper, None).map_err(cannot_start)?;

        let mut server = Command::new(program);
        server.args(launch.command.iter().skip(1).map(filled));
        server.current_dir(home).kill_on_drop(true).env_clear();
        for name in INHERITED {
            server.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        server.env("HF_HUB_OFFLINE", "1");
        server.envs(launch.env.iter().map(|(name, value)| (name, filled(value))));
        server.env(&launch.key_env, &key);
        server.stdin(Stdio::null());
        server.stdout(Stdio::null()).stderr(Stdio::piped());
        Ok(Self {
            server: spawn_in_group(server, keeper.id()).map_err(cannot_start)?,
            port,
            key,
            _keeper: keeper,
        })
    }
}

/// With no `leader`, the process leads a new group.
#[cfg(unix)]
fn spawn_in_group(mut command: Command, leader: Option<u32>) -> io::Result<Child> {
    let group = leader.map_or(0, u32::cast_signed);
    command.process_group(group).spawn()
}

#[cfg(not(unix))]
fn spawn_in_group(_: Command, _: Option<u32>) -> io::Result<Child> {
    Err(io::Error::other("sidecars need Linux or macOS"))
}

/// Where the program is: on the `PATH`, or with a slash in its name, relative to the deployment.
pub(super) fn program(launch: &Launch, home: &Path) -> Result<PathBuf, Failure> {
    let name = launch.command.first().map_or("", String::as_str);
    let mut folders = vec![home.to_owned()];
    if !name.contains('/') {
        let path = std::env::var_os("PATH").unwrap_or_default();
        folders = std::env::split_paths(&path).collect();
    }
    let mut places = folders.iter().map(|folder| folder.join(name));
    let found = places.find(|place| place.is_file());
    // The server starts in another folder than the gateway did.
    let absolute = found.and_then(|place| std::path::absolute(place).ok());
    absolute.ok_or_else(|| Failure::NotInstalled(name.into()))
}

/// It reads every pinned file, so it blocks.
pub(super) fn check_files(launch: &Launch, home: &Path) -> Result<(), Failure> {
    for (path, pinned) in &launch.files {
        let digest = sha256(&home.join(path)).map_err(|_| Failure::NotInstalled(path.clone()))?;
        if !digest.eq_ignore_ascii_case(pinned) {
            return Err(Failure::FileChanged(path.clone()));
        }
    }
    Ok(())
}

/// Reads until the server closes its error stream, and keeps the end of it in `last_words`.
pub(super) async fn listen(stderr: &mut ChildStderr, last_words: &mut Vec<u8>) {
    let mut chunk = [0; 4096];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        last_words.extend(chunk.iter().take(length));
        last_words.drain(..last_words.len().saturating_sub(LAST_WORDS_BYTES));
    }
}

/// As Linux counts it, and without any process that the server has started.
pub(super) fn resident_mb(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))?;
    let kilobytes: u64 = line.split_whitespace().next()?.parse().ok()?;
    Some(kilobytes / 1024)
}

fn free_port() -> io::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    Ok(listener.local_addr()?.port())
}

fn fresh_key() -> io::Result<String> {
    let mut key = [0; 32];
    getrandom::fill(&mut key).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(key))
}

fn sha256(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut hasher = Sha256::new();
    let mut chunk = vec![0; 1 << 18];
    while let length @ 1.. = file.read(&mut chunk)? {
        hasher.update(chunk.get(..length).unwrap_or_default());
    }
    Ok(hex::encode(hasher.finalize()))
}
