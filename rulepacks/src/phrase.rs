//! Compiles literals, phrases and term lists to patterns. `docs/rulepacks.md` gives the notation.

use std::collections::HashMap;
use std::iter::Peekable;
use std::sync::Arc;

use crate::hits::TermId;
use crate::lexicon::{LexiconBuilder, Shape};
use crate::pattern::{MAX_REPEATS, Pattern};
use crate::source::{Entry, Problem};
use crate::spelling::{spellings, with_slips};

pub(crate) const MAX_GAP: usize = 100;
const MAX_TERM_BYTES: usize = 200;
const MAX_DEPTH: usize = 16;
/// The terms and steps of a whole pack, counting a list each time it is used.
const MAX_SIZE: usize = 1_000_000;

/// Alternatives. Plain terms stay apart from the rest, so that all of them can be looked up as one
/// set.
#[derive(Clone, Default)]
pub(crate) struct Choice {
    terms: Vec<TermId>,
    patterns: Vec<Pattern>,
    size: usize,
    depth: usize,
}

impl Choice {
    fn of(pattern: Pattern, size: usize, depth: usize) -> Self {
        Self {
            terms: Vec::new(),
            patterns: vec![pattern],
            size: size.saturating_add(1),
            depth: depth + 1,
        }
    }

    pub fn gap(words: usize) -> Self {
        Self::of(Pattern::Gap(words), 0, 0)
    }

    pub fn add(&mut self, other: Self) {
        self.terms.extend(other.terms);
        self.patterns.extend(other.patterns);
        self.size = self.size.saturating_add(other.size);
        self.depth = self.depth.max(other.depth);
    }
}

type Tokens<'a> = Peekable<std::vec::IntoIter<&'a str>>;
type Parsed = Result<Choice, Problem>;

#[derive(Default)]
pub(crate) struct Compiler {
    pub lexicon: LexiconBuilder,
    lists: HashMap<String, Choice>,
    spent: usize,
}

impl Compiler {
    pub fn define(&mut self, name: &str, choice: Choice) {
        self.lists.insert(name.to_owned(), choice);
    }

    /// Plain words, with `*` at the end for any ending.
    pub fn literal(&mut self, entry: &Entry) -> Parsed {
        self.words(entry.text.trim())
            .map_err(|problem| problem.at(entry.line))
    }

    pub fn phrase(&mut self, entry: &Entry) -> Parsed {
        let mut tokens = tokens(&entry.text).into_iter().peekable();
        let choice = self
            .alternatives(&mut tokens, 0)
            .and_then(|choice| match tokens.next() {
                None => Ok(choice),
                Some(_) => Err(Problem::new(
                    "a `)` closes nothing",
                    "remove it, or add its `(`",
                )),
            });
        choice.map_err(|problem| problem.at(entry.line))
    }

    pub fn sequence(&mut self, mut steps: Vec<Choice>) -> Parsed {
        if let [only] = steps.as_mut_slice() {
            return Ok(std::mem::take(only));
        }
        let size = steps
            .iter()
            .map(|step| step.size)
            .fold(0, usize::saturating_add);
        let depth = steps.iter().map(|step| step.depth).max().unwrap_or(0);
        self.spend(steps.len(), depth)?;
        Ok(Choice::of(
            Pattern::Sequence(steps.into_iter().map(|step| self.pattern(step)).collect()),
            size,
            depth,
        ))
    }

    /// One pattern for each alternative, with all the plain terms as one.
    pub fn patterns(&mut self, choice: Choice) -> Vec<Pattern> {
        let terms =
            (!choice.terms.is_empty()).then(|| Pattern::Terms(self.lexicon.set(choice.terms)));
        terms.into_iter().chain(choice.patterns).collect()
    }

    /// Charges for a copy of `choice`.
    pub fn copy(&mut self, choice: &Choice) -> Parsed {
        self.spend(choice.size, choice.depth)
            .map(|()| choice.clone())
    }

    fn pattern(&mut self, choice: Choice) -> Pattern {
        match self.patterns(choice).as_slice() {
            [only] => only.clone(),
            several => Pattern::Any(several.into()),
        }
    }

    fn spend(&mut self, size: usize, depth: usize) -> Result<(), Problem> {
        self.spent = self.spent.saturating_add(size);
        if depth > MAX_DEPTH {
            Err(Problem::new(
                format!("brackets and lists nest more than {MAX_DEPTH} deep"),
                "flatten the phrase",
            ))
        } else if self.spent > MAX_SIZE {
            let message =
                format!("with its lists written out, the pack has more than {MAX_SIZE} terms");
            Err(Problem::new(message, "split it into several packs"))
        } else {
            Ok(())
        }
    }

    fn alternatives(&mut self, tokens: &mut Tokens, depth: usize) -> Parsed {
        self.spend(1, depth)?;
        let mut choice = Choice::default();
        loop {
            let mut steps = Vec::new();
            while let Some(token) = tokens.next_if(|&token| token != "|" && token != ")") {
                steps.push(self.step(token, tokens, depth)?);
            }
            if steps.is_empty() {
                return Err(Problem::new(
                    "a phrase or alternative is empty",
                    "remove it; `?` makes a part optional",
                ));
            }
            choice.add(self.sequence(steps)?);
            if tokens.next_if_eq(&"|").is_none() {
                return Ok(choice);
            }
        }
    }

    fn step(&mut self, token: &str, tokens: &mut Tokens, depth: usize) -> Parsed {
        let mut choice = if token == "(" {
            let inner = self.alternatives(tokens, depth + 1)?;
            tokens
                .next()
                .map(|_| inner)
                .ok_or_else(|| Problem::new("a `(` is never closed", "add its `)`"))?
        } else if token == "^" || token == "$" {
            Choice::of(Pattern::Pause, 0, 0)
        } else if let Some(name) = token.strip_prefix('@') {
            let unknown = || {
                Problem::new(
                    format!("there is no list `{name}`"),
                    "define it in [terms], above its use",
                )
            };
            let list = self.lists.get(name).ok_or_else(unknown)?;
            let size = list.size;
            let depth = list.depth;
            self.spend(size, depth)?;
            self.lists.get(name).cloned().ok_or_else(unknown)?
        } else if let Some(words) = token.strip_prefix("..") {
            let fix = format!("write `..5` for up to five words, and at most `..{MAX_GAP}`");
            let words = words.parse().ok().filter(|&words| words <= MAX_GAP);
            Choice::gap(words.ok_or_else(|| Problem::new(format!("`{token}` is not a gap"), fix))?)
        } else if let Some(range) = token.strip_prefix('#') {
            self.numbers(range)?
        } else if let Some(word) = token.strip_suffix('~') {
            let slips = checked_spellings(word)?
                .iter()
                .flat_map(|word| with_slips(word))
                .collect();
            self.terms(slips, Shape::Whole)?
        } else {
            self.words(token)?
        };
        if tokens.next_if_eq(&"+").is_some() {
            let size = choice.size.saturating_mul(MAX_REPEATS);
            let depth = choice.depth;
            self.spend(size, depth)?;
            choice = Choice::of(Pattern::Repeat(Arc::new(self.pattern(choice))), size, depth);
        }
        if tokens.next_if_eq(&"?").is_some() {
            choice.add(self.sequence(Vec::new())?);
        }
        Ok(choice)
    }

    fn numbers(&mut self, range: &str) -> Parsed {
        let bounds = range
            .split_once('-')
            .and_then(|(low, high)| Some((low.parse().ok()?, high.parse().ok()?)));
        match bounds {
            Some((low, high @ 0..=999_u16)) if low <= high => self.terms(
                (low..=high)
                    .map(|number| number.to_string().into_bytes())
                    .collect(),
                Shape::Number,
            ),
            _ => Err(Problem::new(
                format!("`#{range}` is not a range"),
                "write it like `#10-99`, up to 999",
            )),
        }
    }

    fn words(&mut self, words: &str) -> Parsed {
        self.terms(
            checked_spellings(words)?,
            if words.ends_with('*') {
                Shape::Stem
            } else {
                Shape::Whole
            },
        )
    }

    fn terms(&mut self, spellings: Vec<Vec<u8>>, shape: Shape) -> Parsed {
        self.spend(spellings.len(), 0)?;
        let terms: Vec<_> = spellings
            .into_iter()
            .map(|spelling| self.lexicon.term(spelling, shape))
            .collect();
        Ok(Choice {
            size: terms.len(),
            terms,
            ..Choice::default()
        })
    }
}

fn checked_spellings(words: &str) -> Result<Vec<Vec<u8>>, Problem> {
    let all = spellings(words);
    if all.is_empty() {
        Err(Problem::new(
            format!("`{words}` has no letter or digit"),
            "remove it, or match it with a `regex`",
        ))
    } else if all.iter().any(|spelling| spelling.len() > MAX_TERM_BYTES) {
        Err(Problem::new(
            format!("a term has more than {MAX_TERM_BYTES} bytes of letters"),
            "shorten it",
        ))
    } else {
        Ok(all)
    }
}

/// Splits a phrase into signs, marked words and runs of plain words. A run is one term, found in
/// one look-up.
pub(crate) fn tokens(phrase: &str) -> Vec<&str> {
    const SIGNS: [char; 7] = ['(', ')', '|', '?', '+', '^', '$'];
    let mut tokens = Vec::new();
    let mut run = 0..0;
    let mut at = 0;
    for part in phrase.split_inclusive(|c: char| c.is_whitespace() || SIGNS.contains(&c)) {
        let word = part.trim_end().trim_end_matches(SIGNS);
        let sign = part.get(word.len()..).unwrap_or_default().trim();
        let marked = word.starts_with(['@', '#']) || word.starts_with("..") || word.ends_with('~');
        let alone = marked || sign == "?" || sign == "+";
        if !alone {
            run.end = at + word.len();
        }
        at += part.len();
        if alone || !sign.is_empty() || word.ends_with('*') || at == phrase.len() {
            tokens.extend([
                phrase.get(run).unwrap_or_default().trim(),
                if alone { word } else { "" },
                sign,
            ]);
            run = at..at;
        }
    }
    tokens.retain(|token| !token.is_empty());
    tokens
}
