//! HTML and XML: the text on view, and what attributes, comments and scripts hold.

use std::convert::Infallible;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Error, Span, Tokenizer};

use super::rewrite::{after, leading};
use super::tags::{self, Flow};
use super::{Layer, Part, Role, quoted};

/// Attributes that are written for people.
const LABELS: [&str; 5] = ["alt", "title", "aria-label", "placeholder", "summary"];

/// Attributes that never are.
const PLUMBING: [&str; 14] = [
    "style",
    "class",
    "href",
    "src",
    "srcset",
    "rel",
    "face",
    "media",
    "d",
    "points",
    "xmlns",
    "originalsrc",
    "data-saferedirecturl",
    "xsi:schemalocation",
];

pub(super) fn decode(text: &str) -> Option<Layer> {
    let page = Page::read(&tags::prepare(text)?, Quotes::Unmarked);
    // Markup that the tokenizer gave back whole would otherwise be decoded for ever.
    (page.shown != text).then(|| page.into_layer())
}

/// Reads a text that is markup from end to end, unless an outer encoding has damaged its tags.
pub(super) fn decode_page(text: &str) -> Option<Layer> {
    let trimmed = text.trim();
    if !trimmed.starts_with('<') || !trimmed.ends_with('>') {
        return None;
    }
    let damage = ["=3D\"", "=3D'", "=\\\"", "<\\/"];
    let is_soft_wrapped = |line: &str| {
        (73..=76).contains(&line.len()) && line.ends_with('=') && !line.ends_with("==")
    };
    // Soft line breaks that a header announces belong to a message inside the page.
    let wrapped = text.lines().any(is_soft_wrapped) && !text.contains("quoted-printable");
    if wrapped || damage.iter().any(|sign| text.contains(sign)) {
        return None;
    }
    decode(text)
}

/// The entities of a text that has no tags.
pub(super) fn decode_entities(text: &str) -> Option<Layer> {
    let is_entity = |rest: &str| {
        let name = leading(rest, |byte| byte.is_ascii_alphanumeric());
        rest.starts_with('#') || (name.len() >= 2 && after(rest, name.len()).starts_with(';'))
    };
    if !text.split('&').skip(1).any(is_entity) {
        return None;
    }
    let escaped = text.replace('<', "&lt;").replace('\r', "&#13;");
    let shown = Page::read(&escaped, Quotes::Unmarked).shown;
    (shown != text).then(|| Layer::shown(shown))
}

/// The text on view in an HTML e-mail, with `>` before each quoted line. `None` if it is not HTML.
pub(crate) fn with_quotes_marked(text: &str) -> Option<String> {
    // A body that was pasted without its headers may still be quoted-printable.
    let unquoted = if text.contains("=3D\"") {
        quoted::decode_text(text)
    } else {
        None
    };
    let text = unquoted.as_deref().unwrap_or(text);
    // Gmail puts inline replies inside its wrapper, between the block quotes.
    let quotes = if text.contains("<blockquote") {
        Quotes::Blocks
    } else {
        Quotes::Wrappers
    };
    Some(Page::read(&tags::prepare(text)?, quotes).shown)
}

/// Which elements have their lines marked as quoted.
#[derive(Clone, Copy, Default, PartialEq)]
enum Quotes {
    #[default]
    Unmarked,
    Blocks,
    /// Also the `div` that a mail program puts around the history.
    Wrappers,
}

#[derive(Default)]
struct Page {
    shown: String,
    unseen: Layer,
    /// The element that was opened last, until any element is closed.
    element: Vec<u8>,
    /// The attribute that is waiting for its value.
    attribute: String,
    /// Attributes that got no value. In a damaged tag they are words of the text.
    loose_words: String,
    quotes: Quotes,
    open_block_quotes: usize,
    /// How many `div`s are open, counting from a wrapper.
    open_in_wrapper: usize,
}

impl Page {
    fn read(html: &str, quotes: Quotes) -> Self {
        let mut page = Self {
            quotes,
            ..Self::default()
        };
        let on_event = |event: CallbackEvent<'_>, _: Span<()>| -> Option<Infallible> {
            page.take(event);
            None
        };
        let mut emitter = CallbackEmitter::new(on_event);
        emitter.naively_switch_states(true);
        Tokenizer::new_with_emitter(html, emitter).for_each(drop);
        page
    }

    fn into_layer(self) -> Layer {
        let mut layer = Layer::shown(self.shown.trim().to_owned());
        layer.parts.extend(self.unseen.parts);
        layer.push(self.loose_words, Role::Field);
        layer.unreadable = self.unseen.unreadable;
        layer
    }

    fn take(&mut self, event: CallbackEvent) {
        let text = String::from_utf8_lossy;
        match event {
            CallbackEvent::OpenStartTag { name } => self.open(name),
            CallbackEvent::EndTag { name } => self.close(name),
            CallbackEvent::AttributeName { name } => {
                self.end_attribute();
                self.attribute.push_str(&text(name));
            }
            CallbackEvent::AttributeValue { value } => self.attribute_value(&text(value)),
            CallbackEvent::CloseStartTag { .. } => self.end_attribute(),
            CallbackEvent::String { value } => self.content(&text(value)),
            CallbackEvent::Comment { value } => self.comment(&text(value)),
            // The tokenizer drops a tag that never ends, with all that follows it.
            CallbackEvent::Error(Error::EofInTag) => self.unseen.unreadable = true,
            _ => {}
        }
    }

    fn open(&mut self, name: &[u8]) {
        match name {
            b"br" => self.shown.push('\n'),
            b"blockquote" => self.open_block_quotes += 1,
            b"div" if self.open_in_wrapper > 0 => self.open_in_wrapper += 1,
            _ => {}
        }
        self.part(name);
        name.clone_into(&mut self.element);
    }

    fn close(&mut self, name: &[u8]) {
        match name {
            b"blockquote" => self.open_block_quotes = self.open_block_quotes.saturating_sub(1),
            b"div" => self.open_in_wrapper = self.open_in_wrapper.saturating_sub(1),
            _ => {}
        }
        self.part(name);
        self.element.clear();
    }

    fn is_at_line_start(&self) -> bool {
        self.shown.is_empty() || self.shown.ends_with('\n')
    }

    fn part(&mut self, name: &[u8]) {
        match tags::flow(name) {
            Flow::Block if !self.is_at_line_start() => {
                self.shown.truncate(self.shown.trim_end_matches(' ').len());
                self.shown.push('\n');
            }
            Flow::Apart if !self.is_at_line_start() && !self.shown.ends_with(' ') => {
                self.shown.push(' ');
            }
            _ => {}
        }
    }

    fn end_attribute(&mut self) {
        if !self.attribute.is_empty() {
            self.loose_words.push_str(&self.attribute);
            self.loose_words.push(' ');
            self.attribute.clear();
        }
    }

    fn attribute_value(&mut self, value: &str) {
        let name = self.attribute.as_str();
        let role = if LABELS.contains(&name) {
            Role::Hidden
        } else if PLUMBING.contains(&name) && !value.starts_with("data:") {
            Role::Markup
        } else {
            Role::Field
        };
        let is_wrapper = value.contains("yahoo_quoted")
            || (self.quotes == Quotes::Wrappers && value.contains("gmail_quote"));
        if name == "class" && self.element == b"div" && is_wrapper {
            self.open_in_wrapper = self.open_in_wrapper.max(1);
        }
        self.unseen.push(value, role);
        self.attribute.clear();
    }

    fn comment(&mut self, comment: &str) {
        // Outlook's conditions, as in `[if mso]>…<![endif]`, are not part of what they wrap.
        let is_condition = ["[if ", "[endif", "?xml"]
            .iter()
            .any(|start| comment.starts_with(start));
        let content = match comment.split_once("]>") {
            Some((_, wrapped)) if is_condition => wrapped.trim_end_matches("<![endif]"),
            None if is_condition => return self.unseen.push(comment, Role::Markup),
            _ => comment,
        };
        self.unseen.push(content, Role::Hidden);
    }

    fn content(&mut self, text: &str) {
        let role = match self.element.as_slice() {
            b"style" | b"script" if text.contains(['{', ';', '(', '=']) => Role::Markup,
            b"style" | b"script" | b"title" => Role::Hidden,
            _ => return self.show(text),
        };
        self.unseen.parts.push(Part {
            text: text.to_owned(),
            role,
        });
    }

    fn show(&mut self, text: &str) {
        if self.is_at_line_start() && text.trim_ascii().is_empty() {
            return;
        }
        let quoted = self.open_block_quotes > 0 || self.open_in_wrapper > 0;
        for line in text.split_inclusive('\n') {
            if quoted && self.quotes != Quotes::Unmarked && self.is_at_line_start() {
                self.shown.push_str("> ");
            }
            self.shown
                .extend(line.chars().map(|c| if c == '\u{a0}' { ' ' } else { c }));
        }
    }
}
