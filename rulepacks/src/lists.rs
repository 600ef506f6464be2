//! Numbered lists of ids, packed end to end so that a scan touches little memory.

/// A pack's size limit keeps every id and offset within 32 bits.
pub(crate) struct Lists {
    ids: Vec<u32>,
    /// Where each list starts, and where the last one ends.
    bounds: Vec<u32>,
}

impl Default for Lists {
    fn default() -> Self {
        Self {
            ids: Vec::new(),
            bounds: vec![0],
        }
    }
}

impl Lists {
    pub fn push(&mut self, list: &[usize]) {
        self.ids.extend(list.iter().map(|&id| id as u32));
        self.bounds.push(self.ids.len() as u32);
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn get(&self, index: usize) -> impl Iterator<Item = usize> {
        self.list(index).iter().map(|&id| id as usize)
    }

    /// Whether a sorted list holds an id.
    pub fn holds(&self, index: usize, id: u32) -> bool {
        self.list(index).binary_search(&id).is_ok()
    }

    fn list(&self, index: usize) -> &[u32] {
        let ids = match self.bounds.get(index..) {
            Some(&[start, end, ..]) => self.ids.get(start as usize..end as usize),
            _ => None,
        };
        ids.unwrap_or_default()
    }
}
