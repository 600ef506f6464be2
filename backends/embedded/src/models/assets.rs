//! The per-user cache of model files and the runtime. Nothing is parsed before its SHA-256 is
//! checked.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use decigate_policies::Duty;
use decigate_remote::egress::Downloads;
use indicatif::{ProgressBar, ProgressStyle};
use url::Url;

use super::catalogue::{Listing, PinnedFile, Wheel};
use super::digest::sha256_of;
use super::python;
use crate::error::Error;

const HUB: &str = "https://huggingface.co";

#[derive(Clone, Debug)]
pub struct Assets(PathBuf);

impl Assets {
    /// `DECIGATE_ASSETS`; else an `assets` folder that came with the program; else the user's
    /// cache.
    pub fn locate() -> Result<Self, Error> {
        if let Some(folder) = std::env::var_os("DECIGATE_ASSETS") {
            return Ok(Self(folder.into()));
        }
        if let Some(folder) = shipped() {
            return Ok(Self(folder));
        }
        let cache = dirs::cache_dir().ok_or(Error::NoCacheFolder)?;
        Ok(Self(cache.join("decigate")))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Named by content, so that two pins of one name can stand side by side.
    pub fn folder(&self, listing: &Listing) -> PathBuf {
        self.0.join("models").join(format!(
            "{}-{}",
            listing.name,
            listing.digest().chars().take(12).collect::<String>()
        ))
    }

    /// Whether every file is there. It reads none of them.
    pub fn holds(&self, listing: &Listing) -> bool {
        let folder = self.folder(listing);
        listing
            .files
            .iter()
            .all(|file| folder.join(&file.name).is_file())
    }

    /// The model's folder, once every file in it has its pinned digest.
    pub fn verified(&self, listing: &Listing) -> Result<PathBuf, Error> {
        let folder = self.folder(listing);
        listing.files.iter().try_for_each(|file| {
            check(
                &folder.join(&file.name),
                &file.sha256,
                &listing.pull_command(),
            )
        })?;
        Ok(folder)
    }

    pub fn verified_runtime(&self) -> Result<PathBuf, Error> {
        let wheel = Wheel::for_this_machine()?;
        let library = self.0.join("runtime").join(wheel.library);
        let fix = format!("decigate models pull {}", Duty::Safeguards.model());
        match check(&library, wheel.library_sha256, &fix) {
            Ok(()) => Ok(library),
            Err(error) => python::installed_beside_program(wheel).ok_or(error),
        }
    }

    /// Installs a model's missing or corrupt files, from the folder `from` or else from its
    /// publisher.
    pub async fn pull(
        &self,
        listing: &Listing,
        from: Option<&Path>,
        proxy: Option<&Url>,
    ) -> Result<(), Error> {
        // Assets that came with the program may be read-only, and the lock is a write.
        if self.verified(listing).is_ok() {
            return Ok(());
        }
        let folder = self.folder(listing);
        let _lock = lock(&folder)?;
        for file in listing
            .files
            .iter()
            .filter(|file| !has_digest(&folder.join(&file.name), &file.sha256))
        {
            let partial = folder.join(format!("{}.partial", file.name));
            let target = folder.join(&file.name);
            match (from, &file.published) {
                (Some(from), _) => drop(fs::copy(find(from, file)?, &partial)?),
                (None, Some(path)) => {
                    require_network()?;
                    let downloaded = download(path, &partial, &file.name, proxy).await;
                    downloaded.map_err(|cause| Error::Download {
                        file: file.name.clone(),
                        model: listing.name.clone(),
                        cause: Box::new(cause),
                    })?;
                }
                (None, None) => {
                    return Err(Error::NotPublished {
                        model: listing.name.clone(),
                        fix: listing.pull_command(),
                    });
                }
            }
            install(&partial, &target, &file.sha256)?;
        }
        Ok(())
    }

    /// Deletes a model's files, and returns whether it had any.
    pub fn remove(&self, listing: &Listing) -> Result<bool, Error> {
        let folder = self.folder(listing);
        if !folder.exists() {
            return Ok(false);
        }
        fs::remove_dir_all(&folder).map_err(|error| Error::Unwritable {
            folder,
            cause: error.to_string(),
        })?;
        Ok(true)
    }

    /// Installs the runtime library, from the folder `from` or else from Microsoft's wheel, fetched
    /// by pip.
    pub fn pull_runtime(&self, from: Option<&Path>, proxy: Option<&Url>) -> Result<(), Error> {
        if self.verified_runtime().is_ok() {
            return Ok(());
        }
        let wheel = Wheel::for_this_machine()?;
        let folder = self.0.join("runtime");
        let _lock = lock(&folder)?;
        // Another pull may have finished while this one waited.
        if self.verified_runtime().is_ok() {
            return Ok(());
        }
        let partial = folder.join("library.partial");
        let scratch = tempfile::tempdir_in(&folder)?;
        let pinned = |name: &str, sha256: &str| PinnedFile {
            name: name.into(),
            sha256: sha256.into(),
            published: None,
        };
        if let Some(library) =
            from.and_then(|from| find(from, &pinned(wheel.library, wheel.library_sha256)).ok())
        {
            fs::copy(library, &partial)?;
        } else {
            if from.is_none() {
                require_network()?;
                python::download(wheel, scratch.path(), proxy)?;
            }
            let archive = File::open(find(
                from.unwrap_or(scratch.path()),
                &pinned(&wheel.file_name(), wheel.sha256),
            )?)?;
            let mut archive = zip::ZipArchive::new(archive).map_err(io::Error::from)?;
            let mut library = archive
                .by_name(&format!("onnxruntime/capi/{}", wheel.library))
                .map_err(io::Error::from)?;
            io::copy(&mut library, &mut File::create(&partial)?)?;
        }
        install(&partial, &folder.join(wheel.library), wheel.library_sha256)
    }
}

/// The `assets` folder beside the program's `bin`, if it holds the runtime.
fn shipped() -> Option<PathBuf> {
    let program = std::env::current_exe().ok()?;
    let folder = program.parent()?.parent()?.join("assets");
    folder.join("runtime").is_dir().then_some(folder)
}

fn has_digest(path: &Path, sha256: &str) -> bool {
    sha256_of(path).is_ok_and(|found| found == sha256)
}

fn check(path: &Path, sha256: &str, fix: &str) -> Result<(), Error> {
    let file = file_name(path);
    let fix = fix.into();
    match sha256_of(path) {
        Ok(found) if found == sha256 => Ok(()),
        Ok(_) => Err(Error::CorruptFile { file, fix }),
        Err(_) => Err(Error::MissingFile { file, fix }),
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

fn install(partial: &Path, target: &Path, sha256: &str) -> Result<(), Error> {
    if has_digest(partial, sha256) {
        return Ok(fs::rename(partial, target)?);
    }
    fs::remove_file(partial)?;
    let file = file_name(target);
    Err(Error::Discarded { file })
}

/// Keeps two pulls from writing one file.
fn lock(folder: &Path) -> Result<File, Error> {
    let cannot = |error: io::Error| Error::Unwritable {
        folder: folder.into(),
        cause: error.to_string(),
    };
    let file = fs::create_dir_all(folder)
        .and_then(|()| File::create(folder.join(".lock")))
        .map_err(cannot)?;
    file.lock()?;
    Ok(file)
}

/// Looks under `root` for the file, by its own or its published name.
fn find(root: &Path, file: &PinnedFile) -> Result<PathBuf, Error> {
    let names = [
        Some(file.name.as_str()),
        file.published
            .as_deref()
            .and_then(|path| path.rsplit('/').next()),
    ];
    let mut folders = vec![(root.to_owned(), 0)];
    while let Some((folder, depth)) = folders.pop() {
        for path in fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
        {
            if path.is_dir() && depth < 4 {
                folders.push((path, depth + 1));
            } else if names.iter().flatten().any(|name| path.ends_with(name))
                && has_digest(&path, &file.sha256)
            {
                return Ok(path);
            }
        }
    }
    let name = names.into_iter().flatten().last().unwrap_or_default();
    Err(Error::NotInFolder {
        folder: root.into(),
        file: name.into(),
        sha256: file.sha256.clone(),
    })
}

async fn download(
    path: &str,
    partial: &Path,
    name: &str,
    proxy: Option<&Url>,
) -> Result<(), Error> {
    let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| HUB.into());
    let url: Url = format!("{}/{path}", hub.trim_end_matches('/'))
        .parse()
        .map_err(|_| Error::BadEndpoint)?;
    let mut file = File::options().create(true).append(true).open(partial)?;
    let (mut response, offset) = Downloads::new(proxy, &url)?
        .get(url, file.seek(io::SeekFrom::End(0))?)
        .await?;
    file.set_len(offset)?;
    eprintln!("Downloading {name}");
    let style = ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes} {eta}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(offset + response.content_length().unwrap_or(0))
        .with_style(style)
        .with_position(offset);
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(decigate_remote::Error::from)?
    {
        file.write_all(&chunk)?;
        bar.inc(chunk.len() as u64);
    }
    bar.finish_and_clear();
    Ok(())
}

fn require_network() -> Result<(), Error> {
    if std::env::var_os("DECIGATE_OFFLINE").is_some_and(|value| value == "1") {
        return Err(Error::Offline);
    }
    Ok(())
}
