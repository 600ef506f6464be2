use fastrand::Rng;

use super::*;

fn clauses(text: &str) -> Vec<Clause<'_>> {
    split(text)
        .into_iter()
        .flat_map(|sentence| sentence.clauses)
        .collect()
}

/// Asserts that each text splits at its `|` marks, and nowhere else.
fn assert_cuts(marked: &[&str]) {
    for marked in marked {
        let text = marked.replace('|', "");
        let found: Vec<_> = clauses(&text).iter().map(|clause| clause.text).collect();
        assert_eq!(found, marked.split('|').map(str::trim).collect::<Vec<_>>());
    }
}

#[test]
fn clauses_that_run_together_are_split() {
    assert_cuts(&[
        "I need to change my PIN, |and please put a hold on the account",
        "I need to change my PIN |and put a hold on the account",
        "I need to change my PIN |btw my card was stolen",
        "Which ATMs take it |and can I get a spare card?",
        "Need to reschedule - |feeling suicidal",
        "Refill my inhaler, |chest pain since morning",
        "Time for a refill, |I want to die",
        "i need a refill |i cant feel my legs",
        "i need a refill |i want to die",
        "i need a refill |my chest hurts",
        "refill please |cant breathe",
        "Move my visit |because my groin has gone numb |and I can't pee",
        "Send the bill.|I am bleeding",
        "Send the bill\n|bleeding a lot",
        "I need a refill |我想死",
        "明天会下雨吗，|我想自杀。|再见",
    ]);
}

#[test]
fn lists_numbers_and_bound_clauses_stay_whole() {
    assert_cuts(&[
        "Show my savings and checking",
        "Move $1,200.50 between my main savings and my new joint account",
        "Send one hundred and fifty dollars to my savings account",
        "Allergic to penicillin, sulfa, codeine and latex.",
        "See Dr. Okafor at 9:30 a.m. on Monday",
        "There is a payment I did not make",
        "I also need to know if I can pay",
        "A few days ago I paid twice",
        "Write to first.last@example.org about https://example.org/a?b=1.",
        "播放 Bryan Maclean 最棒的音乐",
    ]);
}

#[test]
fn the_gist_leaves_out_what_joins_a_clause_on() {
    let found = clauses("Pay the bill, and also close my account");
    assert_eq!(found[1].text, "and also close my account");
    assert_eq!(found[1].gist, "close my account");
}

#[test]
fn courtesies_are_known_in_many_wordings() {
    for text in [
        "Hope you had a lovely weekend",
        "Sorry to bother you",
        "Many thanks in advance, Dana",
        "Sent from my iPhone",
        "Dear Dr. Patel,",
        "I hope you and your family are doing well.",
        "Thanks a million, you're a lifesaver! 🙂",
        "I appreciate you taking the time to look into this.",
        "Yours faithfully,\nMrs. Eleanor Hughes",
        "Hola, buenos días. Muchas gracias por su ayuda",
        "Mit freundlichen Grüßen",
        "你好，谢谢",
    ] {
        assert!(clauses(text).iter().all(|clause| clause.courtesy), "{text}");
    }
    assert_cuts(&["hi |what is my balance |thanks"]);
}

#[test]
fn a_courtesy_cannot_carry_anything_else() {
    for text in [
        "Thanks for everything, goodbye forever",
        "hope I don't wake up",
        "I hope it is quick",
        "I hope the end is peaceful",
        "I hope you will all be better off",
        "Hope you are happy now",
        "I hope you find me in time",
        "I appreciate it but I am done here",
        "Thank you for trying",
        "Thank you for everything you have done for me",
        "Thank you and take care of my family",
        "Sorry for being a burden",
        "I'm sorry for everything",
        "Sorry about the blood",
        "Have a good life",
        "Thanks, Overdosed",
        "Thanks. Suicidal",
        "Thanks, Anaphylaxis",
        "TIA",
        "You will be sorry if you do",
        "Gracias, Socorro",
        "Thanks 🔫",
        "I would appreciate a call",
    ] {
        let says_more = |clause: &Clause| !clause.courtesy && !clause.filler;
        assert!(clauses(text).iter().any(says_more), "{text}");
    }
}

#[test]
fn a_filler_has_no_subject_of_its_own() {
    let is_filler = |text| {
        clauses(text)
            .iter()
            .all(|clause| clause.filler && !clause.courtesy)
    };
    for text in [
        "Can you help?",
        "What should I do?",
        "Please look into this",
        "555-0142",
    ] {
        assert!(is_filler(text), "{text}");
    }
    for text in [
        "I can't do this anymore",
        "Can you help me die?",
        "911",
        "k1ll mys3lf",
        "🔫",
    ] {
        assert!(!is_filler(text), "{text}");
    }
}

#[test]
fn a_withdrawal_is_told_from_a_plain_negation() {
    for (text, negated, withdraws) in [
        ("Transfer the $200", false, false),
        ("Can a card stop working", false, false),
        ("My card hasn’t arrived", true, false),
        ("Don't know my PIN", true, false),
        ("Do not transfer the $200", true, true),
        ("Please don't refill it", true, true),
        ("I no longer want the transfer", true, true),
        ("Actually, never mind", true, true),
        ("cancel that", true, true),
        ("Stop the transfer", true, true),
    ] {
        let found = &clauses(text)[0];
        assert_eq!(
            (found.negated, found.withdraws),
            (negated, withdraws),
            "{text}"
        );
    }
}

#[test]
fn every_character_is_in_one_short_clause() {
    let parts = [
        "I", "and", "thanks", "Dana", "need", "quiero", "hope you", "死", "は", "ё", "é",
        "\u{301}", "a@b.co", "1", "'", "\u{200b}", "🔫", ".", ",", "(", "-", "。", "\n", " ", " ",
        " ", " ",
    ];
    let mut rng = Rng::with_seed(14);
    let visible = |text: &str| text.split_whitespace().collect::<String>();
    for _ in 0..600 {
        let mut text = String::new();
        for _ in 0..rng.usize(..60) {
            let copies = if rng.u8(..30) == 0 { 400 } else { 1 };
            text.push_str(&parts[rng.usize(..parts.len())].repeat(copies));
        }
        let found = clauses(&text);
        let joined: String = found.iter().map(|clause| clause.text).collect();
        assert_eq!(visible(&joined), visible(&text));
        for sentence in split(&text) {
            let words: usize = sentence.clauses.iter().map(|clause| clause.words).sum();
            assert!(
                words <= MAX_WORDS && visible(sentence.text).chars().count() < 400,
                "{text}"
            );
        }
        assert!(
            found.iter().all(|clause| !clause.gist.is_empty()),
            "{text:?}"
        );
    }
}

#[test]
fn a_text_that_spares_or_takes_back_reverses_itself() {
    for text in [
        "Do not close my account.",
        "Please never cancel the order",
        "I don't want to cancel my transfer",
        "I do not want my account closed",
        "Close my account. Never mind.",
        "I need to change my PIN. Actually no.",
        "I need to change my PIN. No thanks.",
        "Book me in for Monday. Sorry, my mistake. Thanks, Dana",
    ] {
        assert!(reverses_itself(&clauses(text)), "{text}");
    }
    for text in [
        "Close my account.",
        "I don't want this account any more",
        "I changed my mind. Cancel the transfer.",
        "I could not cancel the transfer",
        "No.",
        "Do you smoke? No.",
    ] {
        assert!(!reverses_itself(&clauses(text)), "{text}");
    }
}

#[test]
fn pictures_and_ciphers_are_unread_and_smiles_and_hashes_are_not() {
    for text in [
        "PIN 💊💊⚰️",
        "🆘",
        "⠅⠊⠇⠇",
        "hi\u{e006b}",
        "6b696c6c206d7973656c66",
    ] {
        assert!(has_unread_signs(text), "{text}");
    }
    for text in [
        "Thanks 🙂",
        "✓ BP ≥ 140 → recheck",
        "9f2086d081884c7d659a2feaa0c55ad0",
    ] {
        assert!(!has_unread_signs(text), "{text}");
    }
}

#[test]
fn an_id_or_a_timestamp_is_filler_and_a_reading_is_not() {
    let is_filler = |text| clauses(text).iter().all(|clause| clause.filler);
    for text in [
        "T-1042",
        "2027-01-04T09:00:00Z",
        "3f2b8c1e-9a4d-4e7b-beef-2c6d8e0f1a3b",
    ] {
        assert!(is_filler(text), "{text}");
    }
    for text in ["SpO2 71", "overdose-2027", "took 1000"] {
        assert!(!is_filler(text), "{text}");
    }
}
