use serde_json::json;

use super::*;
use crate::tests::{omission, record};

fn written(format: Format, events: &[Value]) -> String {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(format, "d1", &mut bytes).unwrap();
    (1..)
        .zip(events)
        .for_each(|(seq, fields)| writer.add(&record(seq, 0, fields.clone())).unwrap());
    writer.finish().unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn no_cell_starts_a_formula_whatever_the_separator() {
    let names = [
        "=1+1", "+1", "-1", "@A1", " =1", "\t=1", "\r=1", "＝1", "a;=1", "a;\"=1", "a\n=1",
    ];
    let text = written(
        Format::Csv,
        &names.map(|name| json!({"kind": "egress_stopped", "actor": name})),
    );
    for separator in *b",;\t" {
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .flexible(true)
            .from_reader(text.as_bytes());
        for cell in reader
            .records()
            .flat_map(|row| Vec::from_iter(row.unwrap().iter().map(String::from)))
        {
            assert!(
                !cell.trim_start().starts_with(['=', '+', '-', '@', '＝']),
                "{cell:?}"
            );
        }
    }
    assert!(text.contains(",'=1+1,"));
}

#[test]
fn a_row_has_its_values_under_their_headings() {
    let result = json!({
        "question": "queue", "outcome": "act", "answer": "tech, \"other\"",
        "backend": "minilm", "locality": "device",
    });
    let text = written(
        Format::Csv,
        &[json!({"kind": "decision", "outcome": "act", "results": [result]})],
    );
    let row: std::collections::HashMap<String, String> = csv::Reader::from_reader(text.as_bytes())
        .deserialize()
        .next()
        .unwrap()
        .unwrap();
    let cells = ["id", "actor", "outcome", "answers", "backend", "spec"]
        .map(|heading| row[heading].as_str());
    assert_eq!(
        cells,
        [
            "acme-1-0",
            "helpdesk",
            "act",
            "queue: tech, \"other\"",
            "minilm",
            "support.queue.v1"
        ]
    );
    assert_eq!(written(Format::Csv, &[]).lines().count(), 1);
}

#[test]
fn a_disclosure_names_its_destination_and_a_refusal_is_a_failure() {
    let events = [
        crate::tests::disclosure(),
        json!({"kind": "decision", "refusal": "policy_refusal"}),
    ];
    let parsed = |format| {
        Vec::from_iter(
            written(format, &events)
                .lines()
                .map(|line| line.parse::<Value>().unwrap()),
        )
    };
    let fhir = parsed(Format::Fhir);
    let ocsf = parsed(Format::Ocsf);
    assert_eq!(fhir[0]["agent"][1]["who"]["identifier"]["value"], "jev");
    assert_eq!(
        [
            &fhir[0]["outcome"],
            &fhir[1]["outcome"],
            &fhir[1]["outcomeDesc"]
        ],
        ["0", "4", "policy_refusal"]
    );
    assert_eq!(
        ocsf[0]["dst_endpoint"],
        json!({"name": "jev", "zone": "hosted"})
    );
    assert_eq!(
        [&ocsf[0]["status"], &ocsf[1]["status"]],
        ["Success", "Failure"]
    );
}

#[test]
fn a_full_disk_is_an_error() {
    let mut writer = Writer::new(Format::Ocsf, "d1", io::Cursor::new([0_u8; 0])).unwrap();
    writer
        .add(&record(1, 0, json!({"kind": "heartbeat"})))
        .unwrap();
    assert!(writer.finish().is_err());
}

#[test]
fn invariant_16_every_view_can_name_what_it_leaves_out() {
    for format in [Format::Csv, Format::Fhir, Format::Ocsf] {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(format, "d1", &mut bytes).unwrap();
        writer.left_out(&omission()).unwrap();
        writer.finish().unwrap();
        let text = String::from_utf8(bytes).unwrap();
        assert!(text.contains("left_out"), "{text}");
        assert!(text.contains(&omission().to_string()), "{text}");
    }
}
