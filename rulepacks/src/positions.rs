//! Ascending positions in a text, searched in constant time however long the text is.

/// One entry of the directory covers this many letters.
const STRIDE: usize = 64;

/// The scanner refuses a text whose positions do not fit 32 bits.
#[derive(Default)]
pub(crate) struct Positions {
    all: Vec<u32>,
    /// For each stride, how many positions come before it.
    directory: Vec<u32>,
}

impl Positions {
    pub fn new(all: Vec<u32>) -> Self {
        let strides = all.last().map_or(0, |&last| last as usize / STRIDE + 1);
        let mut directory = Vec::with_capacity(strides);
        for (index, &position) in all.iter().enumerate() {
            while directory.len() <= position as usize / STRIDE {
                directory.push(index as u32);
            }
        }
        Self { all, directory }
    }

    /// How many positions come before `at`.
    pub fn rank(&self, at: usize) -> usize {
        let Some(&skipped) = self.directory.get(at / STRIDE) else {
            return self.all.len();
        };
        let skipped = skipped as usize;
        let rest = self.all.iter().skip(skipped);
        skipped + rest.take_while(|&&next| (next as usize) < at).count()
    }

    /// The positions at or after `at`.
    pub fn starting_at(&self, at: usize) -> impl Iterator<Item = usize> {
        let rest = self.all.get(self.rank(at)..).unwrap_or_default();
        rest.iter().map(|&position| position as usize)
    }

    /// Passes `skip` positions from `at` on, and gives the next. `usize::MAX` if there is none.
    pub fn next(&self, at: usize, skip: usize) -> usize {
        let found = self.all.get(self.rank(at) + skip);
        found.map_or(usize::MAX, |&position| position as usize)
    }

    /// Passes `skip` positions before `at`, going back, and gives the next. 0 if there is none.
    pub fn previous(&self, at: usize, skip: usize) -> usize {
        let index = self.rank(at).checked_sub(skip + 1);
        let found = index.and_then(|index| self.all.get(index));
        found.map_or(0, |&position| position as usize)
    }
}
