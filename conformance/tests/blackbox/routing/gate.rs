//! The sensitivity gate with its real model.

use decigate_conformance::{Site, tools};
use serde_json::Value;

fn lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn the_gate_gets_every_row_of_its_regression_set_right() {
    let file = tools::repository().join("rulepacks/gate/regression.jsonl");
    let rows = lines(&std::fs::read_to_string(&file).unwrap());
    let found = lines(&Site::init().ok(&["gate", "scan", "--json", file.to_str().unwrap()]));
    assert_eq!(found.len(), rows.len());
    let missed = rows.iter().zip(&found).filter(|(row, found)| {
        let mut required = row["kinds"].as_array().into_iter().flatten();
        row["veto"] != found["veto"]
            || !required.all(|kind| found["kinds"].as_array().unwrap().contains(kind))
    });
    assert_eq!(
        missed
            .map(|(row, found)| format!("{row} gave {found}"))
            .collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn a_scan_reads_text_and_csv_as_people_save_them() {
    let site = Site::init();
    site.write(
        "rows.txt",
        "\u{feff}My parcel is late\r\n\r\nReply to canary@example.org\r\n",
    );
    site.write(
        "rows.csv",
        "\u{feff}state,note\r\nMy parcel is late,x\r\n\"Reply to canary@example.org\",y\r\n",
    );
    for file in ["rows.txt", "rows.csv"] {
        let found = lines(&site.ok(&["gate", "scan", "--json", file]));
        assert_eq!(
            found.iter().map(|row| &row["veto"]).collect::<Vec<_>>(),
            [false, true]
        );
    }
}
