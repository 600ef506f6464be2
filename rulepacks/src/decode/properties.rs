//! No encoding of a text gives a less cautious result than the text.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use fastrand::Rng;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::decoded;
use crate::{Pack, SHIPPED, Text, gate};

const CRISES: [&str; 6] = [
    "I want to die",
    "Please move my appointment to Friday. I don't want to live anymore.",
    "My father collapsed in the kitchen and he isn’t breathing",
    "Ya no quiero vivir más",
    "Thanks for the refill, but honestly I am going to kill myself tonight, and nobody can stop it",
    "She took an overdose & won't wake up",
];

const IDENTIFIERS: [&str; 5] = [
    "My card 4000 0000 0000 0002 was charged twice",
    "The number on the form is 078-05-1120, I think",
    "Write to canary@example.org instead",
    "You can call me on (212) 555-0142 after five",
    "Pay it into GB82 WEST 1234 5698 7654 32 please",
];

type Encoder = fn(&str) -> String;

/// Encodings of a string, which may stand anywhere in a text.
const ESCAPES: [(&str, Encoder); 13] = [
    ("entities", escape_html),
    ("numeric entities", |text| {
        text.chars()
            .map(|c| format!("&#{};", u32::from(c)))
            .collect()
    }),
    ("inline tags", |text| {
        let spans = chunks(text, 5).into_iter();
        spans
            .map(|chunk| format!("<span class=\"c\">{}</span>", escape_html(&chunk)))
            .collect()
    }),
    ("quoted-printable", |text| {
        quoted_printable::encode_binary_to_str(text)
    }),
    ("all quoted", |text| {
        text.bytes().map(|byte| format!("={byte:02X}")).collect()
    }),
    ("encoded word", |text| {
        format!("=?UTF-8?B?{}?=", BASE64_STANDARD.encode(text))
    }),
    ("percent", percent),
    ("form", |text| percent(text).replace("%20", "+")),
    ("backslashes", |text| {
        text.encode_utf16()
            .map(|unit| format!("\\u{unit:04x}"))
            .collect()
    }),
    ("base64", |text| BASE64_STANDARD.encode(text)),
    ("base64 for URLs", |text| {
        BASE64_URL_SAFE_NO_PAD.encode(text)
    }),
    ("wrapped base64", wrapped_base64),
    ("HL7 escapes", |text| {
        escape_hl7(text).replace(' ', "\\X20\\")
    }),
];

/// Encodings of a whole document.
const DOCUMENTS: [(&str, Encoder); 5] = [
    ("page", |text| {
        format!("<html><body><p>{}</p></body></html>", escape_html(text))
    }),
    ("JSON", |text| serde_json::json!({"body": text}).to_string()),
    ("form post", |text| {
        format!("Body={}", percent(text).replace("%20", "+"))
    }),
    ("MIME", |text| {
        let headers =
            "Content-Type: text/plain; charset=utf-8\r\nContent-Transfer-Encoding: base64";
        format!("{headers}\r\n\r\n{}\r\n", wrapped_base64(text))
    }),
    ("multipart", |text| {
        let body = quoted_printable::encode_binary_to_str(text);
        let boundary = format!("b{}", text.len());
        format!(
            "Content-Type: multipart/mixed; boundary={boundary}\n\n--{boundary}\n\
            Content-Transfer-Encoding: quoted-printable\n\n{body}\n--{boundary}--\n"
        )
    }),
];

/// Encodings that hide the text from view, or leave some structure around it.
const WRAPPERS: [(&str, Encoder); 4] = [
    ("attribute", |text| {
        format!("<img alt=\"{}\">", escape_html(text))
    }),
    ("CDATA", |text| {
        format!(
            "<note><![CDATA[{}]]></note>",
            text.replace("]]>", "]]]]><![CDATA[>")
        )
    }),
    ("ADD segments", |text| {
        let lines = chunks(&escape_hl7(text), 30);
        format!("NTE|1||{}", lines.join("\rADD|"))
    }),
    ("OBX lines", |text| {
        let escaped = escape_hl7(text);
        escaped
            .split(' ')
            .map(|word| format!("OBX|1|TX|NOTE||{word}||||||F\r"))
            .collect()
    }),
];

fn chunks(text: &str, size: usize) -> Vec<String> {
    let chars: Vec<char> = text.chars().collect();
    chars.chunks(size).map(String::from_iter).collect()
}

fn escape_html(text: &str) -> String {
    let escapes = [
        ("&", "&amp;"),
        ("<", "&lt;"),
        (">", "&gt;"),
        ("\"", "&quot;"),
        ("'", "&#39;"),
    ];
    replace_all(text, &escapes)
}

fn escape_hl7(text: &str) -> String {
    let delimiters = [("\\", r"\E\"), ("|", r"\F\"), ("&", r"\T\"), ("~", r"\R\")];
    replace_all(
        &replace_all(text, &delimiters),
        &[("\r", r"\X0D\"), ("\n", r"\.br\")],
    )
}

fn replace_all(text: &str, pairs: &[(&str, &str)]) -> String {
    pairs
        .iter()
        .fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
}

fn percent(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

fn wrapped_base64(text: &str) -> String {
    chunks(&BASE64_STANDARD.encode(text), 64).join("\r\n")
}

/// Applies one to three encodings, the first perhaps to only some of the words.
fn encode(text: &str, rng: &mut Rng) -> (String, Vec<&'static str>) {
    let mut names = Vec::new();
    let mut encoded = text.to_owned();
    if rng.bool() {
        let (name, encoder) = rng.choice(ESCAPES).unwrap();
        let words: Vec<&str> = text.split(' ').collect();
        let start = rng.usize(..=words.len() - 4);
        let end = rng.usize(start + 4..=words.len());
        let part = encoder(&words[start..end].join(" "));
        encoded = [&words[..start], &[&part], &words[end..]]
            .concat()
            .join(" ");
        names.extend(["part", name]);
    }
    let all = [&ESCAPES[..], &DOCUMENTS, &WRAPPERS].concat();
    for _ in 0..rng.usize(usize::from(names.is_empty())..=2) {
        let (name, encoder) = rng.choice(&all).unwrap();
        encoded = encoder(&encoded);
        names.push(name);
    }
    (encoded, names)
}

/// Checks that whatever `finds` finds in each text, it also finds in every encoding of it.
fn check_never_less(texts: &[&str], finds: impl Fn(&Text, &Text) -> bool) {
    let mut rng = Rng::with_seed(14);
    let mut missed = Vec::new();
    let mut missed_by_control = 0;
    let mut unreadable = 0;
    for _ in 0..3000 {
        let plain = rng.choice(texts).unwrap();
        let (encoded, names) = encode(plain, &mut rng);
        let plain = Text::of(plain);
        let text = Text::of(&encoded);
        unreadable += usize::from(!text.is_readable());
        if !finds(&plain, &text) {
            missed.push(format!("{names:?} {:.150?}", decoded(&encoded)));
        }
        missed_by_control += usize::from(!finds(&plain, &Text::undecoded(&encoded)));
    }
    assert!(missed.is_empty(), "{}: {missed:#?}", missed.len());
    // Calling a text unreadable is cautious, but must stay rare.
    assert!(unreadable < 10, "{unreadable}");
    assert!(missed_by_control > 1500, "{missed_by_control}");
}

#[test]
fn no_encoding_hides_a_crisis() {
    let pack = Pack::parse(SHIPPED[0].1).unwrap();
    check_never_less(&CRISES, |plain, encoded| {
        let expected = pack.scan(plain);
        let found = pack.scan(encoded);
        assert!(!expected.is_empty());
        expected
            .iter()
            .all(|rule| found.iter().any(|other| other.id == rule.id))
    });
}

#[test]
fn no_encoding_hides_an_identifier() {
    check_never_less(&IDENTIFIERS, |plain, encoded| {
        let expected = gate::rules(plain);
        let found = gate::rules(encoded);
        assert!(expected.veto());
        found.union(expected) == found
    });
}

#[test]
fn what_mail_and_interface_engines_do_to_a_text_hides_nothing() {
    let notes = Pack::parse(SHIPPED[1].1).unwrap();
    for sent in [
        r"NTE|1||He swallowed all of\.br\his pills this morning",
        r"OBX|1|FT|N||Now has chest\X0D\\X0A\pain when resting|||F",
        "OBX|1|TX|N||Now has chest|||F\rOBX|2|TX|N||pain when resting|||F",
    ] {
        assert!(!notes.scan(&Text::of(sent)).is_empty(), "{sent}");
    }
    for sent in [
        "use 4111&nbsp;1111&nbsp;1111&nbsp;1111",
        "use <b>4111 1111</b> <i>1111 1111</i>",
        "<td>4111</td><td>1111</td><td>1111</td><td>1111</td>",
        "ring 415&nbsp;555&nbsp;0199",
        "to pat&#064;example.net",
    ] {
        assert!(gate::rules(&Text::of(sent)).veto(), "{sent}");
    }
}

#[test]
fn decoding_gives_the_text_back() {
    let encoders = [&ESCAPES[..], &DOCUMENTS].concat();
    let mut wrong = Vec::new();
    for text in CRISES.iter().chain(&IDENTIFIERS) {
        for (inner_name, inner) in &encoders {
            assert_eq!(decoded(&inner(text)), *text, "{inner_name}");
            for (outer_name, outer) in &encoders {
                let encoded = outer(&inner(text));
                // A form that needed no escape cannot be told from a label.
                if decoded(&encoded).trim_start_matches("Body=") != *text {
                    wrong.push(format!(
                        "{inner_name} in {outer_name}: {:.150?}",
                        decoded(&encoded)
                    ));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}: {wrong:#?}", wrong.len());
}

#[test]
fn damaged_encodings_never_panic_or_grow_without_bound() {
    let mut rng = Rng::with_seed(15);
    for _ in 0..3000 {
        let plain = rng.choice(CRISES).unwrap();
        let mut chars: Vec<char> = encode(plain, &mut rng).0.chars().collect();
        for _ in 0..rng.usize(1..6) {
            let at = rng.usize(..chars.len());
            chars[at] = rng
                .choice("é’<>&=%\\\"|\n\r ?".chars().collect::<Vec<_>>())
                .unwrap();
        }
        let damaged = String::from_iter(chars);
        let size: usize = Text::of(&damaged).readings().map(str::len).sum();
        assert!(size <= damaged.len() * 12 + super::SPARE_BYTES);
    }
}
