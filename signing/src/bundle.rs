//! `bundle.signed`: a DSSE envelope over one manifest, with the files that it covers beside it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::files::{Content, decode, encode};
use crate::{
    EXCERPT_TABLE, Envelope, Error, Excerpt, Files, Manifest, Payload, Table, Trust, VerifiedFiles,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SignedBundle {
    #[serde(flatten)]
    pub envelope: Envelope,
    files: BTreeMap<String, Content>,
}

impl SignedBundle {
    /// A bundle that still needs its signatures.
    pub fn new(manifest: &Manifest, files: Files) -> Result<Self, Error> {
        Ok(Self {
            envelope: Envelope::new(manifest)?,
            files: encode(files),
        })
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        serde_json::from_slice(bytes).map_err(|_| Error::Malformed(Manifest::NAME))
    }

    pub fn verify(self, trust: &Trust) -> Result<VerifiedFiles, Error> {
        let (manifest, signers) = Manifest::verify(&self.envelope, trust)?;
        let mut files = decode(self.files);
        if let Some((path, _)) = files
            .iter()
            .find(|(path, content)| !manifest.covers(path, content))
        {
            return Err(Error::Altered(format!(
                "{} is not what was signed",
                path.escape_default()
            )));
        }
        if files.len() != manifest.files.len() {
            return Err(Error::Altered("a file is missing".into()));
        }
        files.remove(EXCERPT_TABLE);
        Ok(VerifiedFiles {
            manifest,
            digest: self.envelope.digest(),
            signers,
            files,
        })
    }

    /// One tenant's excerpt, if the officers signed one. Nothing is verified here.
    pub fn excerpt(self, tenant: &str) -> Result<Option<Excerpt>, Error> {
        let files = decode(self.files);
        let Some(table) = Table::of(&files)? else {
            return Ok(None);
        };
        let Some(proof) = table.proof(tenant, &files)? else {
            return Ok(None);
        };
        Ok(Some(Excerpt {
            envelope: self.envelope,
            proof,
            files: encode(table.cut(tenant, &files)?),
        }))
    }
}
