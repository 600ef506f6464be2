//! Tells tags from the other uses of `<`, which a browser would swallow with the words after them.

use std::collections::HashSet;

use super::rewrite::{Rewrite, after, leading, slice};

/// Elements that may stand inside a word.
const INLINE: &str = "a abbr b bdi bdo big cite code content del dfn em font i img ins kbd mark \
    nobr o:p q s samp small span strike strong sub sup time tt u var wbr";

/// Elements that start a line.
const BLOCKS: &str = "address article aside blockquote body br caption center dd div dl dt \
    figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hr html item li main meta nav ol \
    option p paragraph pre section table tbody tfoot thead tr ul";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flow {
    Inline,
    Block,
    /// A table cell, or an element of some other XML.
    Apart,
}

pub(super) fn flow(name: &[u8]) -> Flow {
    static FLOWS: std::sync::LazyLock<Vec<(&[u8], Flow)>> = std::sync::LazyLock::new(|| {
        let inline = INLINE
            .split(' ')
            .map(|name| (name.as_bytes(), Flow::Inline));
        let blocks = BLOCKS.split(' ').map(|name| (name.as_bytes(), Flow::Block));
        let mut flows: Vec<_> = inline.chain(blocks).collect();
        flows.sort_by_key(|(name, _)| *name);
        flows
    });
    let lower_case = || name.iter().map(u8::to_ascii_lowercase);
    let found = FLOWS.binary_search_by(|(known, _)| known.iter().copied().cmp(lower_case()));
    match found.ok().and_then(|index| FLOWS.get(index)) {
        Some((_, flow)) => *flow,
        None => Flow::Apart,
    }
}

/// The text with each stray `<` escaped and each CDATA section opened. `None` if it has no markup.
pub(super) fn prepare(text: &str) -> Option<String> {
    let closed: HashSet<&str> = text.split("</").skip(1).map(name_at).collect();
    let opens = || memchr::memchr_iter(b'<', text.as_bytes());
    if !opens().any(|at| is_markup(after(text, at + 1), &closed)) {
        return None;
    }
    let mut rewrite = Rewrite::new(text);
    for at in opens() {
        if at < rewrite.done() {
            continue;
        }
        let rest = after(text, at + 1);
        if let Some(section) = rest.strip_prefix("![CDATA[") {
            let (content, following) = section.split_once("]]>").unwrap_or((section, ""));
            let escaped = content.replace('&', "&amp;").replace('<', "&lt;");
            rewrite.replace(at..text.len() - following.len(), &escaped);
        } else if !is_markup(rest, &closed) {
            rewrite.replace(at..at + 1, "&lt;");
        }
    }
    Some(rewrite.finish().unwrap_or_else(|| text.to_owned()))
}

fn name_at(text: &str) -> &str {
    if !text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return "";
    }
    leading(text, |byte| {
        byte.is_ascii_alphanumeric() || b":-_".contains(&byte)
    })
}

/// Whether `rest`, which follows a `<`, is markup. `closed` names the text's end tags.
fn is_markup(rest: &str, closed: &HashSet<&str>) -> bool {
    let declarations = ["!--", "![", "!DOCTYPE", "!doctype", "?xml"];
    if declarations.iter().any(|start| rest.starts_with(start)) {
        return true;
    }
    if let Some(end_tag) = rest.strip_prefix('/') {
        let name = name_at(end_tag);
        return !name.is_empty() && after(end_tag, name.len()).trim_start().starts_with('>');
    }
    let name = name_at(rest);
    if name.is_empty() {
        return false;
    }
    let is_element = closed.contains(name) || flow(name.as_bytes()) != Flow::Apart;
    let inside = after(rest, name.len()).trim_start();
    if inside.starts_with('>') {
        return is_element;
    }
    if inside.starts_with("/>") {
        return true;
    }
    let attribute = name_at(inside);
    let after_attribute = after(inside, attribute.len()).trim_start();
    match after_attribute.strip_prefix('=') {
        _ if attribute.is_empty() => false,
        Some(value) if value.starts_with(['"', '\'']) => true,
        // `a<b and c=d` has no `>` before the next `<`.
        Some(value) => is_element && ends_soon(value),
        None => closed.contains(name) && ends_soon(inside),
    }
}

fn ends_soon(tag: &str) -> bool {
    let end = memchr::memchr2(b'<', b'>', tag.as_bytes());
    end.is_some_and(|at| slice(tag, at..at + 1) == ">")
}
