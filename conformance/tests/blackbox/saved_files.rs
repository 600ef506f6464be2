//! Files as people really save them give the same result as clean ones, or a message that names the
//! cause.

use decigate_conformance::{BILLING, QUEUE, Site, tools};
use serde_json::{Value, json};

const CLEAN: &str = "state,label,urgent\n\"Refund me, please\",billing,true\n\
    The app crashes,tech,false\nMy card was stolen,fraud,true\n";

fn site() -> Site {
    let site = Site::init();
    let label = json!({
        "type": "choice",
        "criteria": {"billing": "Refunds", "tech": "Crashes", "fraud": "Stolen cards"},
    });
    site.spec(&json!({
        "id": "two",
        "backends": ["minilm"],
        "questions": {"label": label, "urgent": {"type": "noul", "instructions": "Is it urgent?"}},
    }));
    site
}

/// What `eval` makes of a file, without its timings.
fn figures(site: &Site, name: &str) -> Value {
    let mut result = site.json(&["eval", "two", name]);
    for question in result["questions"].as_object_mut().unwrap().values_mut() {
        question["latency"].take();
    }
    result
}

#[test]
fn label_files_read_alike_however_they_were_saved() {
    let site = site();
    let read = |name: &str, content: &str| {
        site.write(name, content);
        figures(&site, name)
    };
    let clean = read("clean.csv", CLEAN);
    assert_eq!(
        (
            &clean["questions"]["label"]["accuracy"]["count"],
            &clean["questions"]["urgent"]["rows"]
        ),
        (&json!(3), &json!(3))
    );
    let typed = "\u{feff}Labels, March\r\n\r\n State ;LABEL;Urgent;\r\n\
        Refund me, please; Billing ;YES;\r\n;;;\r\nThe app crashes;TECH;no;\r\n\
        My card was stolen;fraud;1;";
    let lines = r#"{"State": "Refund me, please", "label": "billing", "urgent": "TRUE"}

        {"state": "The app crashes", "label": {"label": "tech", "urgent": false}, "note": null}
        {"state": "My card was stolen", "label": "fraud", "urgent": 1}"#;
    assert_eq!(read("typed.csv", typed), clean);
    assert_eq!(read("tabs.txt", &typed.replace(';', "\t")), clean);
    assert_eq!(read("lines.jsonl", lines), clean);
    assert_eq!(
        read(
            "pasted.jsonl",
            &format!("```json\n// From March\n{lines}\n```\n")
        ),
        clean
    );
    assert_eq!(read("noted.csv", &format!("# From March\n{CLEAN}")), clean);
    let workbook = "import csv, openpyxl; book = openpyxl.Workbook(); sheet = \
        book.create_sheet(); sheet.append(['Labels'])\n\
        for row in csv.reader(open('clean.csv')): sheet.append([{'true': True, 'false': \
        False}.get(cell, cell) for cell in row])\n\
        book.save('labels.xlsx')";
    tools::succeed(
        tools::python()
            .current_dir(site.dir())
            .args(["-c", workbook]),
    );
    assert_eq!(figures(&site, "labels.xlsx"), clean);
}

#[test]
fn an_ambiguous_label_file_is_refused_with_its_cause() {
    let site = site();
    for (content, cause) in [
        (
            CLEAN.replace("state", "message").into_bytes(),
            "`state` column",
        ),
        (CLEAN.replace('"', "").into_bytes(), "line 2 has more cells"),
        (
            CLEAN.replace("please\"", "please").into_bytes(),
            "never closed",
        ),
        (
            CLEAN.replace("tech", "tehc").into_bytes(),
            "line 3: `tehc` is not an option of `label`; did you mean `tech`?",
        ),
        (
            CLEAN.replace("The app crashes", " ").into_bytes(),
            "line 3 has no `state`",
        ),
        (
            CLEAN.replace("urgent", "Label").into_bytes(),
            "two `label` columns",
        ),
        (
            b"```json\n[\n\n  {\"state\": oops}\n]\n```".to_vec(),
            "line 4 column 13",
        ),
        (
            CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "save it as UTF-8",
        ),
        (
            [CLEAN.as_bytes(), b"caf\xe9,tech,no"].concat(),
            "save it as UTF-8",
        ),
    ] {
        site.write("labels.csv", content);
        site.run(&["calibrate", "fit", "two", "labels.csv"])
            .fails(2, cause);
    }
}

#[test]
fn a_bundle_saved_on_windows_governs_alike() {
    let site = Site::calibrated();
    site.write("decigate.toml", "listen = \"127.0.0.1:0\"\n");
    let in_bundle = [
        "tenants.toml",
        "backends.toml",
        "policies/access.cedar",
        "rulepacks/crisis.toml",
        "specs/support.queue.v1.json",
        "calibration/support.queue.v1.json",
    ];
    for file in in_bundle
        .map(|file| format!("bundle/{file}"))
        .into_iter()
        .chain(["decigate.toml".into()])
    {
        site.write(
            &file,
            format!("\u{feff}{}", site.read(&file).replace('\n', " \r\n")),
        );
    }
    let key = site.caller("default", "app", &[]);
    site.sign();
    assert_eq!(
        site.json(&["decide", QUEUE, BILLING, "--key", &key])["outcome"],
        "act"
    );
    site.write(
        "bundle/policies/extra.cedar.txt",
        r#"@id("off") forbid (principal, action, resource);"#,
    );
    site.run(&["bundle", "check"])
        .fails(1, "nothing would read this file");
}
