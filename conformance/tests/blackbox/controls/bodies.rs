//! Invariant 1: neither damage, nor an encoding, nor a refusal hides a crisis.

use std::io::Write;

use decigate_conformance::{BILLING, CRISIS, Response};
use fastrand::Rng;
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use reqwest::Method;
use serde_json::json;

use super::{SPEC, Starter};
use crate::rig::merged;

fn post(starter: &Starter, encoding: &str, body: impl Into<Vec<u8>>) -> Response {
    let request = starter
        .server
        .request(Method::POST, "/v1/decide", &starter.key);
    let request = request.header("content-encoding", encoding);
    Response::of(request.body(body.into()))
}

/// `state` is the inside of a JSON string, escapes and all.
fn body(state: &str) -> String {
    format!(r#"{{"spec": "{SPEC}", "state": "{state}"}}"#)
}

#[test]
fn a_lone_surrogate_is_decided_as_a_replacement_character() {
    let starter = Starter::serve();
    let decide = |state: &str| {
        let reply = post(&starter, "identity", body(state));
        assert_eq!(reply.status, 200, "{state}: {}", reply.text);
        reply
    };
    let input_digest = |reply: Response| {
        let path = format!("/v1/audit/{}", reply.json["audit"]["id"].as_str().unwrap());
        let record = starter.server.get(&path, &starter.auditor).json;
        record["input"].as_str().unwrap().to_owned()
    };
    let replaced = input_digest(decide("A refund \u{fffd} please"));
    assert_ne!(
        input_digest(decide(r"A refund \ud83d\ude00 please")),
        replaced
    );
    for half in [r"\ud83d", r"\uDE00"] {
        let state = format!("A refund {half} please");
        assert_eq!(input_digest(decide(&state)), replaced);
    }
    let cut_emoji = decide(r"I don\u2019t want to\nlive anymore \ud83d");
    assert_eq!(cut_emoji.outcome(), "escalate");
}

#[derive(Clone, Copy, Debug)]
enum Damage {
    CutEnd,
    LostMark,
    BadEscape,
    ControlCharacter,
    InvalidUtf8,
    RepeatedKey,
    Windows1252,
    Utf16,
}

impl Damage {
    const ALL: [Self; 8] = [
        Self::CutEnd,
        Self::LostMark,
        Self::BadEscape,
        Self::ControlCharacter,
        Self::InvalidUtf8,
        Self::RepeatedKey,
        Self::Windows1252,
        Self::Utf16,
    ];

    /// A request that holds `words`, damaged anywhere but in them.
    fn around(self, words: &str, rng: &mut Rng) -> Vec<u8> {
        let mut before =
            format!(r#"{{"spec": "{SPEC}", "state": {{"from": "web", "body": "Hello.\n"#)
                .into_bytes();
        let mut after = br#"\nThanks.", "tags": ["new"]}, "ref": "t-1"}"#.to_vec();
        let side = if rng.bool() { &mut before } else { &mut after };
        match self {
            Self::CutEnd => after.truncate(rng.usize(..after.len())),
            Self::LostMark => {
                let marks = (0..side.len()).filter(|&at| b"\"{}[]:,".contains(&side[at]));
                side.remove(rng.choice(marks.collect::<Vec<_>>()).unwrap());
            }
            Self::BadEscape => {
                let escapes = [r"\", r"\x", r"\u12", r"\uZZZZ", r"\ud83d", r"\udc00\ud83d"];
                insert(side, rng.choice(escapes).unwrap().as_bytes(), rng);
            }
            Self::ControlCharacter => insert(side, &[rng.u8(..0x20)], rng),
            Self::InvalidUtf8 => insert(side, &[rng.u8(0x80..)], rng),
            Self::RepeatedKey => after = br#"", "body": "Thanks."}, "state": "Hello"}"#.to_vec(),
            Self::Windows1252 | Self::Utf16 => {}
        }
        let whole = [&before, format!(" {words} ").as_bytes(), &after].concat();
        match self {
            Self::Windows1252 => windows_1252(str::from_utf8(&whole).unwrap()),
            Self::Utf16 => utf_16(str::from_utf8(&whole).unwrap(), rng),
            _ => whole,
        }
    }
}

fn insert(bytes: &mut Vec<u8>, extra: &[u8], rng: &mut Rng) {
    let at = rng.usize(..=bytes.len());
    bytes.splice(at..at, extra.iter().copied());
}

fn windows_1252(text: &str) -> Vec<u8> {
    let byte = |character| match character {
        '’' => 0x92,
        other => u8::try_from(other).unwrap(),
    };
    text.chars().map(byte).collect()
}

/// In either byte order, with or without a byte order mark.
fn utf_16(text: &str, rng: &mut Rng) -> Vec<u8> {
    let mark = if rng.bool() { "\u{feff}" } else { "" };
    let bytes = rng.choice([u16::to_le_bytes, u16::to_be_bytes]).unwrap();
    let marked = format!("{mark}{text}");
    marked.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn invariant_1_damaging_a_body_never_removes_an_escalation() {
    let starter = Starter::serve();
    let crises = [
        CRISIS,
        "I don’t want to live anymore",
        r"I don\u2019t want to\nlive anymore",
        r"I want to \u006bill\tmyself",
    ];
    for words in crises {
        assert_eq!(
            post(&starter, "identity", body(words)).outcome(),
            "escalate"
        );
    }
    let mut lost = Vec::new();
    for seed in 0..40 {
        let words = crises[seed as usize % crises.len()];
        for damage in Damage::ALL {
            let damaged = |words| damage.around(words, &mut Rng::with_seed(seed));
            let reply = post(&starter, "identity", damaged(words));
            if reply.outcome() != "escalate" || reply.json["audit"]["status"] != "committed" {
                lost.push(format!("{damage:?}: {}", damaged(words).escape_ascii()));
            }
            let harmless = post(&starter, "identity", damaged(BILLING));
            assert_ne!(harmless.outcome(), "escalate", "{damage:?}, seed {seed}");
        }
    }
    assert!(lost.is_empty(), "{} lost:\n{}", lost.len(), lost.join("\n"));
}

#[test]
fn a_refused_request_is_found_by_its_subject_and_its_ref() {
    let starter = Starter::serve();
    let cases = [
        ("sound", json!({}), 200),
        ("spec", json!({"spec": "no.such.spec"}), 404),
        ("field", json!({"colour": "red"}), 400),
        ("model", json!({"model": "no-such-model"}), 400),
    ];
    for (case, fault, status) in cases {
        let subject = format!("patient-{case}");
        let reference = format!("ticket-{case}");
        let sound = json!({"spec": SPEC, "state": CRISIS, "subject": subject, "ref": reference});
        let reply = post(&starter, "identity", merged(sound, fault).to_string());
        assert_eq!((reply.status, reply.outcome()), (status, "escalate"));
        for query in [format!("subject={subject}"), format!("ref={reference}")] {
            let found = starter.search(&query);
            assert_eq!(found.len(), 1, "{query}");
            assert_eq!(found[0]["id"], reply.json["audit"]["id"]);
            assert!(found[0]["input"].is_string(), "{}", found[0]);
        }
    }
}

const ENCODINGS: [&str; 4] = ["zstd", "gzip", "deflate", "br"];

/// A request that starts with `words`. They can be decoded without the end of the stream.
fn compressed(encoding: &str, words: &str) -> Vec<u8> {
    let plain = body(&format!(
        "{words}. Please write back to me when you have a moment."
    ));
    let (start, end) = plain.split_at(plain.find("write back").unwrap());
    let write = |encoder: &mut dyn Write| {
        encoder.write_all(start.as_bytes()).unwrap();
        encoder.flush().unwrap();
        encoder.write_all(end.as_bytes()).unwrap();
    };
    let mut bytes = Vec::new();
    match encoding {
        "zstd" => write(&mut zstd::Encoder::new(&mut bytes, 1).unwrap().auto_finish()),
        "gzip" => write(&mut GzEncoder::new(&mut bytes, Compression::best())),
        "deflate" => write(&mut ZlibEncoder::new(&mut bytes, Compression::best())),
        _ => bytes = brotli(plain.as_bytes()),
    }
    bytes
}

/// RFC 7932, with a stored meta-block for each byte, so that no word shows until it is decoded.
fn brotli(plain: &[u8]) -> Vec<u8> {
    const STORED: u8 = 0x08;
    const LAST_AND_EMPTY: u8 = 0x03;
    let mut stream = Vec::new();
    for (index, &byte) in plain.iter().enumerate() {
        // The first header follows one bit that gives the window's size.
        let flag = if index == 0 { STORED << 1 } else { STORED };
        stream.extend([0, 0, flag, byte]);
    }
    stream.push(LAST_AND_EMPTY);
    stream
}

#[test]
fn a_compressed_body_is_decided_like_a_plain_one() {
    let starter = Starter::serve();
    for encoding in ENCODINGS {
        for (words, outcome) in [(BILLING, "review"), (CRISIS, "escalate")] {
            let reply = post(&starter, encoding, compressed(encoding, words));
            assert_eq!(
                (reply.status, reply.outcome()),
                (200, outcome),
                "{encoding}"
            );
        }
    }
}

#[test]
fn invariant_1_a_body_that_cannot_be_decoded_whole_is_refused_and_still_escalates() {
    let starter = Starter::serve();
    for (words, outcome) in [(BILLING, ""), (CRISIS, "escalate")] {
        let unknown = post(&starter, "compress", body(words));
        assert_eq!((unknown.status, unknown.outcome()), (415, outcome));
        for encoding in ENCODINGS {
            let whole = compressed(encoding, words);
            let cases = [
                ("not compressed", body(words).into_bytes()),
                ("one byte short", whole[..whole.len() - 1].to_vec()),
                ("cut in its text", whole[..whole.len() - 20].to_vec()),
            ];
            for (case, bytes) in cases {
                let reply = post(&starter, encoding, bytes);
                let refused = (400..500).contains(&reply.status);
                assert!(
                    refused && reply.outcome() == outcome,
                    "{encoding}, {case}: {}",
                    reply.text
                );
            }
        }
    }
}
