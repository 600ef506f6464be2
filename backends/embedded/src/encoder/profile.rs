//! The two families of model that share this encoding.

/// Whose conventions a model was trained with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Julia,
    Laya,
}
