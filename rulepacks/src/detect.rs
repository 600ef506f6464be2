//! The language of a whole text.

use std::collections::BTreeMap;

use crate::language::Language;

/// The language of most of a text's words. Courtesies count only if there is nothing else.
pub fn detect_language(text: &str) -> Option<Language> {
    let mut counts = BTreeMap::<Language, (usize, usize)>::new();
    for sentence in crate::clauses::split(text) {
        for clause in sentence.clauses {
            let Some(language) = clause.language else {
                continue;
            };
            let (content, courtesy) = counts.entry(language).or_default();
            if clause.courtesy {
                *courtesy += clause.words;
            } else {
                *content += clause.words;
            }
        }
    }
    let (language, _) = counts.into_iter().max_by_key(|&(_, count)| count)?;
    Some(language)
}
