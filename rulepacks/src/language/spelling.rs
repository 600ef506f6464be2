//! How likely a spelling is, from the runs of three letters in a list of words.

/// The 26 letters, and one symbol for a word's edge or any other character.
const SYMBOLS: usize = 27;
const EDGE: usize = 26;
/// How many observations a shorter context's estimate is worth.
const SMOOTHING: f32 = 6.0;

/// The log probability of each symbol after each two.
pub(super) struct Spelling(Vec<f32>);

impl Spelling {
    pub fn learn<'a>(words: impl Iterator<Item = &'a str>) -> Self {
        let mut triples = vec![0.0; SYMBOLS.pow(3)];
        let mut pairs = vec![0.0; SYMBOLS.pow(2)];
        let mut singles = vec![0.0; SYMBOLS];
        for triple in words.flat_map(triples_of) {
            for counts in [&mut triples, &mut pairs, &mut singles] {
                let index = triple % counts.len();
                if let Some(count) = counts.get_mut(index) {
                    *count += 1.0;
                }
            }
        }
        smooth(&mut singles, &[1.0 / SYMBOLS as f32]);
        smooth(&mut pairs, &singles);
        smooth(&mut triples, &pairs);
        Self(triples.into_iter().map(f32::ln).collect())
    }

    pub fn log_probability(&self, word: &str) -> f32 {
        triples_of(word)
            .filter_map(|triple| self.0.get(triple))
            .sum()
    }
}

fn triples_of(word: &str) -> impl Iterator<Item = usize> {
    let symbols = word
        .bytes()
        .map(|byte| usize::from(byte.wrapping_sub(b'a')).min(EDGE));
    symbols
        .chain([EDGE])
        .scan(EDGE * SYMBOLS + EDGE, |triple, symbol| {
            *triple = *triple % SYMBOLS.pow(2) * SYMBOLS + symbol;
            Some(*triple)
        })
}

/// Turns each context's counts into probabilities, leaning on those of the shorter context.
fn smooth(counts: &mut [f32], shorter: &[f32]) {
    let mut priors = shorter.iter().cycle();
    for context in counts.chunks_mut(SYMBOLS) {
        let total: f32 = context.iter().sum();
        for (count, prior) in context.iter_mut().zip(&mut priors) {
            *count = (*count + SMOOTHING * prior) / (total + SMOOTHING);
        }
    }
}
