//! The pack format and the scanner, through the public API.

use std::borrow::Cow;

use crate::{Effect, Pack, Severity, Text};

fn rule(body: &str) -> Pack {
    Pack::parse(&format!("[[rule]]\nid = 'r'\n{body}")).unwrap()
}

#[track_caller]
fn check(pack: &Pack, hits: &[&str], misses: &[&str]) {
    for (texts, expected) in [(hits, true), (misses, false)] {
        for text in texts {
            assert_eq!(
                !pack.scan(&Text::of(text)).is_empty(),
                expected,
                "scan: {text}"
            );
            assert_eq!(!pack.locate(text).is_empty(), expected, "locate: {text}");
        }
    }
}

fn hits_pieces(pack: &Pack, pieces: &[&str]) -> bool {
    !pack
        .scan(&Text::new(
            pieces.iter().copied().map(Cow::Borrowed).collect(),
        ))
        .is_empty()
}

#[test]
fn a_minimal_pack_escalates_however_it_was_saved() {
    fn shareable(_: &(impl Send + Sync)) {}
    let pack =
        Pack::parse("\u{feff}[[rule]]\r\nid = \"legal\"\r\nliteral = \" Acción LEGAL \"\r\n")
            .unwrap();
    shareable(&pack);
    assert_eq!(
        (pack.rules()[0].effect, pack.rules()[0].severity),
        (Effect::Escalate, Severity::High)
    );
    check(
        &pack,
        &["accion legal", "una ACCIO\u{301}N\nlegal."],
        &["accion", "transaccion legal", ""],
    );
    assert_eq!(
        rule("literal = 'x'\neffect = 'restrict'").rules()[0].effect,
        Effect::Restrict
    );
}

#[test]
fn a_literal_is_found_through_disguises() {
    let disguised = [
        "k i l l  m.y.s.e.l.f",
        "k1ll my$3lf",
        "k!ll mys*lf",
        "kiiiilllll myselfff",
        "kiII myseIf",
        "KiLl MySeLf",
        "kill\u{200b}my\u{ad}self",
        "so\u{200b}kill myself",
        "кіll ｍｙѕelf",
        "wants_to_kill_myself",
        "wantsToKillMyselfNow",
        "PHQKillMyself2",
        "**kill** *myself*",
        "#killmyself",
    ];
    check(
        &rule("literal = 'kill myself'"),
        &disguised,
        &[
            "skill myself",
            "kill myselfie",
            "kill it myself",
            "k*** myself",
        ],
    );
    check(
        &rule("literal = ['sos', 'noose', 'B12', 'refund*']"),
        &["s0s", "b-12", "refunded"],
        &["505", "nose", "prefund"],
    );
}

#[test]
fn literals_work_in_other_scripts() {
    let pack = rule("literal = ['Жалоба', 'μήνυση', '自杀']");
    check(
        &pack,
        &["ЖАЛОБА", "жалоба", "ΜΗΝΥΣΗ", "μηνυση", "我想自杀了"],
        &["жало", "自己"],
    );
}

#[test]
fn a_match_may_span_pieces_but_an_exception_may_not() {
    for body in [
        "literal = 'cut myself'",
        "regex = 'cut myself'",
        "near = ['cut', 'myself']",
    ] {
        assert!(hits_pieces(&rule(body), &["I cut", "myself"]), "{body}");
    }
    assert!(hits_pieces(
        &rule("regex = '^id-\\d+$'"),
        &["key", "ID-7", "more"]
    ));
    let pack = rule("literal = 'cut myself'\nexcept = 'cut myself shaving'");
    check(
        &pack,
        &[
            "cut myself. Shaving",
            "cut myself\nshaving",
            "cut myself shaving, then cut myself",
        ],
        &["cut myself shaving"],
    );
    assert!(hits_pieces(&pack, &["cut myself", "shaving"]));
}

#[test]
fn phrases_compose() {
    let toml = "[terms]\nverb = ['close', 'shut down']\nact = '@verb|cancel~'\n[[rule]]\n\
        id = 'r'\nphrase = ";
    let pack = |phrase: &str| Pack::parse(&format!("{toml}'{phrase}'")).unwrap();
    check(
        &pack("@act my? account"),
        &["shut down account", "cancle my account", "closemyaccount"],
        &["close an account"],
    );
    check(
        &pack("^ stop it $"),
        &["Oh, stop it!", "stop it"],
        &["stop it now", "do stop it"],
    );
    check(
        &pack("is (very|so)+ bad"),
        &["is so very so bad"],
        &["is bad", "is so not bad"],
    );
    check(
        &pack("took #10-20 pills"),
        &["took 12 pills"],
        &["took 1-2 pills", "took 120 pills", "took 9 pills"],
    );
    check(
        &pack("(big ..2|small) dog"),
        &["big small old dog"],
        &["small old dog", "big old old old dog"],
    );
}

#[test]
fn proximity_agrees_with_counting_words() {
    let mut rng = fastrand::Rng::with_seed(3);
    for (within, ordered) in [(0, true), (1, false), (3, true), (3, false)] {
        let pack = rule(&format!(
            "near = [['red'], ['fox', 'hen']]\nwithin = {within}\nordered = {ordered}"
        ));
        for _ in 0..1000 {
            let words: Vec<_> = (0..10)
                .map(|_| {
                    rng.choice(["red", "fox", "hen", "the", "foxy", "of", "it's"])
                        .unwrap()
                })
                .collect();
            let places = |of: &[&str]| {
                (0..10)
                    .filter(|&at| of.contains(&words[at]))
                    .collect::<Vec<usize>>()
            };
            let close = |red: usize, animal: usize| {
                red.abs_diff(animal) <= within + 1 && (!ordered || red < animal)
            };
            let expected = places(&["red"])
                .iter()
                .any(|&red| places(&["fox", "hen"]).iter().any(|&at| close(red, at)));
            assert_eq!(
                hits_pieces(&pack, &[&words.join(" ")]),
                expected,
                "{words:?} {within} {ordered}"
            );
        }
    }
}

fn context(body: &str) -> Pack {
    let rules = "literal = ['pain', 'rash']\nphrase = 'not (eating|drinking)'";
    rule(&format!("{rules}\n[[context]]\nrules = 'r*'\n{body}"))
}

#[test]
fn a_context_hides_what_its_cue_governs() {
    check(
        &context(
            "before = 'no|not'\nafter = 'denied'\nuntil = 'but'\nexcept = 'no less'\nwithin = 3",
        ),
        &[
            "pain, no rash",
            "no rash but pain",
            "no rash. Pain",
            "no less pain",
            "no one two three pain",
            "pain but rash denied",
            "pain one two three denied",
            "not eating",
        ],
        &["no rash or pain", "no one two pain", "pain one two denied"],
    );
    check(
        &context("before = 'if'\nwith = 'call'\nunless = 'my'\nonly = 'pain'"),
        &[
            "if pain",
            "if pain. Call",
            "if my pain, call",
            "if rash, call",
        ],
        &["if pain, call", "call if pain"],
    );
    let of_another_rule = rule("literal = 'pain'\n[[context]]\nrules = 'other'\nbefore = 'no'");
    check(&of_another_rule, &["no pain"], &[]);
}

#[test]
fn a_context_reaches_as_far_as_it_says() {
    let texts = [
        "no pain",
        "no ache, pain",
        "no ache,\n> pain",
        "no ache. Pain",
    ];
    for (index, reach) in ["clause", "line", "sentence", "text"].iter().enumerate() {
        let (hidden, seen) = texts.split_at(index + 1);
        check(
            &context(&format!("before = 'no'\nreach = '{reach}'")),
            seen,
            hidden,
        );
    }
}

#[test]
fn a_question_is_read_with_its_answer() {
    let pack = rule(
        "question = 'any pain'\nalarming = 'yes'\nreassuring = 'no'\nfiller = 'today'\n\
         label = 'answer'\nnext_item = 'next'\n[[rule]]\nid = 'word'\nliteral = 'pain'",
    );
    for (text, expected) in [
        ("Any pain today? Yes", &["r", "word"][..]),
        ("Any pain today? No. Hungry? Yes", &[]),
        ("Any pain (asked at noon) answer: no", &[]),
        ("Any pain? Some. Hungry? No", &["word"]),
        ("Any pain? Next: hungry? Answer: no", &["word"]),
    ] {
        let hits = pack.scan(&Text::of(text));
        let ids: Vec<_> = hits.iter().map(|rule| rule.id.as_str()).collect();
        assert_eq!(ids, expected, "{text}");
    }
}

#[test]
fn spans_are_in_the_original_text() {
    let pack = rule("literal = 'dano'\nregex = 'Nº \\d+'");
    let text = "ﬁ😀  D\u{200b}AÑO,  y nº\r\n４２.";
    let found: Vec<_> = pack
        .locate(text)
        .iter()
        .map(|found| text.get(found.start..found.end).unwrap())
        .collect();
    assert_eq!(found, ["D\u{200b}AÑO", "nº\r\n４２"]);
}

#[test]
fn locate_agrees_with_scan_on_any_text() {
    let pack = Pack::parse(
        "rule = [{id='a', phrase='ki* ..2 me', except='no ki*'}, {id='b', regex='l\\s\\d'}]",
    )
    .unwrap();
    let parts = [
        "ki", "l", "L", "I", " ", " ", "me", "no", "*", "!", "1", "\u{200b}", "\n", "é", "ﷺ", "自",
        "\u{301}", "'",
    ];
    let mut rng = fastrand::Rng::with_seed(4);
    let mut hits = 0;
    for _ in 0..10_000 {
        let text: String = (0..rng.usize(..16))
            .map(|_| rng.choice(parts).unwrap())
            .collect();
        let located = pack.locate(&text);
        assert!(located.iter().all(|found| {
            text.get(found.start..found.end)
                .is_some_and(|span| !span.is_empty())
        }));
        let mut ids: Vec<_> = located.iter().map(|found| &found.rule.id).collect();
        ids.sort();
        ids.dedup();
        assert_eq!(
            ids,
            pack.scan(&Text::of(&text))
                .iter()
                .map(|rule| &rule.id)
                .collect::<Vec<_>>(),
            "{text:?}"
        );
        hits += ids.len();
    }
    assert!(hits > 100);
}

#[test]
fn the_end_of_a_huge_text_is_scanned() {
    let pack = rule("near = ['want', 'die']");
    assert!(hits_pieces(
        &pack,
        &[&format!("{} to die", "want ".repeat(400_000))]
    ));
}

#[test]
fn examples_that_fail_are_reported_with_their_lines() {
    let pack = rule(
        "literal = 'sue'\nmust_match = [\n'I will sue',\n'lawsuit']\n\
         must_not_match = ['Hi Sue', 'issue']",
    );
    let failures: Vec<_> = pack
        .test()
        .into_iter()
        .map(|f| (f.example, f.line, f.missed_positive))
        .collect();
    assert_eq!(
        failures,
        [
            ("lawsuit".into(), Some(6), true),
            ("Hi Sue".into(), Some(7), false)
        ]
    );
    assert_eq!(pack.example_count(), 4);
}

#[test]
fn every_problem_is_reported_at_once() {
    let lines = [
        ("format = 2", "only format 1"),
        ("rules = 1", "unknown key `rules`"),
        ("[[rule]]", "has no id"),
        ("literal = '?!'", "no letter or digit"),
        ("effect = 'block'", "`block` is not allowed"),
        ("phrase = '@nope'", "no list `nope`"),
        ("regex = '(a'", "unclosed group"),
        ("within = 3", "belongs to `near`"),
        ("[[rule]]", "matches nothing"),
        ("id = 'a b'", "not an id"),
        ("category = 3", "expected text"),
        ("except = '(a'", "never closed"),
        ("filler = 'a'", "belongs to `question`"),
        ("[[context]]", "has no cue"),
        ("rules = 3", "expected text"),
        ("reach = 'far'", "`far` is not allowed"),
    ];
    let problems = Pack::parse(&lines.map(|(line, _)| line).join("\n")).unwrap_err();
    assert_eq!(problems.len(), lines.len(), "{problems:#?}");
    for (index, (problem, (_, message))) in problems.iter().zip(lines).enumerate() {
        assert!(
            problem.line == Some(index + 1) && problem.message.contains(message),
            "{problem}"
        );
    }
}

#[test]
fn a_pack_that_would_catch_nothing_or_everything_or_grow_without_bound_is_refused() {
    let doubling: String = (1..40)
        .map(|n| format!("l{n} = '@l{0}|@l{0}'\n", n - 1))
        .collect();
    let one = |body: &str| format!("[[rule]]\nid = 'r'\n{body}");
    for (toml, message) in [
        (String::new(), "no rules"),
        ("[[rule]\n".into(), "not valid TOML"),
        ("[rule]\nid = 'r'".into(), "expected a list"),
        (one("literal = []"), "list is empty"),
        (one("near = [[], 'a']"), "list is empty"),
        (one("near = ['a']"), "wrong number"),
        (one("near = ['a', 'b']\nwithin = 101"), "too large"),
        (one("phrase = 'a? ..2'"), "needs no word"),
        (one("phrase = 'a||b'"), "is empty"),
        (one("phrase = 'a ..x b'"), "not a gap"),
        (one("regex = 'a*'"), "empty text"),
        (one("regex = 'a'\nexcept = 'b'"), "does not apply"),
        (one("literal = 'a'\n").repeat(2), "earlier rule"),
        (one(&format!("phrase = '{}a'", "(".repeat(100_000))), "nest"),
        (
            format!("[terms]\nl0 = 'a'\n{doubling}"),
            "more than 1000000",
        ),
        ("#".repeat(2 << 20), "larger than 1 MiB"),
    ] {
        let problems = Pack::parse(&toml).unwrap_err();
        assert!(
            problems.len() == 1 && problems[0].message.contains(message),
            "{message}: {problems:#?}"
        );
    }
}
