//! The project's training examples: seeded expansions of `gate/templates.txt` over
//! `gate/words.txt`.

use std::collections::HashMap;

use fastrand::Rng;

use super::lexicon::Key;
use super::lists::{self, List};
use super::network::{OUTPUTS, Output, Target};

/// Normalised text, with what each byte belongs to.
#[derive(Default)]
pub(super) struct Labelled {
    pub text: String,
    pub labels: Vec<Label>,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Label {
    Ordinary,
    /// An ordinary word in a sentence about health, which may or may not be a health word itself.
    Clinical,
    /// A name that identifies no private person, such as a singer's in a request for music.
    Public,
    Name,
    Address,
    Place,
    Facility,
    Health,
    Foreign,
    Custom,
    Unknown,
}

impl Label {
    pub fn target(self) -> Target {
        use Output::{Address, Custom, Foreign, Health, Name, Place};
        let (yes, no): (&[Output], &[Output]) = match self {
            Self::Ordinary | Self::Public => {
                (&[], &[Name, Address, Place, Health, Foreign, Custom])
            }
            Self::Clinical => (&[], &[Name, Address, Place, Foreign, Custom]),
            Self::Name => (&[Name], &[Address, Health, Foreign]),
            Self::Address => (&[Address], &[Health, Foreign]),
            Self::Place => (&[Place], &[Name, Address, Health, Foreign, Custom]),
            Self::Facility => (&[Place], &[Foreign]),
            Self::Health => (&[Health], &[Name, Address, Place, Foreign]),
            Self::Foreign => (&[Foreign], &[]),
            Self::Custom => (&[Custom], &[]),
            Self::Unknown => (&[], &[]),
        };
        let has =
            |outputs: &[Output], index| outputs.iter().any(|&output| output as usize == index);
        std::array::from_fn::<_, OUTPUTS, _>(|index| {
            (has(yes, index) || has(no, index)).then(|| has(yes, index))
        })
    }

    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "ordinary" => Self::Ordinary,
            "clinical" => Self::Clinical,
            "public" => Self::Public,
            "name" => Self::Name,
            "address" => Self::Address,
            "place" => Self::Place,
            "facility" => Self::Facility,
            "health" => Self::Health,
            "foreign" => Self::Foreign,
            "unknown" => Self::Unknown,
            _ => return None,
        })
    }
}

/// All the examples. `None` if a template names a list that does not exist, or leaves a brace open.
pub(super) fn examples() -> Option<Vec<Labelled>> {
    let words = lists::parse(include_str!("../../gate/words.txt"), ',');
    let templates = lists::parse(include_str!("../../gate/templates.txt"), '\n');
    let grammar = Grammar(
        words
            .into_iter()
            .chain(templates)
            .map(|list| (list.name, list))
            .collect(),
    );
    let mut examples = Vec::new();
    for line in &grammar.0.get("examples")?.entries {
        let (count, template) = line.split_once(' ')?;
        // A seed for each line, so that editing one leaves the others' examples as they were.
        let mut rng = Rng::with_seed(Key::EMPTY.then(template.as_bytes()).value());
        for _ in 0..count.parse().ok()? {
            let mut example = Labelled::default();
            grammar.expand(template, Label::Ordinary, &mut rng.fork(), &mut example)?;
            examples.push(example);
        }
    }
    Some(examples)
}

struct Grammar(HashMap<&'static str, List>);

impl Grammar {
    fn expand(
        &self,
        template: &str,
        label: Label,
        rng: &mut Rng,
        out: &mut Labelled,
    ) -> Option<()> {
        let Some((literal, rest)) = template.split_once('{') else {
            out.push(template, label, rng);
            return Some(());
        };
        out.push(literal, label, rng);
        let (choices, rest) = split_choices(rest)?;
        if let [name] = choices.as_slice() {
            let list = self.0.get(name)?;
            // The outermost label holds: a surname in a street's name is part of an address.
            let open = matches!(label, Label::Ordinary | Label::Clinical) && !list.note.is_empty();
            let inner = if open {
                Label::named(list.note)?
            } else {
                label
            };
            self.expand(pick(&list.entries, rng)?, inner, rng, out)?;
        } else {
            self.expand(pick(&choices, rng)?, label, rng, out)?;
        }
        self.expand(rest, label, rng, out)
    }
}

impl Labelled {
    fn push(&mut self, literal: &str, label: Label, rng: &mut Rng) {
        for word in literal.split_inclusive(' ') {
            let mut letters: Vec<char> = word
                .chars()
                .map(|c| match c {
                    '#' => rng.digit(10),
                    ';' => '\n',
                    _ => c,
                })
                .collect();
            // Without slips of the finger, every word that the vocabulary lacks would look like a
            // name.
            if matches!(label, Label::Ordinary | Label::Clinical | Label::Health)
                && letters.len() > 4
                && rng.u8(..40) == 0
            {
                let at = rng.u32(1..letters.len() as u32 - 2) as usize;
                match rng.u8(..3) {
                    0 => letters.swap(at, at + 1),
                    1 => drop(letters.remove(at)),
                    _ => letters.insert(at, rng.lowercase()),
                }
            }
            self.text.extend(letters);
        }
        self.labels.resize(self.text.len(), label);
    }
}

/// Draws with 32 bits on every platform, so that the examples are the same everywhere.
fn pick<'a>(choices: &[&'a str], rng: &mut Rng) -> Option<&'a str> {
    choices
        .get(rng.u32(..choices.len().max(1) as u32) as usize)
        .copied()
}

/// Splits `a|b {c|d}} rest` into its choices and what follows the closing brace.
fn split_choices(text: &str) -> Option<(Vec<&str>, &str)> {
    let mut choices = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    for (at, byte) in text.bytes().enumerate() {
        match (byte, depth) {
            (b'{', _) => depth += 1,
            (b'}', 1..) => depth -= 1,
            (b'|' | b'}', 0) => {
                choices.push(text.get(start..at)?);
                start = at + 1;
                if byte == b'}' {
                    return Some((choices, text.get(start..)?));
                }
            }
            _ => {}
        }
    }
    None
}
