//! The spellings under which a pack's words are looked for.

use crate::letters::Letters;

/// The letters of `words`, read as a caller's text would be. Some Greek letters fold differently as
/// capitals, so there can be more than one reading. None is empty.
pub(crate) fn spellings(words: &str) -> Vec<Vec<u8>> {
    let read = |words: &str| -> Vec<u8> {
        let bytes = Letters::read(&[words])
            .letters
            .into_iter()
            .map(|letter| letter.byte.to_ascii_lowercase());
        bytes
            .filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
            .collect()
    };
    let mut all = vec![read(&words.to_lowercase())];
    if !words.is_ascii() {
        all.extend([read(words), read(&words.to_uppercase())]);
    }
    all.retain(|spelling| !spelling.is_empty());
    all
}

/// A word with each likely slip after its first letter: a letter dropped, doubled or swapped with
/// the next, or replaced by one that sounds like it.
pub(crate) fn with_slips(word: &[u8]) -> Vec<Vec<u8>> {
    const ALIKE: [&[u8]; 5] = [b"aeiou", b"iy", b"csz", b"ck", b"bv"];
    let mut all = vec![word.to_vec()];
    for at in 1..word.len() {
        let Some((head, [letter, tail @ ..])) = word.split_at_checked(at) else {
            continue;
        };
        let mut slip = |middle: &[u8], tail: &[u8]| all.push([head, middle, tail].concat());
        slip(&[], tail);
        slip(&[*letter, *letter], tail);
        if let [next, rest @ ..] = tail {
            slip(&[*next, *letter], rest);
        }
        ALIKE
            .into_iter()
            .filter(|group| group.contains(letter))
            .flatten()
            .for_each(|&other| slip(&[other], tail));
    }
    all
}
