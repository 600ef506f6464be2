//! From labelled examples to calibrated answers. `docs/calibration.md` explains the method.
//!
//! [`fit`] splits each stage's rows, trains a scorer on one part and takes conformal thresholds from the other.
//! Every row is then assessed by a calibrator that never saw it, and those assessments give the confidence cut
//! and the [`Report`].

pub mod accounting;
mod act_error;
mod assessment;
mod bands;
mod binomial;
mod calibrator;
mod conformal;
mod display;
pub mod drift;
mod examples;
mod fit;
mod head;
mod lbfgs;
mod packed;
mod renew;
mod report;
mod scorer;
mod split;
mod stage;
mod tally;
mod temperature;
#[cfg(test)]
mod tests;
mod training;

pub use act_error::ActError;
pub use assessment::{Assessment, is_correct};
pub use calibrator::{Calibrator, Fitted};
pub use conformal::labels_needed;
pub use examples::{Evidence, Row, fingerprint};
pub use fit::{FitError, FitOptions, fit};
pub use renew::{Observed, renew};
pub use report::{LabelCount, Report, RowCounts};
pub use tally::{ClassFigures, Figures, Rate, Tally};

/// Word pieces in one window of a long document, not counting the model's special tokens.
pub const WINDOW_TOKENS: usize = 32;
/// Word pieces from the start of one window to the start of the next.
pub const WINDOW_STRIDE: usize = 16;
