//! Twenty kinds of fault that were publicly reported against other gateways, scanners and decision
//! models.

mod answers;
mod leaks;
mod records;
