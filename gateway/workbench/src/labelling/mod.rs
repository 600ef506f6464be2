//! `decigate label`: from a file of unlabelled messages to a calibration.
//!
//! A [`Session`] deals rows to labellers and saves what they say. It never waits for a model. A
//! [`Learner`] works beside it, and leaves it suggestions, alarms and a meter.

mod alarms;
mod answers;
mod deck;
mod learner;
mod meter;
mod session;
mod teaching;
#[cfg(test)]
mod tests;
mod view;

pub use learner::Learner;
pub use session::{Session, SessionError};
pub use view::{Finished, Form, View};

pub use crate::labels::saved::Key;
