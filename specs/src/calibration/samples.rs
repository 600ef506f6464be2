//! Which rows of a large file are worth extra work. A sample follows digests, so it is random, and
//! the same whatever the order of the file.

/// More rows would take longer to embed, and seldom change the choice of encoder.
const COMPARED: usize = 1500;
/// More rows would hardly narrow the error bound, and their clauses would double a fit's memory.
const SPLIT_INTO_CLAUSES: usize = 20_000;

/// Which rows to embed with every encoder for [`compare`](super::compare), given their
/// fingerprints.
pub fn comparison_sample(fingerprints: &[[u8; 32]]) -> Vec<usize> {
    sample(fingerprints, COMPARED)
}

/// Which rows need their [`clauses`](super::Row::clauses), given their fingerprints.
pub fn clause_sample(fingerprints: &[[u8; 32]]) -> Vec<usize> {
    sample(fingerprints, SPLIT_INTO_CLAUSES)
}

/// Places in the list, in rising order.
fn sample(fingerprints: &[[u8; 32]], size: usize) -> Vec<usize> {
    let mut order: Vec<_> = fingerprints.iter().zip(0..).collect();
    order.sort_unstable();
    let mut sample: Vec<_> = order.into_iter().take(size).map(|(_, row)| row).collect();
    sample.sort_unstable();
    sample
}
