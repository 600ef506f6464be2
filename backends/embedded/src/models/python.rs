//! ONNX Runtime as a Python package: fetched by pip, or installed beside the program by its wheel.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use url::Url;

use super::catalogue::{RUNTIME_VERSION, Wheel};
use super::digest::sha256_of;
use crate::error::Error;

/// The runtime's library in the Python environment that holds this program, if it is a pinned one.
pub(super) fn installed_beside_program(wheel: &Wheel) -> Option<PathBuf> {
    let program = std::env::current_exe().ok()?.canonicalize().ok()?;
    let environment = program.parent()?.parent()?;
    // Windows has no folder for each version of Python.
    let mut folders = vec![environment.join("Lib")];
    let versions = environment.join("lib").read_dir().into_iter().flatten();
    folders.extend(versions.flatten().map(|version| version.path()));
    let is_pinned =
        |digest: String| digest == wheel.library_sha256 || wheel.other_pythons.contains(&&*digest);
    folders
        .into_iter()
        .map(|folder| {
            folder
                .join("site-packages/onnxruntime/capi")
                .join(wheel.library)
        })
        .find(|library| sha256_of(library).is_ok_and(is_pinned))
}

/// pip knows a site's own mirror, so no address is needed here.
pub(super) fn download(wheel: &Wheel, into: &Path, proxy: Option<&Url>) -> Result<(), Error> {
    eprintln!("Downloading ONNX Runtime {RUNTIME_VERSION}");
    let platform = wheel.platform.rsplit('.').next().unwrap_or_default();
    let mut pip = Command::new(if cfg!(windows) { "python" } else { "python3" });
    pip.args([
        "-m",
        "pip",
        "download",
        "--quiet",
        "--no-deps",
        "--only-binary=:all:",
    ])
    .args([
        "--python-version=3.12",
        "--abi=cp312",
        "--platform",
        platform,
        "--dest",
    ])
    .arg(into)
    .arg(format!("onnxruntime=={RUNTIME_VERSION}"))
    .stdout(io::stderr());
    if let Some(proxy) = proxy {
        pip.env("PIP_PROXY", proxy.as_str());
    }
    if pip.status().is_ok_and(|status| status.success()) {
        return Ok(());
    }
    let wheel = wheel.file_name();
    Err(Error::Pip { wheel })
}
