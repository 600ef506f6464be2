//! What a fit takes from the spec and the deployment.

use jiff::civil::Date;

/// What the spec says about a fit.
#[derive(Clone, Debug, Default)]
pub struct FitOptions {
    /// The declared groups. With none, a row's group is ignored.
    pub groups: Vec<String>,
    pub cascade: bool,
    /// Count synthetic rows as evidence. Only the demo may.
    pub count_synthetic: bool,
    /// Hold every floor with 95% confidence, not only those of `escalate` options.
    pub clinical: bool,
    /// Today, by which to tell that dated labels are stale.
    pub now: Option<Date>,
}
