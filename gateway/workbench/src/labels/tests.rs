//! Files as people have them.

use decigate_specs::{Question, Spec};
use jiff::civil::date;
use serde_json::{Value, json};

use super::saved::{Entry, Key, Mark, Progress, Saved};
use super::*;

fn spec(questions: Value) -> Spec {
    let Value::Object(questions) = questions else {
        panic!()
    };
    Spec::inline(
        questions
            .into_iter()
            .map(|(name, question)| (name, Question::from_value(question).unwrap())),
    )
}

fn queue() -> Spec {
    spec(json!({
        "queue": {"type": "choice", "criteria": {"billing": "b", "tech": "t", "café": "c"}},
    }))
}

fn nouls() -> Spec {
    let noul = json!({"type": "noul", "instructions": "Is it?"});
    spec(json!({"transfer": noul, "card": noul}))
}

fn read_with(
    content: impl AsRef<[u8]>,
    spec: &Spec,
    columns: &Columns,
) -> Result<Vec<Example>, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rows");
    std::fs::write(&path, content).unwrap();
    read(&path, spec, columns).map_err(|error| error.problem.to_string())
}

fn rows(content: impl AsRef<[u8]>) -> Vec<Example> {
    read_with(content, &queue(), &Columns::default()).unwrap()
}

#[track_caller]
fn refused(content: impl AsRef<[u8]>, spec: &Spec, cause: &str) {
    let message = read_with(content, spec, &Columns::default()).unwrap_err();
    assert!(message.contains(cause), "{message}");
}

fn states(examples: &[Example]) -> Vec<&str> {
    examples
        .iter()
        .map(|example| example.state.as_str().unwrap())
        .collect()
}

fn named(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}

#[test]
fn a_stray_quotation_mark_never_runs_rows_together() {
    for last in ["my 13\" screen", "the screen is 13\"", "no mark"] {
        let texts = ["first", "\"Broken, it says", "third", last, "fifth"];
        let file: String = texts.iter().map(|text| format!("{text}\ttech\n")).collect();
        assert_eq!(states(&rows(format!("state\tlabel\n{file}"))), texts);
        for delimiter in [",", ";"] {
            let file = format!("state\tlabel\n{file}")
                .replace(',', "")
                .replace('\t', delimiter);
            refused(file, &queue(), "on line 3 is never closed");
        }
    }
    refused(
        "label,state\ntech,one\ntech,\"two\nbilling,three\nbilling,13\"\n",
        &queue(),
        "on line 3",
    );
    // Too ragged to be read without quoting.
    refused(
        "state\tlabel\n\"one\ttech\ntwo\n13\" wide\ttech\n",
        &queue(),
        "on line 2",
    );
}

#[test]
fn quoted_text_keeps_its_lines_and_rows_keep_their_numbers() {
    let text = "Hi, team\nmy 13\" screen";
    for (delimiter, end) in [(",", "\n"), ("\t", "\r\n"), (";", "\r")] {
        let quoted = text.replace('"', "\"\"");
        let read = rows(format!(
            "state{delimiter}label{end}{end}\"{quoted}\"{delimiter}tech{end}\
             next{delimiter}tech{end}"
        ));
        assert_eq!(states(&read), [text, "next"]);
        assert_eq!([read[0].line, read[1].line], [3, 5]);
    }
}

#[test]
fn a_list_of_nouls_is_read_or_refused_and_never_taken_for_false() {
    let file = |label: &str| {
        format!(
            "{{\"state\": \"a\", \"label\": [\"card\"]}}\n{{\"state\": \"b\", \"label\": {label}}}"
        )
    };
    for (label, classes) in [
        (r#"["Transfer.", "loan"]"#, [1, 0]),
        ("[]", [0, 0]),
        (r#""['card']""#, [0, 1]),
    ] {
        let read = read_with(file(label), &nouls(), &Columns::default()).unwrap();
        assert_eq!(read[1].labels, classes.map(Truth::Class));
    }
    for slip in ["transfers", "tranfser", "transferring", "trans"] {
        refused(
            file(&format!("[\"{slip}\"]")),
            &nouls(),
            "did you mean `transfer`?",
        );
    }
    for values in [
        "[1,0,0]",
        "[true,false]",
        r#"["1","0"]"#,
        "[null]",
        r#"[["card"]]"#,
    ] {
        refused(
            file(values),
            &nouls(),
            "line 2: a list in `label` must name",
        );
    }
    refused(
        r#"{"state": "a", "label": ["wire"]}"#,
        &nouls(),
        "no list in the file names one",
    );
}

#[test]
fn a_label_is_read_however_it_was_typed() {
    let spec = queue();
    let question = &spec.questions["queue"].question;
    for label in [
        json!(["café"]),
        json!("[\"café\"]"),
        json!("Café."),
        json!("cafe\u{301}"),
        json!("ｃａｆé\u{200b} 。"),
    ] {
        assert_eq!(class_of(question, &label), Some(2), "{label}");
    }
    for label in [
        json!(["café", "tech"]),
        json!("caf"),
        json!({"a": "tech"}),
        json!("."),
    ] {
        assert_eq!(class_of(question, &label), None, "{label}");
    }
    assert_eq!(
        rows(r#"{"state": "a", "label": ["tech"]}"#)[0].labels,
        [Truth::Class(1)]
    );
    assert_eq!(
        [json!("Yes."), json!("-1")].each_ref().map(yes_or_no),
        [Some(true), None]
    );
}

#[test]
fn subject_lines_are_not_taken_for_people() {
    let export =
        "Subject,state,label,Email\nHelp please,one,tech,A@x.org\nHelp please,two,tech,b@x.org\n";
    refused(export, &queue(), "the `Subject` column");
    refused(
        export.replace("Help please", "Refund"),
        &queue(),
        "--subject-column NAME",
    );
    refused(export.to_lowercase(), &queue(), "--ignore-column subject");
    let first = |columns: Columns| read_with(export, &queue(), &columns).unwrap().remove(0);
    assert_eq!(
        first(Columns {
            ignored: named(&["subject"]),
            ..Columns::default()
        })
        .subject,
        None
    );
    assert_eq!(
        first(Columns {
            subject: Some("email".into()),
            ..Columns::default()
        })
        .subject
        .unwrap(),
        "a@x.org"
    );
    assert_eq!(
        first(Columns {
            subject: Some("Subject".into()),
            ..Columns::default()
        })
        .subject
        .unwrap(),
        "help please"
    );
    let with_text = first(Columns {
        text: named(&["Subject", "state"]),
        ..Columns::default()
    });
    assert_eq!(
        (with_text.state, with_text.subject),
        (json!("Help please\none"), None)
    );
    for (heading, id) in [
        ("Subject", "P-17"),
        ("Subject", "patient 17"),
        ("subject", "alice"),
    ] {
        assert_eq!(
            rows(format!("{heading},state,label\n{id},one,tech"))[0].subject,
            Some(id.to_lowercase())
        );
    }
}

#[test]
fn columns_that_are_not_read_may_share_a_name_or_have_none() {
    let clean = rows("state,label\none,tech\n");
    assert_eq!(
        rows("Note,state,,note,label,,\na,one,b,c,tech,d,e\n"),
        clean
    );
    refused(
        "state,label,Label\none,tech,tech\n",
        &queue(),
        "two `label` columns",
    );
    refused(
        "state,label,\none, two,tech,\n",
        &queue(),
        "line 2 has more cells",
    );
}

#[test]
fn json_lines_may_end_as_on_any_system() {
    let row = r#"{"state": "one", "label": "tech"}"#;
    for end in ["\n", "\r\n", "\r"] {
        assert_eq!(rows([row, row].join(end))[1].line, 2);
    }
    refused(" \n", &queue(), "it has no rows");
}

#[test]
fn utf_16_with_a_mark_is_read() {
    let text = "\u{feff}state\tlabel\r\nça va\tcafé\r\n";
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(
            rows(text.encode_utf16().flat_map(bytes).collect::<Vec<_>>()),
            rows(text)
        );
    }
    refused(b"state,label\ncaf\xe9,tech", &queue(), "save it as UTF-8");
}

#[test]
fn the_text_column_is_offered_and_can_be_named() {
    for name in ["text", "body", "Description", "Ticket description"] {
        let columns = Columns {
            text: named(&[name]),
            label: Some("Team".into()),
            ..Columns::default()
        };
        for file in [
            format!("Export\nid;{name};team\n1;one;tech"),
            json!({name: "one", "team": "tech"}).to_string(),
        ] {
            refused(&file, &queue(), &format!("--text-column \"{name}\""));
            let read = read_with(&file, &queue(), &columns).unwrap();
            assert_eq!(
                (states(&read), &read[0].labels),
                (vec!["one"], &vec![Truth::Class(1)])
            );
        }
    }
    refused("words,label\none,tech", &queue(), "--text-column NAME");
    refused(
        "State,Body,label\nopen,one,tech\nopen,two,tech",
        &queue(),
        "seems to hold a status",
    );
}

#[test]
fn dates_are_read_and_never_guessed() {
    let file = |dates: &[&str]| {
        let rows: String = dates
            .iter()
            .map(|date| format!("one;tech;{date}\n"))
            .collect();
        format!("state;label;date\n{rows}")
    };
    for written in [
        "2024-03-02",
        "2024-03-02T23:10:00-05:00",
        "2024/3/2 9:15",
        "20240302",
        "2 March 2024",
        "02-Mar-24",
        "March 2nd, 2024",
        "Sat, 2 Mar 2024 10:00:00 +0100",
        "Sat Mar 2 10:19:49 UTC 2024",
    ] {
        assert_eq!(
            rows(file(&[written]))[0].date,
            Some(date(2024, 3, 2)),
            "{written}"
        );
    }
    assert_eq!(
        rows(file(&["02.03.2024", "31.03.2024"]))[0].date,
        Some(date(2024, 3, 2))
    );
    assert_eq!(
        rows(file(&["02/03/2024", "3/31/2024"]))[0].date,
        Some(date(2024, 2, 3))
    );
    assert_eq!(rows(file(&["#N/A"]))[0].date, None);
    refused(
        file(&["02/03/2024"]),
        &queue(),
        "line 2: the `date` could have its day or its month first",
    );
    refused(file(&["24/03/02"]), &queue(), "--date-order");
    refused(file(&["31/03/2024", "03/31/2024"]), &queue(), "line 3");
    for written in ["45353", "yesterday", "2024-02-30"] {
        refused(file(&[written]), &queue(), "not a date");
    }
    let columns = Columns {
        date_order: Some(DateOrder::Dmy),
        ..Columns::default()
    };
    assert_eq!(
        read_with(file(&["02/03/24"]), &queue(), &columns).unwrap()[0].date,
        Some(date(2024, 3, 2))
    );
}

#[test]
fn mail_gives_the_new_text_of_each_message() {
    let reply =
        b"From: a@x.org\nTo: b@x.org\nSubject: Re: Bill\n\nStill wrong.\n\n> Is it right now?\n";
    let latin =
        b"Subject: Menu\nContent-Type: text/plain; charset=iso-8859-1\n\nThe caf\xe9 is shut.\n";
    let folder = tempfile::tempdir().unwrap();
    let envelope = b"From a@x.org Sat Mar  2 10:00:00 2024\n".as_slice();
    std::fs::write(
        folder.path().join("inbox"),
        [envelope, reply, b"\n", envelope, latin].concat(),
    )
    .unwrap();
    for (name, message) in [
        ("1.eml", reply.as_slice()),
        ("2.EML", latin),
        ("._1.eml", b"\0"),
    ] {
        std::fs::write(folder.path().join(name), message).unwrap();
    }
    for path in [&folder.path().join("inbox"), folder.path()] {
        let read = read_states(path, &Columns::default()).unwrap();
        let states: Vec<_> = read.iter().map(|(_, state)| state).collect();
        assert_eq!(states, ["Still wrong.", "Menu\nThe café is shut."]);
    }
    assert_eq!(rows("From March\nstate,label\none,tech").len(), 1);
}

#[test]
fn saved_labels_outlast_a_torn_line_and_a_sorted_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("inbox.csv");
    let spec = queue();
    let save = |text: &str, option: &str, picked| {
        let labels = [("queue".into(), Some(option.into()))].into();
        let mark = Mark::Labelled(Saved {
            labels,
            picked,
            options: String::new(),
        });
        let entry = Entry {
            row: Key::of(&text.into()),
            by: "tab".into(),
            mark,
        };
        Progress::beside(&path, &spec)
            .lock()
            .unwrap()
            .append(&entry)
            .unwrap();
    };
    let saved = Progress::beside(&path, &spec).path().to_owned();
    save("one", "tech", false);
    let whole = std::fs::read_to_string(&saved).unwrap();
    for cut in 1..whole.len() {
        std::fs::write(&saved, format!("{whole}{}", whole.get(..cut).unwrap())).unwrap();
        save("two", "billing", true);
        std::fs::write(&path, "state\nthree\ntwo\none\n").unwrap();
        let read = read(&path, &spec, &Columns::default()).unwrap();
        let found: Vec<_> = read
            .iter()
            .map(|row| (row.line, row.labels[0].clone(), row.picked))
            .collect();
        assert_eq!(
            found,
            [(3, Truth::Class(0), true), (4, Truth::Class(1), false)]
        );
    }
    std::fs::write(&saved, format!("{whole}nonsense\n")).unwrap();
    assert!(
        read(&path, &spec, &Columns::default())
            .unwrap_err()
            .to_string()
            .contains("line 2 of")
    );
}
