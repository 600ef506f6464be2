//! Fits the model to the project's examples and a site's own rows.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;

use super::generate::{self, Label, Labelled};
use super::network::{self, Network};
use super::words::{self, Encode, FEATURES, Word};
use super::{Model, rules};
use crate::Text;

/// One of a site's own labelled texts.
#[derive(Clone, Debug)]
pub struct Example {
    pub text: String,
    pub sensitive: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FitError {
    #[error(
        "the encoder failed while fitting the gate; check the model with `decigate models verify`"
    )]
    Encoder,
    #[error("the gate's built-in templates are damaged; reinstall decigate")]
    Templates,
}

const EPOCHS: usize = 8;
const RATE: f32 = 0.004;
/// The share of inputs hidden at each step, so that no single cue from the templates is relied on.
const DROPOUT: f32 = 0.25;
/// A site's rows are few beside the generated ones, so each is shown this many times an epoch.
const SITE_REPEATS: usize = 6;
/// How many generated sentences each sensitive row lends its telling words to.
const TRANSPLANTS: usize = 4;

/// Fits a model. The same rows and encoder give the same model, and no rows give
/// [`Model::shipped`]. `progress` is told how many steps are done, and of how many.
pub fn fit(
    user_rows: &[Example],
    encoder: &mut dyn Encode,
    progress: &mut dyn FnMut(usize, usize),
) -> Result<Model, FitError> {
    fit_on(
        &generate::examples().ok_or(FitError::Templates)?,
        user_rows,
        encoder,
        progress,
    )
}

pub(super) fn fit_on(
    generated: &[Labelled],
    user_rows: &[Example],
    encoder: &mut dyn Encode,
    progress: &mut dyn FnMut(usize, usize),
) -> Result<Model, FitError> {
    let mut site = label_rows(user_rows, generated);
    site.extend(transplant(&site, generated));
    let texts = generated.len() + site.len();
    let mut windows: Vec<Vec<Word>> = Vec::new();
    let mut lessons = Vec::new();
    for (done, example) in generated.iter().chain(&site).enumerate() {
        let repeats = if done < generated.len() {
            1
        } else {
            SITE_REPEATS
        };
        for span in words::windows(&example.text) {
            let words = example
                .text
                .get(span.clone())
                .and_then(|window| words::read(window, encoder));
            let words = words.ok_or(FitError::Encoder)?;
            for (index, word) in words.iter().enumerate().filter(|(_, word)| word.judged) {
                let label = example
                    .labels
                    .get(span.start + word.span.start)
                    .filter(|&&label| label != Label::Unknown);
                lessons.extend(label.iter().flat_map(|&&label| {
                    std::iter::repeat_n((windows.len(), index, label), repeats)
                }));
            }
            windows.push(words);
        }
        progress(done + 1, 2 * texts);
    }

    let mut rng = Rng::with_seed(1);
    let mut network = Network::random(&mut rng);
    let mut step = 0;
    let steps = EPOCHS * lessons.len();
    for _ in 0..EPOCHS {
        rng.shuffle(&mut lessons);
        for &(window, index, label) in &lessons {
            let mut input = network::input(windows.get(window).map_or(&[], Vec::as_slice), index);
            drop_out(&mut input, &mut rng);
            let done = step as f32 / steps as f32;
            network.learn(&input, &label.target(), RATE * (1.0 - done));
            step += 1;
            if step % 4096 == 0 {
                progress(texts + (done * texts as f32) as usize, 2 * texts);
            }
        }
    }
    progress(2 * texts, 2 * texts);
    Ok(Model::rounded(&network))
}

fn drop_out(input: &mut network::Input, rng: &mut Rng) {
    // Now and then a whole neighbour goes, so that a word is also known by itself.
    for neighbour in input.chunks_exact_mut(FEATURES).skip(1) {
        if rng.u8(..8) == 0 {
            neighbour.fill(0.0);
        }
    }
    for values in input.chunks_exact_mut(8) {
        for (value, draw) in values.iter_mut().zip(rng.u64(..).to_le_bytes()) {
            *value *= f32::from(draw >= (DROPOUT * 256.0) as u8) / (1.0 - DROPOUT);
        }
    }
}

/// Turns labels on rows into labels on words. Every word of a harmless row is ordinary. In a
/// sensitive row that the rules miss, the blame goes to the words that best tell sensitive rows
/// from harmless ones.
fn label_rows(rows: &[Example], generated: &[Labelled]) -> Vec<Labelled> {
    let texts: Vec<(String, bool)> = rows
        .iter()
        .map(|row| (Text::of(&row.text), row.sensitive))
        .filter(|(text, sensitive)| !(*sensitive && rules(text).veto()))
        .map(|(text, sensitive)| (text.normalised().to_owned(), sensitive))
        .collect();
    let mut counts: HashMap<&str, (f32, f32)> = HashMap::new();
    let background = generated
        .iter()
        .map(|example| (example.text.as_str(), false));
    for (text, sensitive) in texts
        .iter()
        .map(|(text, sensitive)| (text.as_str(), *sensitive))
        .chain(background)
    {
        for word in spelled(text).collect::<HashSet<_>>() {
            let (in_sensitive, in_harmless) = counts.entry(word).or_default();
            *if sensitive { in_sensitive } else { in_harmless } += 1.0;
        }
    }
    let blame = |word: &str| {
        counts
            .get(word)
            .filter(|_| !word.is_empty())
            .map_or(0.0, |(bad, good)| bad / (good + 1.0))
    };
    let label = |(text, sensitive): &(String, bool)| {
        let most = spelled(text).map(blame).fold(0.0, f32::max);
        let labels = spelled(text).flat_map(|word| {
            let label = match sensitive {
                false => Label::Ordinary,
                true if blame(word) >= most / 2.0 => Label::Custom,
                true => Label::Unknown,
            };
            std::iter::repeat_n(label, word.len() + 1)
        });
        Labelled {
            text: text.clone(),
            labels: labels.collect(),
        }
    };
    texts.iter().map(label).collect()
}

/// Sets the blamed words into harmless generated sentences. A site's rows are often alike, and from
/// them alone the network would know a word only in the position where it was seen.
fn transplant(site: &[Labelled], generated: &[Labelled]) -> Vec<Labelled> {
    let mut rng = Rng::with_seed(2);
    let hosts: Vec<_> = generated
        .iter()
        .filter(|host| host.labels.iter().all(|&l| l == Label::Ordinary))
        .collect();
    let mut graft = |row: &Labelled| {
        let blamed = row.text.char_indices().map(|(at, c)| {
            if row.labels.get(at) == Some(&Label::Custom) {
                c
            } else {
                ' '
            }
        });
        let blamed: String = blamed.collect();
        let word = rng.choice(
            spelled(&blamed)
                .filter(|word| !word.is_empty())
                .collect::<Vec<_>>(),
        )?;
        let host = &rng.choice(&hosts)?.text;
        let gaps: Vec<usize> = host
            .match_indices(' ')
            .map(|(at, _)| at + 1)
            .chain([0])
            .collect();
        let (before, after) = host.split_at_checked(rng.choice(gaps)?)?;
        let labels = [
            (Label::Ordinary, before.len()),
            (Label::Custom, word.len()),
            (Label::Ordinary, after.len() + 1),
        ];
        let labels = labels
            .into_iter()
            .flat_map(|(label, count)| std::iter::repeat_n(label, count))
            .collect();
        Some(Labelled {
            text: format!("{before}{word} {after}"),
            labels,
        })
    };
    site.iter()
        .flat_map(|row| [row; TRANSPLANTS])
        .filter_map(&mut graft)
        .collect()
}

/// The stretches between ASCII spaces and marks, empty ones too, so that each is followed by
/// exactly one byte.
fn spelled(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric())
}
