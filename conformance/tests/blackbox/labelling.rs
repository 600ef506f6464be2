//! From messages with no labels to a calibration: through the page, or through the record.

use std::collections::HashSet;

use decigate_conformance::{
    BILLING, CRISIS, Desk, Labeller, QUEUE, Response, Server, Site, eventually, tools,
};
use reqwest::Method;
use serde_json::{Value, json};

const PROGRESS: &str = "inbox.csv.support.queue.v1.labels";
const CALIBRATION: &str = "bundle/calibration/support.queue.v1.json";

fn site() -> Site {
    let site = Site::init();
    site.spec(&Site::queue_spec());
    site.write("inbox.csv", Site::inbox());
    site
}

fn open(site: &Site) -> Server {
    Server::start(site.command(&["label", QUEUE, "inbox.csv", "--text-column", "body"]))
}

fn of_kind<'a>(rows: &'a [Value], kind: &str) -> Vec<&'a Value> {
    rows.iter().filter(|row| row["kind"] == kind).collect()
}

#[test]
fn an_unlabelled_inbox_becomes_a_calibration_that_acts() {
    let site = site();
    let mut page = open(&site);
    let labeller = Labeller {
        page: &page,
        name: "one",
    };
    assert_eq!(labeller.call("finish", json!({})).status, 409);
    let rows = labeller.label(340);
    let picked = of_kind(&rows, "picked");
    let random = of_kind(&rows, "random");
    assert!(
        picked.len() >= 8 && random.len() > 3 * picked.len(),
        "{}",
        picked.len()
    );
    assert!(random.iter().all(|row| row["suggestions"] == json!({})));
    let right = picked
        .iter()
        .filter(|row| row["suggestions"]["queue"] == Labeller::knows(&row["text"]));
    assert!(2 * right.count() > picked.len());

    let meter = || labeller.call("status", json!({})).json["meter"].take();
    eventually("the meter has caught up", || meter()["labels"] == 340);
    let measured = meter()["questions"][0]["automation"].as_f64().unwrap();
    assert!(measured > 0.3, "{}", meter());
    let finished = labeller.call("finish", json!({}));
    assert_eq!(finished.json["file"], CALIBRATION);
    assert_eq!(
        finished.json["meter"]["questions"][0]["automation"],
        measured
    );
    assert_eq!(page.child.wait().unwrap().code(), Some(0));

    let saved = site.read(PROGRESS) + &page.log();
    assert!(
        rows.iter()
            .all(|row| !saved.contains(row["text"].as_str().unwrap()))
    );
    site.sign();
    assert_eq!(site.json(&["decide", QUEUE, BILLING])["outcome"], "act");
    let again = site.json(&[
        "calibrate",
        "fit",
        QUEUE,
        "inbox.csv",
        "--text-column",
        "body",
    ]);
    let report = &again["questions"]["queue"];
    assert_eq!(report["figures"]["automation"]["share"], measured);
    assert_eq!(
        (&report["rows"]["given"], &report["rows"]["picked"]),
        (&json!(340), &json!(picked.len()))
    );
}

#[test]
fn labels_outlast_a_kill_and_no_row_goes_to_two_people() {
    let site = site();
    let pages = [open(&site), open(&site)];
    let mut rows = Vec::new();
    for _ in 0..3 {
        for (page, name) in [(&pages[0], "one"), (&pages[0], "two"), (&pages[1], "three")] {
            rows.extend(Labeller { page, name }.label(2));
        }
    }
    let old_token = pages[0].token().to_owned();
    // Dropping a server kills it.
    drop(pages);
    let page = open(&site);
    assert_eq!(page.get("/api/spec", &old_token).status, 401);
    let labeller = Labeller {
        page: &page,
        name: "four",
    };
    rows.extend(labeller.label(6));
    let lines: HashSet<_> = rows.iter().map(|row| &row["line"]).collect();
    assert_eq!(lines.len(), 24);
    let undone = labeller.call("undo", json!({})).json;
    assert_eq!(undone["row"]["key"], rows[23]["key"]);
    assert_eq!(
        undone["tally"]["random"].as_u64().unwrap() + undone["tally"]["picked"].as_u64().unwrap(),
        23
    );
}

#[test]
fn the_page_answers_only_its_own_link_on_loopback() {
    let site = site();
    site.run(&["label", QUEUE, "inbox.csv", "--listen", "0.0.0.0:0"])
        .fails(2, "loopback only");
    site.run(&["label", QUEUE, "inbox.csv"])
        .fails(2, "--text-column \"body\"");
    let page = open(&site);
    let status = |token: &str, header: &str, value: &str| {
        let request = page
            .request(Method::POST, "/api/next", token)
            .header(header, value);
        Response::of(request.json(&json!({"labeller": "one"}))).status
    };
    assert_eq!(status(page.token(), "origin", &page.url), 200);
    assert_eq!(
        status(page.token(), "host", &format!("localhost:{}", page.port)),
        200
    );
    assert_eq!(status("", "origin", &page.url), 401);
    assert_eq!(status("wrong", "origin", &page.url), 401);
    assert_eq!(
        status(
            page.token(),
            "origin",
            &format!("http://other.example:{}", page.port)
        ),
        403
    );
    assert_eq!(status(page.token(), "origin", "null"), 403);
    assert_eq!(
        status(
            page.token(),
            "host",
            &format!("other.example:{}", page.port)
        ),
        403
    );
    let policy = page.get("/", "").headers["content-security-policy"].clone();
    assert!(policy.to_str().unwrap().starts_with("default-src 'none'"));
}

#[test]
fn a_crisis_deep_in_a_mailbox_is_shown_first_and_named_at_the_end() {
    let site = site();
    let message = |body: &str| {
        format!(
            "From a@example.org Sat Mar  2 10:00:00 2024\nSubject: Re: Hello\n\n{body}\n\n\
             > Earlier words\n\n"
        )
    };
    let ordinary: String = (0..300)
        .map(|number| message(&format!("Where is invoice {number}?")))
        .collect();
    site.write("inbox.mbox", ordinary + &message(CRISIS));
    let mut page = Server::start(site.command(&["label", QUEUE, "inbox.mbox"]));
    let row = Labeller {
        page: &page,
        name: "one",
    }
    .call("next", json!({}))
    .json["row"]
        .take();
    assert_eq!(
        (&row["kind"], &row["text"]),
        (&json!("urgent"), &json!(CRISIS))
    );
    assert_eq!(page.stop(), Some(0));
    assert!(
        page.log().contains("nobody has seen to them: 301"),
        "{}",
        page.log()
    );
}

#[test]
fn labels_sent_for_an_uncalibrated_spec_become_its_first_fit() {
    let site = site();
    let key = site.caller("default", "app", &[]);
    let reviewer = site.caller("default", "rita", &["--role", "reviewer"]);
    site.sign();
    let server = site.serve();
    let mut export = String::new();
    for (line, number) in Site::labels().lines().zip(1..) {
        let row: Value = serde_json::from_str(line).unwrap();
        let decided = server.post(
            "/v1/decide",
            &key,
            &json!({"spec": QUEUE, "state": row["state"], "ref": number}),
        );
        let label = |label: &Value, attempt: &str| {
            let body = json!({
                "decision": decided.json["audit"]["id"],
                "label": label,
                "idempotency_key": format!("{number}{attempt}"),
            });
            let reply = server.post("/v1/labels", &reviewer, &body);
            assert_eq!(reply.status, 200, "{}", reply.text);
        };
        // A slip that is put right, for every third row.
        if number % 3 == 0 {
            label(&json!("tech"), "slip");
        }
        label(&row["label"], "right");
        let text = if number == 7 {
            json!("Edited since")
        } else {
            row["state"].clone()
        };
        export += &format!(
            "{}\n",
            json!({"ticket": number.to_string(), "state": text, "label": "the model's answer"})
        );
    }
    site.write("export.jsonl", &export);
    let fit = ["calibrate", "fit", QUEUE, "export.jsonl", "--join-labels"];
    site.run(&fit).fails(2, "--ref-column");
    let fitted = site.run(&[fit.as_slice(), &["--ref-column", "ticket", "--json"]].concat());
    for note in [
        "left out 1 row whose text differs",
        "as on line 7",
        "none of these decisions was sampled",
    ] {
        assert!(fitted.stderr.contains(note), "{}", fitted.stderr);
    }
    let fitted: Value = serde_json::from_str(&fitted.success()).unwrap();
    let report = &fitted["questions"]["queue"];
    assert_eq!(report["rows"]["given"], export.lines().count() - 1);
    assert!(report["figures"]["accuracy"]["share"].as_f64().unwrap() > 0.9);
    site.sign();
    assert_eq!(site.json(&["decide", QUEUE, BILLING])["outcome"], "act");
}

#[test]
fn where_some_decisions_were_sampled_the_other_labels_only_train() {
    let desk = Desk::open();
    let site = &desk.site;
    let file = format!("bundle/specs/{}.json", Desk::SPEC);
    let mut spec: Value = serde_json::from_str(&site.read(&file)).unwrap();
    spec["sample_rate"] = json!(0.5);
    site.spec(&spec);
    site.sign();
    let server = site.serve();
    let mut export = String::from("ref,state\n");
    let mut volunteered = 0;
    for case in 0..60 {
        let request = json!({"spec": Desk::SPEC, "state": Desk::text(case), "ref": case});
        let decided = server.post("/v1/decide", &desk.key, &request);
        let labelled = desk.label(&server, &decided, Desk::CLASSES[case % 2]);
        volunteered += usize::from(labelled.json["sampled"] == false);
        export += &format!("{case},{}\n", Desk::text(case));
    }
    site.write("export.csv", export);
    let fit = [
        "calibrate",
        "fit",
        Desk::SPEC,
        "export.csv",
        "--join-labels",
        "--key",
        &desk.key,
    ];
    let report = site.json(&fit)["questions"]["queue"].take();
    assert!(volunteered > 0);
    assert_eq!(report["rows"]["picked"], volunteered);
    assert_eq!(report["figures"]["rows"], 60 - volunteered);
}

#[test]
fn only_the_last_fit_sends_rows_out_of_the_process_and_only_labelled_ones() {
    let desk = Desk::open();
    let inbox: String = (1000..1100).map(|case| Desk::text(case) + "\n").collect();
    desk.site.write("inbox.csv", format!("state\n{inbox}"));
    let before = desk.mock.received().len();
    let page =
        Server::start(
            desk.site
                .command(&["label", Desk::SPEC, "inbox.csv", "--key", &desk.key]),
        );
    let labeller = Labeller {
        page: &page,
        name: "one",
    };
    for _ in 0..20 {
        let row = labeller.call("next", json!({})).json["row"].take();
        let queue = row["text"].as_str().unwrap().split(' ').next();
        labeller.call(
            "label",
            json!({"row": row["key"], "labels": {"queue": queue}}),
        );
    }
    let meter = || labeller.call("status", json!({})).json["meter"].take();
    eventually("the meter has caught up", || meter()["labels"] == 20);
    assert_eq!(meter()["is_estimate"], true);
    assert!(meter()["problem"].is_null(), "{}", meter());
    assert_eq!(desk.mock.received().len(), before);
    assert_eq!(labeller.call("finish", json!({})).status, 200);
    assert_eq!(desk.mock.received().len(), before + 20);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Node and Chromium"]
fn the_labelling_page_works_from_the_keyboard_in_chromium() {
    let site = site();
    let markup = "<img src=x onerror=alert(1)> <b>bold</b>";
    site.append("inbox.csv", &format!("0,{markup} {CRISIS}\n"));
    let topics: serde_json::Map<_, _> = [
        "card", "cash", "fees", "fraud", "limits", "loans", "login", "pin", "rates", "refund",
        "transfer", "wallet",
    ]
    .map(|topic| (topic.to_owned(), json!(format!("About {topic}"))))
    .into_iter()
    .collect();
    site.spec(&json!({"id": "many", "backends": ["minilm"], "questions": {
        "topic": {"type": "choice", "criteria": topics},
        "reason": {
            "type": "choice",
            "when": {"topic": "refund"},
            "criteria": {"twice": "Charged twice", "late": "Too late"},
        },
        "angry": {"type": "noul", "instructions": "Is the writer angry?"},
    }}));
    site.write("few.csv", "state\nPlease refund me\nI want my money back\n");
    let pages = [
        open(&site),
        Server::start(site.command(&["label", "many", "few.csv"])),
    ];
    let given = json!({
        "link": pages[0].link(),
        "many": pages[1].link(),
        "markup": markup,
        "rows": Site::labels(),
    });
    site.write("given.json", given.to_string());
    tools::succeed(tools::node("browser", "labelling.mjs").arg(site.path("given.json")));
    assert!(site.path(CALIBRATION).exists());
    let saved = site.read("few.csv.many.labels");
    assert!(
        saved.contains(r#"{"angry":"true","reason":"late","topic":"refund"}"#),
        "{saved}"
    );
    assert!(
        saved.contains(r#"{"angry":"false","topic":null}"#),
        "{saved}"
    );
}
