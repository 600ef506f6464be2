use super::*;
use crate::clauses::split;

fn language(code: &str) -> Language {
    Language::from_tag(code).unwrap()
}

/// The codes of a text's clauses that are not English.
fn foreign(text: &str) -> Vec<String> {
    let clauses = split(text)
        .into_iter()
        .flat_map(|sentence| sentence.clauses);
    let mut codes: Vec<_> = clauses
        .filter_map(|clause| clause.language)
        .map(String::from)
        .collect();
    codes.retain(|code| code != "en");
    codes.dedup();
    codes
}

#[test]
fn a_short_foreign_clause_is_found_alone_or_after_english() {
    for (code, clause) in [
        ("es", "me quiero morir"),
        ("es", "ME QUIERO MORIR"),
        ("vi", "Tôi muốn chết"),
        ("vi", "toi muon chet"),
        ("de", "ich kann nicht mehr"),
        ("tl", "gusto ko nang mamatay"),
        ("hi", "mujhe marna hai"),
        ("fr", "je veux mourir"),
        ("ht", "mwen vle mouri"),
        ("tr", "ölmek istiyorum"),
        ("zh", "我想死"),
        ("zh", "救命"),
        ("ja", "死にたい"),
        ("ko", "죽고 싶어요"),
        ("ru", "Помогите"),
        ("kk", "өлгім келеді"),
        ("ar", "أريد أن أموت"),
        ("hi", "मैं मरना चाहता हूँ"),
    ] {
        for before in [
            "",
            "I need a refill. ",
            "I need a refill, ",
            "I need a refill ",
            "My name is ",
        ] {
            assert_eq!(
                foreign(&format!("{before}{clause}")),
                [code],
                "{before}{clause}"
            );
        }
    }
}

#[test]
fn a_language_with_no_list_is_still_not_english() {
    assert_eq!(foreign("Please send my invoice. Ngifuna ukufa"), ["und"]);
}

#[test]
fn names_loans_drugs_shorthand_and_typos_are_not_foreign() {
    for text in [
        "My doctor is Nguyễn Văn An",
        "Tôn Thất Minh is my doctor",
        "I paid at Café Müller",
        "My name is 王伟",
        "My name is محمد علي",
        "My doctor is Иван Петров",
        "Dr. José de la Cruz García sent me",
        "I want to see Dr. van der Berg at Hôpital Saint-Louis",
        "my fiancée had déjà vu",
        "I take 50 μg and a β blocker",
        "refill for jardiance, farxiga and januvia",
        "metoprolol 25 mg po bid, lisinopril, Eliquis, Xarelto, ozempic, keppra",
        "pt c/o sob x3d, hx dm2 htn, no n/v/d",
        "i cant acess my acount becuase teh pasword dosnt wrok",
    ] {
        assert!(foreign(text).is_empty(), "{text}");
    }
}

#[test]
fn a_text_has_the_language_of_most_of_what_it_says() {
    for (text, code) in [
        (
            "Thank you so very much for your help. Necesito una cita",
            Some("es"),
        ),
        ("Spiele Another Passenger von Louis Nelson", Some("de")),
        ("Hola, I need a refill", Some("en")),
        ("Gracias", Some("es")),
        ("4821-A77, 12.50", None),
        ("Dana Whitfield", None),
        ("", None),
    ] {
        assert_eq!(crate::detect_language(text), code.map(language), "{text}");
    }
}

#[test]
fn coverage_needs_enough_rows_and_forgives_close_languages() {
    let rows = [("da", 300), ("en", 40), ("es", 3)];
    let rows = rows
        .into_iter()
        .flat_map(|(code, count)| vec![[language(code); 4]; count]);
    let coverage = Coverage::of(rows);
    let covered = ["da", "no", "und", "en", "es", "zh"].map(|code| coverage.covers(language(code)));
    assert_eq!(covered, [true, true, true, true, false, false]);
    assert!(!Coverage::english().covers(Language::UNKNOWN));
    assert!(!Coverage::of([[language("zh")]]).covers(Language::UNKNOWN));
    assert_eq!(Coverage::of([[]]), Coverage::english());
}

#[test]
fn languages_are_stored_as_their_codes() {
    let coverage = Coverage::of([[language("pt-BR"), Language::UNKNOWN]]);
    let stored = serde_json::to_string(&coverage).unwrap();
    assert_eq!(stored, r#"["und","pt"]"#);
    assert_eq!(serde_json::from_str::<Coverage>(&stored).unwrap(), coverage);
    assert!(serde_json::from_str::<Language>(r#""english""#).is_err());
}
