//! The digest by which a file is pinned.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use sha2::{Digest, Sha256};

pub fn sha256_of(path: &Path) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 18, File::open(path)?);
    let mut hasher = Sha256::new();
    while let chunk = reader.fill_buf()?
        && let length @ 1.. = chunk.len()
    {
        hasher.update(chunk);
        reader.consume(length);
    }
    Ok(hex::encode(hasher.finalize()))
}
