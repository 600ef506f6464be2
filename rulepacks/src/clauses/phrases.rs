//! Set phrases: courtesies, fillers and withdrawals. `phrases.txt` lists them.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex_automata::meta::Regex;
use regex_automata::{Anchored, Input, MatchKind};

use crate::language::words::{Word, sections, words};
use crate::language::{is_given_name, is_name};

/// Stands for a name, in a pattern and in the words that it is matched against.
const NAME: &str = "somename";
/// Most words in a name.
const LONGEST_NAME: usize = 4;

pub(super) static PHRASES: LazyLock<Phrases> = LazyLock::new(Phrases::load);

/// A pattern is `None` if it does not compile, which the tests rule out.
pub(super) struct Phrases {
    courtesy: Option<Regex>,
    pleasantry: Option<Regex>,
    ominous: Option<Regex>,
    filler: Option<Regex>,
    admission: Option<Regex>,
    withdrawal: Option<Regex>,
    reprieve: Option<Regex>,
    retraction: Option<Regex>,
    /// Every word of every pattern.
    vocabulary: HashSet<String>,
}

impl Phrases {
    fn load() -> Self {
        let mut patterns = HashMap::new();
        let mut vocabulary = HashSet::new();
        for (name, lines) in sections(include_str!("phrases.txt")) {
            let lines = lines
                .lines()
                .filter(|line| !line.is_empty() && !line.starts_with("//"));
            let mut source = String::from("(");
            for line in lines {
                let continues = line.starts_with(' ') || source == "(";
                source.push_str(if continues { " " } else { " | " });
                source.push_str(line);
            }
            source.push(')');
            let pattern = translate(&source, &patterns, &mut vocabulary);
            patterns.insert(name, pattern);
        }
        let compile = |name, before: &str, after: &str| {
            let config = Regex::config()
                .match_kind(MatchKind::All)
                .auto_prefilter(false);
            let pattern = [before, patterns.get(name)?, after].concat();
            Regex::builder().configure(config).build(&pattern).ok()
        };
        Self {
            courtesy: compile("courtesy", "", ""),
            pleasantry: compile("pleasantry", "^", "$"),
            ominous: compile("ominous", "(?:^| )", ""),
            admission: compile("admission", "^", ""),
            filler: compile("filler", "^", "$"),
            withdrawal: compile("withdrawal", "(?:^| )", ""),
            reprieve: compile("reprieve", "(?:^| )", ""),
            retraction: compile("retraction", "^", "$"),
            vocabulary,
        }
    }

    /// How many of the first words are courtesy, if any are.
    pub fn longest_courtesy(&self, words: &[Word]) -> Option<usize> {
        let (keys, _) = self.known_keys(words);
        let input = Input::new(&keys).anchored(Anchored::Yes);
        let end = self.courtesy.as_ref()?.search_half(&input)?.offset();
        Some(keys.get(..end)?.matches(' ').count()).filter(|&length| length > 0)
    }

    /// Whether all the words are a courtesy of no set form.
    pub fn is_pleasantry(&self, words: &[Word]) -> bool {
        let (keys, known) = self.known_keys(words);
        known == words.len() && matches(self.pleasantry.as_ref(), &keys)
    }

    /// The keys up to the first word that is neither in a pattern nor a name, and their count.
    fn known_keys(&self, words: &[Word]) -> (String, usize) {
        let mut keys = String::new();
        for (at, word) in words.iter().enumerate() {
            if self.vocabulary.contains(&word.key) {
                keys.push_str(&word.key);
            } else if at > 0 && is_name(word) {
                keys.push_str(NAME);
            } else {
                return (keys, at);
            }
            keys.push(' ');
        }
        (keys, words.len())
    }

    pub fn is_ominous(&self, keys: &str) -> bool {
        matches(self.ominous.as_ref(), keys)
    }

    pub fn is_filler(&self, keys: &str) -> bool {
        matches(self.filler.as_ref(), keys)
    }

    pub fn withdraws(&self, keys: &str) -> bool {
        matches(self.withdrawal.as_ref(), keys) && !matches(self.admission.as_ref(), keys)
    }

    pub fn is_reprieve(&self, keys: &str) -> bool {
        matches(self.reprieve.as_ref(), keys)
    }

    pub fn is_retraction(&self, keys: &str) -> bool {
        matches(self.retraction.as_ref(), keys)
    }
}

fn matches(pattern: Option<&Regex>, keys: &str) -> bool {
    pattern.is_some_and(|pattern| pattern.is_match(keys))
}

/// Words as the patterns read them.
pub(super) fn keys(words: &[Word]) -> String {
    words
        .iter()
        .flat_map(|word| [word.key.as_str(), " "])
        .collect()
}

pub(super) fn is_names(words: &[Word]) -> bool {
    let is_title = |word: &Word| ["dr", "mr", "mrs", "ms", "miss"].contains(&word.key.as_str());
    words.len() <= LONGEST_NAME && words.iter().all(|word| is_name(word) || is_title(word))
}

/// Whether words that end a text, with no sign-off before them, are its writer's name.
pub(super) fn is_signature(words: &[Word]) -> bool {
    is_names(words) && words.first().is_some_and(is_given_name)
}

/// Whether words are only numbers or addresses, as under a signature. A number to ring for help
/// says more.
pub(super) fn is_reference(words: &[Word]) -> bool {
    let is_number = |word: &Word| word.key.bytes().all(|byte| byte.is_ascii_digit());
    let is_alarm = matches!(words, [only] if ["911", "988", "999", "112"].contains(&only.text));
    !is_alarm
        && words
            .iter()
            .all(|word| is_number(word) || word.key.contains('@'))
}

/// Whether a text is one id or timestamp, such as `T-1042` or `2027-01-04T09:00:00Z`.
pub(super) fn is_identifier(text: &str) -> bool {
    const FEWEST_DIGITS: usize = 4;
    const MOST_LETTERS_IN_A_WORD: usize = 3;
    let is_word = |run: &str| {
        run.len() > MOST_LETTERS_IN_A_WORD && !run.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    text.bytes().all(|byte| byte.is_ascii_graphic())
        && text.bytes().filter(u8::is_ascii_digit).count() >= FEWEST_DIGITS
        && !text.split(|c: char| !c.is_ascii_alphabetic()).any(is_word)
}

/// Whether a character is a letter, punctuation, or a picture that only smiles or thanks.
pub(super) fn is_harmless(c: char) -> bool {
    let is_picture = matches!(c, '\u{2190}'..='\u{2bff}' | '\u{1f000}'..='\u{1faff}');
    !is_picture || "🙂😊😀😃😄😁☺🙏👍👋❤♥💙💕🤗✨🌞☀🌸🎉🏻🏼🏽🏾🏿".contains(c)
}

/// A pattern of words as a regular expression over [`keys`].
fn translate(
    source: &str,
    earlier: &HashMap<&str, String>,
    vocabulary: &mut HashSet<String>,
) -> String {
    let syntax = |gap: &str| gap.replace([' ', '<', '>', '\''], "").replace('(', "(?:");
    let mut pattern = String::new();
    let mut end = 0;
    for word in words(source) {
        end = word.end();
        pattern.push_str(&syntax(word.gap));
        match earlier.get(word.text) {
            Some(named) if word.gap.ends_with('<') => pattern.push_str(named),
            _ => {
                pattern.push_str(&format!("(?:{} )", word.key));
                vocabulary.insert(word.key);
            }
        }
    }
    pattern + &syntax(source.get(end..).unwrap_or_default())
}
