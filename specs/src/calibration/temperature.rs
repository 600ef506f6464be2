//! Temperature scaling: one number that makes probabilities mean what they say.

use super::binomial::bisect;

/// The logits of a row that had no part in training what gave them.
pub(super) struct Scored<'a> {
    pub logits: &'a [f64],
    pub class: usize,
    pub weight: f64,
}

/// Probabilities from logits, a temperature and each class's log prior.
pub(super) fn softmax(logits: &[f64], temperature: f64, prior: &[f64]) -> Vec<f64> {
    let mut values: Vec<_> = logits
        .iter()
        .zip(prior)
        .map(|(logit, prior)| logit / temperature + prior)
        .collect();
    let top = values.iter().copied().fold(f64::MIN, f64::max);
    values
        .iter_mut()
        .for_each(|value| *value = (*value - top).exp());
    let total: f64 = values.iter().sum();
    values.iter_mut().for_each(|value| *value /= total);
    values
}

/// The temperature with the least log loss, found where the loss's slope changes sign.
pub(super) fn fit(rows: &[Scored], prior: &[f64]) -> f64 {
    if rows.is_empty() {
        return 1.0;
    }
    // Labels are trusted only as far as their number allows, or a few easy rows would claim
    // certainty.
    let doubt = 1.0 / (rows.len() + 2) as f64;
    let excess = |row: &Scored, temperature| {
        let probabilities = softmax(row.logits, temperature, prior);
        let expected: f64 = probabilities
            .iter()
            .zip(row.logits)
            .map(|(p, logit)| p * logit)
            .sum();
        let mean = row.logits.iter().sum::<f64>() / row.logits.len() as f64;
        let labelled = row.logits.get(row.class).copied().unwrap_or(mean);
        row.weight * (expected - (1.0 - doubt) * labelled - doubt * mean)
    };
    bisect(-4.0, 4.0, 10, |log| {
        rows.iter().map(|row| excess(row, log.exp())).sum::<f64>() <= 0.0
    })
    .exp()
}
