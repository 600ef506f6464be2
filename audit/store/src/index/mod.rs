//! An index of each chain, by which a search or a count reads only a little of it.
//!
//! A chain is cut into pages of 256 records. Sixteen pages are summed up in a node, sixteen nodes
//! in a higher one, and so on. Digests are found by their fingerprints, which each page lists and
//! each volume of 256 pages lists again.
//!
//! A row's content follows from its records alone. So any gateway may write it, none ever changes
//! it, and the right to insert is enough. A reader scans whatever has no row, so the index can be
//! late or have holes, and an answer is still whole.

mod build;
mod entry;
mod follow;
mod page;
mod plan;
mod rollup;
mod summary;
mod tables;
mod tap;
mod walk;

pub(crate) use entry::Members;
pub(crate) use follow::start_following;
pub(crate) use plan::{Plan, Stretch};
pub(crate) use tap::Tap;

use crate::scan::Bounds;

/// A record's place in its page is one byte, and so is a page's in its volume.
const PAGE_RECORDS: i64 = 256;
const VOLUME_PAGES: i64 = 256;
const CHILDREN: i64 = 16;
/// The level whose nodes cover a volume each.
const VOLUME_LEVEL: u32 = 2;
/// Its nodes cover 16 million records each.
const TOP_LEVEL: u32 = 4;

fn records_per_node(level: u32) -> i64 {
    PAGE_RECORDS * CHILDREN.pow(level)
}

fn seqs_of(level: u32, number: i64) -> Bounds {
    let size = records_per_node(level);
    Bounds::new(number * size + 1, (number + 1) * size)
}

/// The numbers of the nodes that hold any of these records.
fn numbers_of(level: u32, seqs: Bounds) -> Bounds {
    let size = records_per_node(level);
    Bounds::new((seqs.first - 1) / size, (seqs.last - 1) / size)
}
