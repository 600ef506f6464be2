//! `bundle diff`, and what `bundle sign` shows of it.

use anyhow::Result;

use super::context::{Context, Status};
use super::output::note;
use decigate_engine::bundle::Rules;
use decigate_runtime::Deployment;
use decigate_workbench::diff::diff;
use decigate_workbench::working::working_rules;

/// Entries of each kind that a signing prints.
const SHOWN_AT_SIGNING: usize = 40;

pub(super) fn run(context: &Context, deployment: &Deployment) -> Result<Status> {
    let diff = diff(deployment, &working_rules(deployment)?)?;
    context.show(&diff, || diff.to_string())
}

/// Signing is how a lost or damaged `bundle.signed` is replaced, so a failed comparison does not
/// stop it.
pub(super) fn show_openings(deployment: &Deployment, working: &Rules) {
    match diff(deployment, working) {
        Ok(diff) => note(diff.openings(SHOWN_AT_SIGNING).trim_end()),
        Err(error) => note(format_args!(
            "warning: cannot show what this opens ({error:#}); see `decigate policy matrix`"
        )),
    }
}
