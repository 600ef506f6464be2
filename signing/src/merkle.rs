//! Merkle trees, which let one signature vouch for many statements that are shown one at a time.

use blake3::{Hash, Hasher};

/// Every level of a tree, from the leaves up.
pub struct Tree(Vec<Vec<Hash>>);

/// The hash of one statement. It can never equal that of an inner node.
pub fn leaf(statement: &[u8]) -> Hash {
    Hasher::new().update(&[0]).update(statement).finalize()
}

/// The root that a leaf and its path lead to.
pub fn root_from(leaf: Hash, path: &[Hash]) -> Hash {
    path.iter().fold(leaf, |hash, sibling| node(&hash, sibling))
}

impl Tree {
    pub fn new(leaves: Vec<Hash>) -> Self {
        let mut levels = vec![leaves];
        while let Some(level) = levels.last()
            && level.len() > 1
        {
            let (pairs, odd) = level.as_chunks();
            let joined = pairs.iter().map(|[left, right]| node(left, right));
            levels.push(joined.chain(odd.iter().copied()).collect());
        }
        Self(levels)
    }

    /// A tree with no leaves has a root that no path leads to.
    pub fn root(&self) -> Hash {
        let top = self.0.last().and_then(|level| level.first());
        top.copied().unwrap_or(Hash::from_bytes([0; 32]))
    }

    /// The siblings on the way from the leaf at `index` to the root.
    pub fn path(&self, mut index: usize) -> Vec<Hash> {
        let mut path = Vec::new();
        for level in &self.0 {
            path.extend(level.get(index ^ 1));
            index /= 2;
        }
        path
    }
}

/// The lesser hash comes first, so a path need not say left or right, and shows no position.
fn node(one: &Hash, other: &Hash) -> Hash {
    let one = one.as_bytes();
    let other = other.as_bytes();
    let mut hasher = Hasher::new();
    hasher.update(&[1]);
    hasher.update(one.min(other));
    hasher.update(one.max(other));
    hasher.finalize()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_path_leads_its_own_leaf_to_the_root_and_no_other() {
        for size in 1..20 {
            let leaves: Vec<_> = (0..size).map(|number| leaf(&[number])).collect();
            let tree = Tree::new(leaves.clone());
            for (index, own) in leaves.into_iter().enumerate() {
                assert_eq!(root_from(own, &tree.path(index)), tree.root());
                assert_ne!(root_from(leaf(b"other"), &tree.path(index)), tree.root());
            }
        }
    }
}
