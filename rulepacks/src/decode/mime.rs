//! MIME messages, and the encoded words of their headers.
//!
//! The library parses each header block. The parts are walked here, because its own walk has no
//! limit on depth and passes over what stands before the first part and after the last.

use std::sync::LazyLock;

use mail_parser::{Message, MessageParser, MimeHeaders};

use super::rewrite::{Rewrite, after, before, leading, slice, starts_with_any_case};
use super::{Layer, Role, base64, bytes, quoted};

/// How deep multiparts and attached messages may nest.
const MAX_NESTING: usize = 8;

/// The headers that route and describe a message. One that ends in `-` stands for a family.
const TRANSPORT: &str = "accept-language arc- authentication-results auto-submitted autocrypt bcc \
    cc content- date delivered-to disposition- dkim- errors-to feedback-id from importance \
    in-reply-to list- message-id mime-version msip_labels organization precedence priority \
    received received-spf references reply-to resent- return- sender sensitivity thread- to \
    user-agent x-";

static PARSER: LazyLock<MessageParser> = LazyLock::new(|| MessageParser::new().with_mime_headers());

/// A message or one of its parts.
pub(crate) struct Entity<'a> {
    headers: &'a str,
    pub body: &'a str,
}

impl<'a> Entity<'a> {
    /// The headers end at a blank line, or at the first line that is not a header.
    pub fn split(text: &'a str) -> Self {
        let mut length = 0;
        for line in text.split_inclusive('\n') {
            let folded = length > 0 && line.starts_with([' ', '\t']) && !line.trim().is_empty();
            if !folded && header_name(line).is_none() {
                break;
            }
            length += line.len();
        }
        let rest = after(text, length);
        Self {
            headers: before(text, length),
            body: rest
                .strip_prefix("\r\n")
                .or(rest.strip_prefix('\n'))
                .unwrap_or(rest),
        }
    }

    /// Each header's name, and its value on one line.
    pub fn headers(&self) -> Vec<(&'a str, String)> {
        let mut headers: Vec<(&str, String)> = Vec::new();
        for line in self.headers.lines() {
            if let Some(name) = header_name(line) {
                headers.push((name, after(line, name.len() + 1).trim().to_owned()));
            } else if let Some((_, value)) = headers.last_mut() {
                value.push(' ');
                value.push_str(line.trim());
            }
        }
        headers
    }

    pub fn is_transport_header(name: &str) -> bool {
        TRANSPORT.split(' ').any(|known| {
            starts_with_any_case(name, known) && (known.ends_with('-') || known.len() == name.len())
        })
    }

    /// The parts of the body. Those on view are the message itself, without its subject.
    pub fn contents(&self) -> Layer {
        let mut layer = Layer::default();
        self.read_body(Role::Shown, 0, &mut layer);
        layer
    }

    fn read(&self, role: Role, nesting: usize, layer: &mut Layer) {
        for (name, value) in self.headers() {
            let own_role = if name.eq_ignore_ascii_case("subject") {
                Role::Shown
            } else if Self::is_transport_header(name) {
                Role::Markup
            } else {
                Role::Field
            };
            layer.push(value, own_role.max(role));
        }
        self.read_body(role, nesting, layer);
    }

    fn read_body(&self, role: Role, nesting: usize, layer: &mut Layer) {
        if nesting > MAX_NESTING {
            layer.unreadable = true;
            return layer.push(self.body, role);
        }
        let header_block = format!("{}\n\n", self.headers.trim_end());
        let headers = PARSER
            .parse_headers(&header_block)
            .filter(|parsed| !parsed.parts.is_empty());
        let format = headers.as_ref().map(Format::of).unwrap_or_default();
        let role = if format.attached {
            role.max(Role::Hidden)
        } else {
            role
        };
        let Some(body) = format.decode(self.body, &mut layer.unreadable) else {
            return;
        };
        if format.kind == "message" {
            return Entity::split(&body).read(role.max(Role::Hidden), nesting + 1, layer);
        }
        let Some(boundary) = format.boundary else {
            return layer.push(body.trim_end(), role);
        };
        let (outside, parts) = split_parts(&body, boundary);
        let outside_role = if parts.is_empty() {
            role
        } else {
            role.max(Role::Hidden)
        };
        let mut role = role;
        for part in parts {
            let count = layer.parts.len();
            Entity::split(part).read(role, nesting + 1, layer);
            let mut added = layer.parts.iter().skip(count);
            if format.alternatives && added.any(|part| part.role == Role::Shown) {
                role = Role::Hidden;
            }
        }
        for text in outside {
            layer.push(text.trim(), outside_role);
        }
    }
}

/// What the headers say of a body.
#[derive(Default)]
struct Format<'a> {
    /// The first half of the content type.
    kind: &'a str,
    charset: Option<&'a str>,
    boundary: Option<&'a str>,
    transfer_encoding: String,
    alternatives: bool,
    attached: bool,
    /// A detached signature, which is binary and says nothing.
    signature: bool,
}

impl<'a> Format<'a> {
    fn of(headers: &'a Message) -> Self {
        let content_type = headers.content_type();
        let subtype = content_type
            .and_then(|found| found.subtype())
            .unwrap_or_default();
        let transfer_encoding = headers.content_transfer_encoding().unwrap_or_default();
        Self {
            kind: content_type.map(|found| found.ctype()).unwrap_or_default(),
            charset: content_type.and_then(|found| found.attribute("charset")),
            boundary: content_type.and_then(|found| found.attribute("boundary")),
            transfer_encoding: transfer_encoding.trim().to_ascii_lowercase(),
            alternatives: subtype == "alternative",
            attached: headers
                .content_disposition()
                .is_some_and(|found| found.is_attachment()),
            signature: subtype.ends_with("pkcs7-signature") || subtype == "pgp-signature",
        }
    }

    /// The body as text, or `None` if it is binary.
    fn decode(&self, body: &str, unreadable: &mut bool) -> Option<String> {
        let bytes = match self.transfer_encoding.as_str() {
            "base64" => match base64::to_bytes(body) {
                Some(bytes) => bytes,
                // The decoder for loose base64 reads what it can of a damaged body.
                None => {
                    *unreadable = true;
                    return Some(body.to_owned());
                }
            },
            "quoted-printable" => quoted::to_bytes(body),
            // Whoever made the message a string has already applied its character set.
            "" | "7bit" | "8bit" | "binary" if !body.is_ascii() => return Some(body.to_owned()),
            "" | "7bit" | "8bit" | "binary" => body.into(),
            _ => {
                *unreadable = true;
                body.into()
            }
        };
        let text = match self.charset {
            Some(charset) => in_charset(&bytes, charset, unreadable),
            None => match bytes::as_clean_text(&bytes) {
                Some(text) => text,
                None if matches!(self.kind, "" | "text" | "multipart" | "message") => {
                    bytes::to_text(&bytes)
                }
                None => {
                    *unreadable |= base64::is_substantial(&bytes) && !self.signature;
                    return bytes::as_rough_text(&bytes);
                }
            },
        };
        // Binary data that is labelled as text.
        let controls = text.chars().filter(|&c| bytes::is_control(c)).count();
        *unreadable |= base64::is_packed(&bytes) || controls * 20 > text.len();
        Some(text.replace("\r\n", "\n"))
    }
}

fn in_charset(bytes: &[u8], charset: &str, unreadable: &mut bool) -> String {
    let text = bytes::in_charset(bytes, charset);
    *unreadable |= text
        .as_ref()
        .is_none_or(|text| text.contains(char::REPLACEMENT_CHARACTER));
    text.unwrap_or_else(|| bytes::to_text(bytes))
}

/// What stands outside the parts of a multipart body, and the parts.
fn split_parts<'a>(body: &'a str, boundary: &str) -> (Vec<&'a str>, Vec<&'a str>) {
    let mut outside = Vec::new();
    let mut parts = Vec::new();
    let mut in_part = false;
    let mut start = 0;
    let mut end = 0;
    for line in body.split_inclusive('\n') {
        let marker = line
            .strip_prefix("--")
            .and_then(|line| line.strip_prefix(boundary));
        if let Some(marker @ ("" | "--")) = marker.map(str::trim_end) {
            let list = if in_part { &mut parts } else { &mut outside };
            list.push(slice(body, start..end));
            in_part = marker.is_empty();
            start = end + line.len();
        }
        end += line.len();
    }
    let list = if in_part { &mut parts } else { &mut outside };
    list.push(after(body, start));
    (outside, parts)
}

fn header_name(line: &str) -> Option<&str> {
    let name = leading(line, |byte| {
        byte.is_ascii_alphanumeric() || b"-_".contains(&byte)
    });
    let is_header = !name.is_empty() && after(line, name.len()).starts_with(':');
    is_header.then_some(name)
}

/// Reads from the first block of headers that names a MIME type or encoding.
pub(super) fn decode(text: &str) -> Option<Layer> {
    let names = [
        "content-type:",
        "content-transfer-encoding:",
        "mime-version:",
    ];
    let mut block_start = 0;
    let mut at = 0;
    for line in text.split_inclusive('\n') {
        if names.iter().any(|name| starts_with_any_case(line, name)) {
            // The whole message is in an outer encoding, which must come off first.
            let damage = ["=0A", "charset=3D", "boundary=3D", "=&quot;"];
            if damage.iter().any(|sign| line.contains(sign)) {
                return None;
            }
            let entity = Entity::split(after(text, block_start));
            let mut layer = Layer::default();
            layer.push(before(text, block_start), Role::Shown);
            entity.read(Role::Shown, 0, &mut layer);
            return Some(layer);
        }
        let folded = at > block_start && line.starts_with([' ', '\t']) && !line.trim().is_empty();
        at += line.len();
        if !folded && header_name(line).is_none() {
            block_start = at;
        }
    }
    None
}

/// RFC 2047 words, such as `=?utf-8?Q?can=E2=80=99t?=`.
pub(super) fn decode_words(text: &str) -> Option<Layer> {
    let mut rewrite = Rewrite::new(text);
    let mut unreadable = false;
    for at in memchr::memmem::find_iter(text.as_bytes(), "=?") {
        if at < rewrite.done() {
            continue;
        }
        let Some((charset, bytes, rest)) = parse_word(after(text, at + 2)) else {
            continue;
        };
        // The space between two encoded words is not part of the text.
        let follows_word = rewrite.done() > 0 && slice(text, rewrite.done()..at).trim().is_empty();
        let start = if follows_word { rewrite.done() } else { at };
        let plain = in_charset(&bytes, charset, &mut unreadable);
        rewrite.replace(start..text.len() - rest.len(), &plain);
    }
    let mut layer = rewrite.into_layer()?;
    layer.unreadable = unreadable;
    Some(layer)
}

/// The character set and bytes of the word whose `=?` came before `text`, and what follows it.
fn parse_word(text: &str) -> Option<(&str, Vec<u8>, &str)> {
    let (label, rest) = text.split_once('?')?;
    let (encoding, rest) = rest.split_once('?')?;
    let (encoded, rest) = rest.split_once('?')?;
    let rest = rest.strip_prefix('=')?;
    // A soft line break belongs to an outer encoding, which must come off first.
    if label.contains('=') || encoded.contains('\n') {
        return None;
    }
    let bytes = match encoding {
        "B" | "b" => base64::to_bytes(encoded)?,
        "Q" | "q" => quoted::to_bytes(&encoded.replace('_', "=20")),
        _ => return None,
    };
    let charset = label.split('*').next()?;
    Some((charset, bytes, rest))
}
