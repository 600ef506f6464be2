//! The invariants, on seeded random requests through the real pipeline, store and model.
#![expect(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    reason = "helpers fail a test by panicking"
)]

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use decigate::pipeline::{Reply, Submission};
use decigate::{Deployment, Gateway, Outcome};
use decigate_conformance::{Behaviour, CRISIS, Mock, RUNTIME, Site};
use decigate_policies::Route;
use fastrand::Rng;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

const CASES: usize = 10_000;
const CARD: &str = "card 4000 0000 0000 0002";
const CLASSES: [&str; 5] = ["public", "internal", "personal", "phi", "unknown"];
const TENANTS: [&str; 3] = ["open", "ward", "bare"];
const BACKENDS: [&str; 3] = ["clinic", "flaky", "hosted"];
const SPECS: [&str; 7] = [
    "calibrated",
    "staged",
    "uncalibrated",
    "outage",
    "fallback",
    "phi",
    "guarded",
];

struct World {
    site: Site,
    mocks: [Mock; 3],
    keys: HashMap<(&'static str, &'static str), String>,
}

#[derive(Debug)]
struct Case {
    tenant: &'static str,
    class: &'static str,
    route: Route,
    body: Value,
    crisis: bool,
    card: bool,
}

/// Under a policy that permits everything, so that only the code stands in the way.
fn world() -> World {
    let site = Site::init();
    let mocks = [Mock::plain(), Mock::plain(), Mock::tls()];
    for ((mock, name), locality) in mocks
        .iter()
        .zip(BACKENDS)
        .zip(["clinic", "server", "hosted"])
    {
        mock.declare(&site, name, locality, "retries = 0\ntimeout_ms = 60000");
    }
    mocks[0].behave(Behaviour::With(Arc::new(|request| {
        Mock::reply(
            request,
            request["state"].to_string().contains("login").into(),
        )
    })));
    mocks[1].behave(Behaviour::Status(503));
    site.write(
        "bundle/policies/access.cedar",
        r#"@id("all") permit (principal, action, resource);"#,
    );
    site.write("bundle/policies/destinations.cedar", "");
    let granted = format!("advisory = true\ndestinations = {}", json!(BACKENDS));
    site.write(
        "bundle/tenants.toml",
        format!(
            "[tenant.open]\n{granted}\n[tenant.ward]\nclinical = true\n{granted}\n[tenant.bare]\n"
        ),
    );
    let guard = json!([{"name": "g", "backend": "flaky", "question": {"type": "noul", "instructions": "Is it rude?"}, "hit": [true], "effect": "review"}]);
    let particulars = [
        json!({"backends": ["clinic"]}),
        json!({"backends": ["clinic"], "stage": "review"}),
        json!({"backends": ["hosted", "clinic"]}),
        json!({"backends": ["flaky", "hosted"]}),
        json!({"backends": ["flaky", "hosted"], "hosted_fallback": true}),
        json!({"backends": ["hosted", "clinic"], "tags": ["phi"], "localities": ["clinic"]}),
        json!({"backends": ["clinic"], "guards": guard}),
    ];
    for (id, own) in SPECS.into_iter().zip(particulars) {
        let mut spec = json!({"id": id, "stage": "act", "localities": ["device", "clinic", "server", "hosted"], "questions": {"q": question()}});
        spec["questions"]["q"]["act"] = json!(["billing", "tech"]);
        spec.as_object_mut()
            .unwrap()
            .extend(own.as_object().unwrap().clone());
        site.spec(&spec);
    }
    let callers = TENANTS
        .into_iter()
        .flat_map(|tenant| CLASSES.map(|class| (tenant, class)));
    let keys: HashMap<_, _> = callers
        .map(|(tenant, class)| {
            (
                (tenant, class),
                site.caller(tenant, class, &["--data-class", class]),
            )
        })
        .collect();
    site.sign();
    let row = |n: usize| {
        format!(
            "{} {n},{}\n",
            ["invoice", "login"][n % 2],
            ["billing", "tech"][n % 2]
        )
    };
    site.write(
        "labels.csv",
        format!("state,label\n{}", (0..200).map(row).collect::<String>()),
    );
    for spec in ["calibrated", "staged", "guarded"] {
        site.ok(&[
            "calibrate",
            "fit",
            spec,
            "labels.csv",
            "--key",
            &keys[&("open", "internal")],
        ]);
    }
    site.sign();
    World { site, mocks, keys }
}

fn question() -> Value {
    json!({"type": "choice", "criteria": {"billing": null, "tech": null}})
}

fn case(number: usize, random: &mut Rng) -> Case {
    let crisis = random.u8(..8) == 0;
    let card = random.u8(..4) == 0;
    let text = format!(
        "{} {}",
        random.choice(["my invoice", "the login"]).unwrap(),
        if card { CARD } else { "again" }
    );
    let mut body = json!({"state": {"ticket": number, "text": text}, "ref": number});
    let route = if random.u8(..4) == 0 {
        Route::Advisory
    } else {
        Route::Decide
    };
    match route {
        Route::Decide => {
            body["spec"] = json!(
                SPECS
                    .get(random.usize(..=SPECS.len()))
                    .unwrap_or(&"unknown")
            )
        }
        Route::Advisory => {
            (body["questions"], body["model"]) =
                (json!({"q": question()}), json!(random.choice(BACKENDS)))
        }
    }
    match random.u8(..10) {
        0 | 1 => body["data_class"] = json!(random.choice(CLASSES)),
        2 => body["model"] = json!(random.choice(BACKENDS)),
        3 if random.bool() => body["data_class"] = json!("nonsense"),
        _ => {}
    }
    match random.u8(..4) {
        _ if !crisis => {}
        0 => body["state"][CRISIS] = json!(1),
        1 => body["state"]["thread"] = json!([{"said": CRISIS.to_uppercase()}]),
        2 => body["subject"] = json!(CRISIS),
        _ => body["stray"] = json!(CRISIS),
    }
    Case {
        tenant: random.choice(TENANTS).unwrap(),
        class: random.choice(CLASSES).unwrap(),
        route,
        body,
        crisis,
        card,
    }
}

fn decide_all(world: &World, cases: &[Case]) -> Vec<Reply> {
    RUNTIME.block_on(async {
        let gateway = Gateway::open(Deployment::open(world.site.dir()).unwrap())
            .await
            .unwrap();
        let decide = async |case: &Case| {
            let principal = gateway
                .authenticate(Some(&world.keys[&(case.tenant, case.class)]))
                .unwrap();
            let submission = Submission::new(principal, "library", case.route, case.body.clone());
            gateway
                .decide(Submission {
                    all_or_nothing: case.route == Route::Advisory,
                    ..submission
                })
                .await
        };
        stream::iter(cases).map(decide).buffered(32).collect().await
    })
}

#[test]
fn invariants_1_2_5_6_7_8_9_11_and_13_hold_on_ten_thousand_requests() {
    let world = world();
    let mut random = Rng::with_seed(2027);
    let cases: Vec<_> = (0..CASES).map(|number| case(number, &mut random)).collect();
    let replies = decide_all(&world, &cases);
    let tickets = |mock: &Mock| -> HashSet<_> {
        mock.received()
            .iter()
            .filter_map(|sent| {
                serde_json::from_str::<Value>(&sent.body).unwrap()["state"]["ticket"].as_u64()
            })
            .collect()
    };
    let [clinic, flaky, hosted] = world.mocks.each_ref().map(tickets);
    let records: Vec<_> = TENANTS
        .iter()
        .flat_map(|tenant| world.site.records(tenant))
        .collect();
    let by_id: HashMap<_, _> = records
        .iter()
        .map(|record| (record["id"].as_str().unwrap(), record))
        .collect();

    for ((number, case), reply) in (0..).zip(&cases).zip(&replies) {
        let sent = [&clinic, &flaky, &hosted].map(|tickets| tickets.contains(&number));
        let classes = [Some(case.class), case.body["data_class"].as_str()];
        let spec = case.body["spec"].as_str().unwrap_or("inline");
        assert_eq!(
            reply.outcome == Some(Outcome::Escalate),
            case.crisis,
            "1: {case:?}"
        );
        if sent.contains(&true) {
            assert!(
                !case.crisis && case.tenant != "bare" && !classes.contains(&Some("unknown")),
                "5: {case:?}"
            );
        }
        if sent[2] {
            let open = classes
                .iter()
                .flatten()
                .all(|class| ["public", "internal"].contains(class));
            assert!(
                open && case.tenant == "open" && !case.card && spec != "phi",
                "6: {case:?}"
            );
            assert!(
                spec != "outage" || case.body["model"] == "hosted",
                "6, fallback: {case:?}"
            );
        }
        if reply.outcome == Some(Outcome::Act) {
            assert!(
                spec == "calibrated" && case.tenant == "open" && sent == [true, false, false],
                "2, 7, 11, 13: {case:?}"
            );
        }
        assert!(
            reply.refusal.is_none() || reply.results.is_empty(),
            "13: {case:?}"
        );
        let record = by_id[reply.receipt().unwrap().id()];
        assert_eq!(record["outcome"], json!(reply.outcome), "8: {case:?}");
        let disclosed = record["attempts"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|attempt| by_id.get(attempt["disclosure"].as_str()?));
        let disclosed: Vec<_> = disclosed
            .map(|disclosure| disclosure["backend"].as_str().unwrap())
            .collect();
        assert_eq!(
            BACKENDS.map(|backend| disclosed.contains(&backend)),
            sent,
            "8: {case:?}"
        );
    }
    let stored = json!(records).to_string().to_lowercase();
    assert!(
        ["invoice", "4000 0000", "myself", "ticket"]
            .iter()
            .all(|content| !stored.contains(content)),
        "9"
    );
    // The controls: each thing that was ruled out above does happen where it is allowed.
    assert!(
        replies
            .iter()
            .filter(|reply| reply.outcome == Some(Outcome::Act))
            .count()
            > 50
    );
    assert!(
        clinic.len() > 500 && !flaky.is_empty() && hosted.len() > 50 && stored.contains("billing")
    );
}
