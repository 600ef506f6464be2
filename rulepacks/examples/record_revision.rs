//! Prints the record of the shipped packs, which lets a later version update a site's copies.
//!
//! Before the first change to released packs, save its output as `packs/revisions/N.txt`, add that
//! file to `EARLIER` in `src/update/mod.rs`, and raise `revision` in `packs/terms.toml`.

use decigate_rulepacks::{SHIPPED, UpdateError, revision_record};

fn main() -> Result<(), UpdateError> {
    print!("{}", revision_record(SHIPPED)?);
    Ok(())
}
