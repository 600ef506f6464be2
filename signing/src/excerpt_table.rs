//! What every tenant's excerpt holds. The table is a file of the bundle, so a later release cuts
//! the same excerpts without knowing how they were chosen.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use blake3::Hash;
use serde::{Deserialize, Serialize};

use crate::merkle::Tree;
use crate::proof::{self, Proof};
use crate::{Error, Files};

/// Hidden files are never read from `bundle/`, so no officer's file can have this path.
pub const EXCERPT_TABLE: &str = ".excerpts.json";
const DAMAGED: Error = Error::Malformed("table of excerpts");

/// One file of an excerpt.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Part {
    /// The bundle's file at `source`, as it is.
    Copy { path: String, source: String },
    /// These pieces with the tenant's name between them, so that one part serves many tenants.
    Text { path: String, text: Vec<String> },
}

/// The place of a [`Part`] in its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PartId(usize);

/// Gathers a table. A part that many tenants get is kept once.
#[derive(Default)]
pub struct TableBuilder {
    parts: Vec<Part>,
    ids: HashMap<Part, PartId>,
    tenants: BTreeMap<String, BTreeSet<PartId>>,
}

#[derive(Serialize, Deserialize)]
pub struct Table {
    /// Salts are made from it. No excerpt holds it.
    seed: [u8; 32],
    parts: Vec<Part>,
    /// The parts of every excerpt.
    common: BTreeSet<PartId>,
    /// Each excerpt's other parts.
    tenants: BTreeMap<String, BTreeSet<PartId>>,
}

impl Part {
    pub fn text(path: impl Into<String>, text: String) -> Self {
        Self::Text {
            path: path.into(),
            text: vec![text],
        }
    }

    fn path(&self) -> &str {
        let (Self::Copy { path, .. } | Self::Text { path, .. }) = self;
        path
    }

    fn content<'a>(&self, tenant: &str, files: &'a Files) -> Result<Cow<'a, [u8]>, Error> {
        match self {
            Self::Copy { source, .. } => Ok(files.get(source).ok_or(DAMAGED)?.into()),
            Self::Text { text, .. } => Ok(text.join(tenant).into_bytes().into()),
        }
    }

    fn names_the_tenant(&self) -> bool {
        matches!(self, Self::Text { text, .. } if text.len() > 1)
    }
}

impl TableBuilder {
    pub fn part(&mut self, part: Part) -> PartId {
        *self.ids.entry(part).or_insert_with_key(|part| {
            self.parts.push(part.clone());
            PartId(self.parts.len() - 1)
        })
    }

    pub fn add(&mut self, tenant: &str, parts: BTreeSet<PartId>) {
        self.tenants.insert(tenant.into(), parts);
    }

    /// `secret` is something that every signer has, and that no tenant can guess.
    pub fn finish(mut self, secret: &[u8]) -> Table {
        let mut common = self.tenants.values().next().cloned().unwrap_or_default();
        for own in self.tenants.values() {
            common.retain(|part| own.contains(part));
        }
        for own in self.tenants.values_mut() {
            own.retain(|part| !common.contains(part));
        }
        Table {
            seed: blake3::derive_key("decigate excerpt salts v1", secret),
            parts: self.parts,
            common,
            tenants: self.tenants,
        }
    }
}

impl Table {
    /// The table among a bundle's files. A bundle of an earlier release has none.
    pub(crate) fn of(files: &Files) -> Result<Option<Self>, Error> {
        let read = |bytes: &Vec<u8>| serde_json::from_slice(bytes).map_err(|_| DAMAGED);
        files.get(EXCERPT_TABLE).map(read).transpose()
    }

    pub fn add_to(&self, files: &mut Files) -> Result<(), Error> {
        let bytes = serde_json::to_vec(self).map_err(|_| DAMAGED)?;
        files.insert(EXCERPT_TABLE.into(), bytes);
        Ok(())
    }

    /// A tenant's excerpt of the bundle's files. It is empty for a tenant that the table lacks.
    pub fn cut(&self, tenant: &str, files: &Files) -> Result<Files, Error> {
        let mut cut = Files::new();
        for id in self.ids_of(tenant) {
            let part = self.parts.get(id).ok_or(DAMAGED)?;
            cut.insert(part.path().into(), part.content(tenant, files)?.into());
        }
        Ok(cut)
    }

    pub(crate) fn proof(&self, tenant: &str, files: &Files) -> Result<Option<Proof>, Error> {
        let Some(index) = self.tenants.keys().position(|name| name == tenant) else {
            return Ok(None);
        };
        let path = self.tree(files)?.path(index);
        Ok(Some(Proof {
            tenant: tenant.into(),
            salt: self.salt(tenant).to_string(),
            path: path.iter().map(Hash::to_string).collect(),
        }))
    }

    pub(crate) fn tree(&self, files: &Files) -> Result<Tree, Error> {
        let mut hashed = Vec::new();
        for part in &self.parts {
            hashed.push((part, blake3::hash(&part.content("", files)?)));
        }
        let mut leaves = Vec::new();
        for tenant in self.tenants.keys() {
            let mut hashes = BTreeMap::new();
            for id in self.ids_of(tenant) {
                let &(part, mut hash) = hashed.get(id).ok_or(DAMAGED)?;
                if part.names_the_tenant() {
                    hash = blake3::hash(&part.content(tenant, files)?);
                }
                hashes.insert(part.path(), hash);
            }
            leaves.push(proof::leaf(&self.salt(tenant), tenant, &hashes));
        }
        Ok(Tree::new(leaves))
    }

    fn ids_of(&self, tenant: &str) -> impl Iterator<Item = usize> {
        let own = self.tenants.get(tenant).into_iter();
        own.flat_map(|own| own.union(&self.common)).map(|id| id.0)
    }

    fn salt(&self, tenant: &str) -> Hash {
        blake3::keyed_hash(&self.seed, tenant.as_bytes())
    }
}
