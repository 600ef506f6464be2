//! Which stretches of a sentence the screen should read.

/// The sentence, each of its clauses, and each pair of neighbouring clauses, without repeats.
///
/// A routine request dilutes a grave clause in the same sentence, and some danger takes two clauses
/// to say: "I'm pregnant and bleeding a lot". Give the clauses without a leading "and".
pub fn passages(sentence: &str, clauses: &[&str]) -> Vec<String> {
    let mut all = vec![sentence.to_owned()];
    all.extend(clauses.iter().map(|&clause| clause.to_owned()));
    // With two clauses, the pair is the sentence.
    if clauses.len() > 2 {
        all.extend(clauses.windows(2).map(|pair| pair.join(" ")));
    }
    all.sort();
    all.dedup();
    all
}
