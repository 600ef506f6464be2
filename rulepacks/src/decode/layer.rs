//! What one decoder makes of a text.

/// What a part of a text is to a person, from the most visible to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Shown,
    /// Written for people but not on view: a comment, an `alt` text, an alternative MIME part.
    Hidden,
    /// A key, attribute or header that may hold anything. It counts as hidden if it has words.
    Field,
    /// Only for machines: CSS, a link's address, a transport header.
    Markup,
}

pub(crate) struct Part {
    pub text: String,
    pub role: Role,
}

/// What one encoding held, in document order.
#[derive(Default)]
pub(crate) struct Layer {
    pub parts: Vec<Part>,
    /// It also held something that cannot be made into text.
    pub unreadable: bool,
}

impl Layer {
    pub fn shown(text: String) -> Self {
        let mut layer = Self::default();
        layer.push(text, Role::Shown);
        layer
    }

    pub fn push(&mut self, text: impl Into<String>, role: Role) {
        let text = text.into();
        if !text.trim().is_empty() {
            self.parts.push(Part { text, role });
        }
    }
}
