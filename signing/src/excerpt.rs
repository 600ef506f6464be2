//! One tenant's part of a bundle, with the proof that the officers signed exactly that part.

use std::collections::BTreeMap;

use blake3::Hash;
use serde::{Deserialize, Serialize};

use crate::files::{Content, decode};
use crate::proof::{Proof, leaf};
use crate::{Envelope, Error, Files, Manifest, Trust, VerifiedFiles, merkle};

/// Stands for the tenant in the excerpt that holds every tenant's rules.
pub const EVERYONE: &str = "*";
const NAME: &str = "excerpt";

/// What a device gets in place of `bundle.signed`. The envelope is the whole bundle's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Excerpt {
    #[serde(flatten)]
    pub envelope: Envelope,
    pub proof: Proof,
    pub(crate) files: BTreeMap<String, Content>,
}

impl Excerpt {
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        serde_json::from_slice(bytes).map_err(|_| Error::Malformed(NAME))
    }

    /// As [`crate::SignedBundle::verify`].
    pub fn verify(self, trust: &Trust) -> Result<VerifiedFiles, Error> {
        let (manifest, signers) = Manifest::verify(&self.envelope, trust)?;
        let digest = self.envelope.digest();
        let (proof, files) = self.into_parts();
        let hashes = files
            .iter()
            .map(|(path, content)| (path.as_str(), blake3::hash(content)));
        proof.verify(&manifest, &hashes.collect())?;
        Ok(VerifiedFiles {
            manifest,
            digest,
            signers,
            files,
        })
    }

    /// Nothing here has been verified.
    pub fn into_parts(self) -> (Proof, Files) {
        (self.proof, decode(self.files))
    }
}

impl Proof {
    /// Checks that these files, given as hashes by path, are all of the tenant's excerpt.
    pub fn verify(&self, manifest: &Manifest, files: &BTreeMap<&str, Hash>) -> Result<(), Error> {
        let parse = |hex: &String| Hash::from_hex(hex).map_err(|_| Error::Malformed(NAME));
        let path: Vec<_> = self.path.iter().map(parse).collect::<Result<_, _>>()?;
        let leaf = leaf(&parse(&self.salt)?, &self.tenant, files);
        let root = merkle::root_from(leaf, &path).to_string();
        if manifest.excerpts == Some(root) {
            Ok(())
        } else {
            Err(Error::ExcerptAltered)
        }
    }
}
