//! Exact binomial tails, and the Clopper-Pearson bounds that come from them.

/// The chance that a bound held with 95% confidence is wrong.
pub(super) const RISK: f64 = 0.05;

/// The chance of at most 0, 1, 2, ... events in `trials`, for a rate strictly between 0 and 1.
pub(super) fn cumulative(trials: usize, rate: f64) -> impl Iterator<Item = f64> {
    // Terms are carried as logarithms: the first ones underflow when there are many trials.
    let mut term = trials as f64 * (-rate).ln_1p();
    let log_odds = (rate / (1.0 - rate)).ln();
    let mut total = 0.0;
    (0..=trials).map(move |events| {
        total += term.exp();
        term += ((trials - events) as f64 / (events + 1) as f64).ln() + log_odds;
        total
    })
}

/// The least number of events for which so few, or fewer, have a chance of more than `risk`.
pub(super) fn fewest_likely(trials: usize, rate: f64, risk: f64) -> usize {
    cumulative(trials, rate)
        .take_while(|&chance| chance <= risk)
        .count()
}

/// The rate above which so few events would have a chance of less than `risk`.
pub(super) fn upper_bound(events: usize, trials: usize, risk: f64) -> f64 {
    if events >= trials {
        return 1.0;
    }
    bisect(0.0, 1.0, 40, |rate| {
        cumulative(trials, rate)
            .nth(events)
            .is_some_and(|chance| chance <= risk)
    })
}

/// The least value in the range at which `reached` turns true, rounded up.
pub(super) fn bisect(
    mut low: f64,
    mut high: f64,
    steps: usize,
    reached: impl Fn(f64) -> bool,
) -> f64 {
    for _ in 0..steps {
        let middle = low.midpoint(high);
        if reached(middle) {
            high = middle
        } else {
            low = middle
        }
    }
    high
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_equal_the_beta_quantiles() {
        // From scipy.stats.beta.ppf(0.95, events + 1, trials - events).
        for (events, trials, expected) in [
            (0, 59, 0.04950761),
            (3, 100, 0.07571079),
            (4000, 100000, 0.04103419),
        ] {
            assert!(
                (upper_bound(events, trials, 0.05) - expected).abs() < 1e-7,
                "{events} of {trials}"
            );
        }
        assert_eq!(upper_bound(0, 0, 0.05), 1.0);
    }
}
