//! What a newcomer does first.

use decigate_conformance::{BILLING, CRISIS, Labeller, Mock, OFF_TOPIC, QUEUE, Server, Site};
use serde_json::{Value, json};

fn lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn the_demo_shows_each_outcome_a_veto_and_a_verified_chain() {
    let site = Site::empty();
    // The second run finds the first one's deployment.
    for _ in 0..2 {
        let shown = lines(&site.ok(&["demo", "--once", "--json"]));
        assert_eq!(
            shown[..3]
                .iter()
                .map(|line| &line["reply"]["outcome"])
                .collect::<Vec<_>>(),
            ["act", "review", "escalate"]
        );
        assert_eq!(
            shown[0]["reply"]["results"]["queue"]["evidence"],
            "synthetic"
        );
        assert_eq!(
            [&shown[3]["received_by_mock"], &shown[4]["received_by_mock"]],
            [1, 1]
        );
        assert!(
            shown[4]["reply"]["detail"]["message"]
                .as_str()
                .unwrap()
                .contains("card")
        );
        assert!(shown[5]["records"].as_u64().unwrap() >= 6);
    }
}

#[test]
fn the_demos_curl_line_reaches_act_and_an_unrelated_request_does_not() {
    let site = Site::empty();
    let mut server = Server::start(site.command(&["demo", "--listen", "127.0.0.1:0"]));
    let key = server
        .greeting
        .split("Bearer ")
        .nth(1)
        .unwrap()
        .split('\'')
        .next()
        .unwrap()
        .to_owned();
    let body = serde_json::from_str(
        server
            .greeting
            .split("-d '")
            .nth(1)
            .unwrap()
            .split('\'')
            .next()
            .unwrap(),
    )
    .unwrap();
    assert_eq!(server.post("/v1/decide", &key, &body).outcome(), "act");
    for unrelated in ["Please book me a taxi", "can you sell my shares for me"] {
        let request = json!({"spec": QUEUE, "state": unrelated});
        assert_eq!(
            server.post("/v1/decide", &key, &request).outcome(),
            "review"
        );
    }
    assert_eq!(server.stop(), Some(0));
}

#[test]
fn a_demo_root_cannot_sign_a_phi_spec_and_a_real_root_cannot_sign_its_evidence() {
    let demo = Site::empty();
    demo.ok(&["demo", "--once"]);
    demo.spec(&json!({
        "id": "notes",
        "tags": ["phi"],
        "questions": {"q": {"type": "noul", "instructions": "Is it urgent?"}},
    }));
    demo.run(&["bundle", "sign"]).fails(1, "demo's trust root");
    let real = Site::calibrated();
    let calibration = format!("bundle/calibration/{QUEUE}.json");
    real.sign();
    real.write(&calibration, demo.read(&calibration));
    real.run(&["bundle", "sign"]).fails(1, "synthetic");
    real.run(&["demo", "--once"]).fails(2, "real deployment");
}

#[test]
fn a_calibrated_deployment_decides_and_records_each_outcome() {
    let site = Site::calibrated();
    let mock = Mock::tls();
    mock.declare(&site, "vendor", "hosted", "");
    site.grant(&["vendor"]);
    let key = site.caller("default", "app", &["--data-class", "public"]);
    site.sign();
    let server = site.serve();
    let replies = [BILLING, OFF_TOPIC, CRISIS].map(|text| server.decide(&key, QUEUE, text));
    assert_eq!(
        replies.each_ref().map(|reply| reply.outcome()),
        ["act", "review", "escalate"]
    );
    let recorded = site.records_of("default", "decision");
    assert_eq!(
        recorded
            .iter()
            .map(|record| &record["id"])
            .collect::<Vec<_>>(),
        replies
            .iter()
            .map(|reply| &reply.json["audit"]["id"])
            .collect::<Vec<_>>()
    );
    let advice = json!({
        "model": "vendor",
        "state": "My parcel is late",
        "questions": {"q": {"type": "noul", "instructions": "Is money owed?"}},
    });
    assert_eq!(
        server.post("/v1/systemone", &key, &advice).json["answers"]["q"]["noul"],
        0.1
    );
    assert_eq!(mock.received().len(), 1);
}

#[test]
fn the_tutorial_goes_from_an_unlabelled_inbox_to_act() {
    let site = Site::empty();
    site.write("inbox.csv", Site::inbox());
    let blocks = include_str!("../../../docs/tutorial.md").split("```");
    let steps: String = blocks
        .filter_map(|block| block.strip_prefix("sh\n"))
        .collect();
    // The labelling command runs until someone finishes on its page.
    let (before, rest) = steps.split_once("decigate label ").unwrap();
    let (arguments, after) = rest.split_once('\n').unwrap();
    let mut shown = site.shell(before, &[]).success();
    let mut label = site.command(&["label", "--dir", "helpdesk"]);
    label.args(arguments.split(' '));
    let mut page = Server::start(label);
    let labeller = Labeller {
        page: &page,
        name: "reader",
    };
    labeller.label(340);
    assert_eq!(labeller.call("finish", json!({})).status, 200);
    assert!(page.child.wait().unwrap().success());
    shown += &site.shell(after, &[("DECIGATE_DIR", "helpdesk")]).success();
    let outcomes: Vec<_> = shown
        .lines()
        .filter(|line| ["act", "review"].contains(line))
        .collect();
    assert_eq!(outcomes, ["review", "act"]);
    assert!(shown.contains("Verified"));
}
