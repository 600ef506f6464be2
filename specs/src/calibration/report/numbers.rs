//! Shares, as a report writes them.

/// A share as a percentage with one decimal.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// A share that someone chose, with all of its digits.
pub fn setting(share: f64) -> String {
    format!("{}%", (share * 1e8).round() / 1e6)
}
