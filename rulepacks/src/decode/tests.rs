//! What each encoding decodes to, and what is left alone.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{MAX_DEPTH, MAX_GROWTH, SPARE_BYTES, decoded};
use crate::Text;

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let wrong: Vec<_> = cases
        .iter()
        .map(|&(sent, plain)| (sent, plain, decoded(sent)))
        .filter(|(sent, plain, found)| found != plain || !Text::of(sent).is_readable())
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn passage(sent: &str) -> String {
    Text::of(sent).passages().collect()
}

fn noise(length: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(7);
    BASE64_STANDARD.encode((0..length).map(|_| rng.u8(..)).collect::<Vec<_>>())
}

#[test]
fn ordinary_text_is_left_alone() {
    for text in [
        "50% off, 100%accurate, 10%-20%, dextrose 5%500ml",
        "a < b and c > d, x<y and z>w, BP<120, I <3 you, <unk>, <pat@example.org>",
        "if a<b and c=d",
        "AT&T, R&D; Q&A, salt & pepper, &#",
        "1+1=2, a+b+c, C++, 10+20+30, pat+clinic@example.org, +1 212",
        "x=20",
        "x=20\ny=30, dose=20mg, dose=50mcg, HR=80bpm, code=E11, a=20,b=25, id=3Dfa09c1",
        "Order 7GH2KD93LQ, 550e8400-e29b-41d4-a716-446655440000, getElementsByTagName",
        "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
        "e38ca1f1-56a6-478e-ab93-5ae376ae4425",
        "HYDROCHLOROTHIAZIDE, pneumonoultramicroscopicsilicovolcanoconiosis",
        "https://example.org/a/Long-Path_2024/index.html?id=42&copy=2&page=20#top",
        r"C:\notes\today.txt and \\server\share\new and he\she",
        "\"Quoted\" {braces} [1] a|b",
        "\"Only a quotation\"",
        "Note: one\nPlan: two\n====\n-----",
        "OBX|1|NM|4548-4||9.1|%||H\rOBX|2|NM|2345-7||110|mg/dL",
        "",
    ] {
        assert!(
            matches!(decoded(text), Cow::Borrowed(_)),
            "{text}: {}",
            decoded(text)
        );
        let read = Text::of(text);
        assert!(read.is_readable() && read.readings().eq([text]) && read.passages().eq([text]));
    }
}

#[test]
fn html_and_xml() {
    check(&[
        (
            "can&#39;t, can&#x2019;t, m&aacute;s, a&nbsp;b",
            "can't, can’t, más, a b",
        ),
        ("can&amp;amp;#39;t", "can't"),
        ("&lt;p&gt;hello&lt;/p&gt;", "hello"),
        (
            "<p>he<b>ll</b>o 12<SPAN class=x>34</SPAN></p><p>there<br>now",
            "hello 1234\nthere\nnow",
        ),
        (
            "<table><tr><td>a</td><td>b</td></tr><tr><td>c</td></tr></table>",
            "a b\nc",
        ),
        (
            "<?xml version=\"1.0\"?><n><![CDATA[a > b & <c]]></n>",
            "a > b & <c",
        ),
        (
            "<p>I feel <very bad today and <sad></p>",
            "I feel <very bad today and <sad>",
        ),
        (
            "<style>p{color:red}</style><p title='tip'>seen<!-- unseen --></p>",
            "seen",
        ),
    ]);
}

#[test]
fn quoted_printable_and_encoded_words() {
    check(&[
        ("can=E2=80=99t st=\r\nop", "can’t stop"),
        ("can=E2=80=\n=99t", "can’t"),
        ("m=E1s o menos", "más o menos"),
        ("can=92t", "can’t"),
        ("so=20very=20tired", "so very tired"),
        ("Yes.=20\nNo", "Yes. \nNo"),
        ("078=2D05=2D1120", "078-05-1120"),
        ("né =3D born", "né = born"),
        ("=?UTF-8?Q?so_tir?= =?utf-8?B?ZWQ=?= now", "so tired now"),
        ("=?koi8-r?B?xME=?=", "да"),
    ]);
}

#[test]
fn percent_and_form_encoding() {
    check(&[
        ("so%20tired%2C+%E2%80%99", "so tired,+’"),
        ("so%2520tired", "so tired"),
        ("m%E1s", "más"),
        ("so+very+tired", "so very tired"),
        ("078+05+1120", "078 05 1120"),
        ("Body=can%27t+sleep&To=desk", "can't sleep\ndesk"),
    ]);
}

#[test]
fn json_and_backslashes() {
    check(&[
        (
            r#"{"a": "one\ntwo", "a": [4.1e15, null]}"#,
            "one\ntwo\n4100000000000000",
        ),
        (r#""can\u2019t""#, "can’t"),
        (
            r#"got {"a": "{\"b\": \"deep\"}"} back"#,
            "got \ndeep\n back",
        ),
        (
            r#"{"cut": "one\ntwo \ud83d\ude22"#,
            "{\"cut\": \"one\ntwo 😢",
        ),
        (r"can\xe2\x80\x99t", "can’t"),
    ]);
    let text = Text::of(r#"{"pin": "a\u0062", "n": 7}"#);
    assert!(text.readings().skip(1).eq(["pin", "ab", "n", "7"]));
}

#[test]
fn base64() {
    check(&[
        ("SSB3YW50IHRvIGRpZQ==", "I want to die"),
        ("see c3VpY2lkZQ== there", "see suicide there"),
        ("note=SSB3YW50IHRvIGRpZQ", "note=I want to die"),
        (
            "https://example.org/m/SSB3YW50IHRvIGRpZQ",
            "https://example.org/m/I want to die",
        ),
        (
            "data:text/plain;charset=utf-8;base64,c28gdGlyZWQgbm93",
            "so tired now",
        ),
        (
            "c28gdmVyeSB0aXJl\r\nZCB0b2RheSE/Pw\nThanks",
            "so very tired today!??\nThanks",
        ),
        ("c28gdGlyZWQgbm8=\nThanks", "so tired no\nThanks"),
        ("d2h5Pz8_IHdoeT8_PiBub3c", "why??? why??> now"),
        ("cwBvACAAdABpAHIAZQBkAA==", "so tired"),
        ("Tm8gcXVpZXJvIHZpdmlyIG3hcw==", "No quiero vivir más"),
    ]);
}

#[test]
fn hl7() {
    check(&[
        (
            r"a\.br\b\X0D0A\c \T\ \H\d\N\ \XC3A1\\.sp 2\e",
            "a\nb\r\nc & d á\ne",
        ),
        (
            "NTE|1||took all\rNTE|2||of them~today\r",
            "NTE|1||took all of them today\r",
        ),
        (
            "OBX|1|TX|N||no pain|||F\rOBX|2|TX|N||Fell|||F",
            "OBX|1|TX|N||no pain\nFell|||F",
        ),
        ("NTE|1||ti\rADD|red\r\nADD| now", "NTE|1||tired now"),
    ]);
    let questions = "OBX|1|ST|1^Poor sleep||Often\rOBX|2|ST|2^Low mood||Never";
    assert_eq!(decoded(questions), questions);
}

const MESSAGE: &str = "Received: from relay by mx\r\nSubject: =?utf-8?Q?Hola?=\r\n\
    Content-Type: Multipart/Mixed;\r\n boundary=\"a\"\r\n\r\npreamble\r\n\
    --a\r\nContent-Type: multipart/alternative; boundary=ab\r\n\r\n\
    --ab\r\nContent-Type: text/plain; charset=iso-8859-2\r\n\
    Content-Transfer-Encoding: quoted-printable\r\n\r\n=BFle\r\n\
    --ab\r\nContent-Type: text/html\r\nContent-Transfer-Encoding: BASE64\r\n\r\n\
    PGI+cmljaDwvYj4=\r\n--ab--\r\n\
    --a\r\nContent-Type: message/rfc822\r\n\r\nSubject: inner\r\n\r\nattached\r\n--a--\r\nend";

#[test]
fn mime() {
    check(&[
        (MESSAGE, "Hola\nżle"),
        ("Content-Type: text/plain; charset=iso-8859-1\n\nmás", "más"),
        (
            "See below.\nContent-Type: text/plain\nno blank line",
            "See below.\n\nno blank line",
        ),
        (
            "Content-Type: multipart/mixed; boundary=x\n\nno parts",
            "no parts",
        ),
    ]);
    assert_eq!(
        passage(MESSAGE),
        "Hola\nżle\nrich\ninner\nattached\npreamble\nend"
    );
}

#[test]
fn a_passage_has_hidden_text_but_no_markup() {
    let page = "<head><title>one</title><style>p { color: red }</style></head>\
        <p class='big red' id=x data-note='two words'>seen<img alt=three src='a b.png'>\
        <!-- four --><script>f(1)</script></p>";
    assert_eq!(passage(page), "seen\none\ntwo words\nthree\n four ");
    assert_eq!(
        passage(r#"{"body": "a", "key in words": true}"#),
        "a\nkey in words"
    );
    let text = Text::new(vec!["plain".into(), "a%20b".into(), "last".into()]);
    assert!(text.passages().eq(["plain", "a b", "last"]));
}

#[test]
fn a_decoded_piece_is_read_again_between_its_neighbours() {
    let pieces = "0 1 2 3 4 a%20b 6 c%2520d 8 9 10 11 12".split(' ');
    let text = Text::new(pieces.clone().map(Cow::Borrowed).collect());
    let again = [
        "1", "2", "3", "4", "a b", "6", "c d", "8", "9", "10", "11", "c%20d",
    ];
    assert!(text.readings().eq(pieces.chain(again)));
}

#[test]
fn what_cannot_be_read_is_reported() {
    let attach = |kind: &str, body: &str| {
        format!("Content-Type: {kind}\nContent-Transfer-Encoding: base64\n\n{body}")
    };
    let nested = |depth: usize| format!("a%{}20b", "25".repeat(depth - 1));
    let large = noise(400);
    let small = noise(60);
    for (unreadable, control) in [
        (nested(MAX_DEPTH + 1), nested(MAX_DEPTH)),
        (format!("see {large}"), format!("see {small}")),
        (
            format!("<img src='data:image/png;base64,{large}'>"),
            format!("<a href='{large}'>"),
        ),
        (
            format!("https://example.org/{}", noise(2000)),
            format!("https://example.org/?t={large}"),
        ),
        (attach("image/png", &large), attach("image/png", &small)),
        (
            attach("text/plain", &large),
            attach("application/pkcs7-signature", &large),
        ),
        (
            attach("text/plain; charset=x-odd", "aGk="),
            attach("text/plain; charset=utf-8", "aGk="),
        ),
        (attach("text/plain", "aGk*"), attach("text/plain", "aGk=")),
        ("=?x-odd?Q?hi?=".into(), "=?utf-8?Q?hi?=".into()),
        (
            "H4sIAAAAAAAAA8tIzcnJBwCGphA2BQAAAA==".into(),
            "-".repeat(500),
        ),
        (
            "<p>a</p><a href=\"b c".into(),
            "<p>a</p><a href=\"b c\">".into(),
        ),
        (
            "Content-Type: message/rfc822\n\n".repeat(50_000),
            "Content-Type: message/rfc822\n\n".repeat(3),
        ),
    ] {
        assert!(!Text::of(&unreadable).is_readable(), "{unreadable:.80}");
        assert!(Text::of(&control).is_readable(), "{control:.80}");
    }
}

#[test]
fn the_readings_of_a_text_are_bounded() {
    let sent = format!(
        "{} a%{}20b",
        "word ".repeat(10_000),
        "25".repeat(MAX_DEPTH - 1)
    );
    let text = Text::of(&sent);
    let size: usize = text.readings().map(str::len).sum();
    assert!(size <= sent.len() * (MAX_GROWTH + 2) + SPARE_BYTES);
    assert!(!text.is_readable());
}
