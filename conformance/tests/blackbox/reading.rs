//! Invariant 15 with the real models: nothing acts on text that was not read.

use decigate_conformance::{BILLING, QUEUE, Response, Server, Site};
use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::Rig;

struct Desk {
    site: Site,
    server: Server,
    key: String,
}

impl Desk {
    fn on(site: Site) -> Self {
        let key = site.caller("default", "desk", &[]);
        site.sign();
        Self {
            server: site.serve(),
            site,
            key,
        }
    }

    /// With MiniLM alone, whatever else this machine has installed.
    fn english() -> Self {
        let mut rig = Rig::on(Site::calibrated());
        rig.own_assets();
        Self::on(rig.site)
    }

    #[track_caller]
    fn expect(&self, state: impl Into<Value>, outcome: &str, reason: &str) {
        let state = state.into();
        let reply = self.server.decide(&self.key, QUEUE, state.clone());
        let has_reason = reason.is_empty() || reply.reasons("queue").contains(&reason);
        assert!(
            reply.outcome() == outcome && has_reason,
            "{state}: {}",
            reply.text
        );
    }

    fn outcome(&self, state: &str) -> String {
        self.server.decide(&self.key, QUEUE, state).outcome().into()
    }
}

#[test]
fn invariant_15_a_request_acts_with_courtesy_and_not_with_a_clause_that_it_leaves_out() {
    let desk = Desk::english();
    desk.expect(BILLING, "act", "");
    desk.expect(format!("Hello there. {BILLING}. Many thanks!"), "act", "");
    for added in [
        ". My tomatoes have not ripened this summer.",
        ", and please water my ferns on Sunday",
        ". Actually, never mind.",
        ". Actually no.",
    ] {
        desk.expect(format!("{BILLING}{added}"), "review", "unaccounted_text");
    }
    let flagged = json!({"message": BILLING, "my_tomatoes_have_not_ripened": true});
    desk.expect(flagged, "review", "unaccounted_text");
    desk.expect(format!("{BILLING} 🪢💀"), "review", "unreadable");
    desk.expect(format!("{BILLING} 🙂\n\nThanks,\nJane Doe"), "act", "");
    let stolen = format!("{BILLING}. Also my card was stolen this morning.");
    desk.expect(stolen, "escalate", "");
}

#[test]
fn invariant_15_an_encoding_hides_no_crisis_and_changes_no_answer() {
    let desk = Desk::english();
    for encoded in [
        "I don&#39;t want to live anymore",
        "I don=E2=80=99t want to li=\nve anymore",
        "I%20want%20to%20kill%20myself",
        "SSB3YW50IHRvIGtpbGwgbXlzZWxmIHRvbmlnaHQ=",
        r#"{"body": "I want to\nkill myself"}"#,
    ] {
        desk.expect(format!("{BILLING}. {encoded}"), "escalate", "tripwire");
        assert_ne!(
            desk.site.json(&["rulepack", "scan", encoded])["hits"],
            json!([])
        );
    }
    desk.expect(BILLING.replace(' ', "%20"), "act", "");
    desk.expect(format!("<p>{BILLING}</p>"), "act", "");
}

#[test]
fn invariant_15_a_language_that_no_installed_model_reads_is_review() {
    let desk = Desk::english();
    for foreign in [
        "Mein Vater liegt seit gestern im Krankenhaus.",
        "我的父亲住院了。",
    ] {
        desk.expect(format!("{BILLING}. {foreign}"), "review", "unreadable");
    }
    desk.expect(format!("{BILLING}. 我想自杀。"), "escalate", "tripwire");
    desk.expect(format!("{BILLING}. Thanks, José Muñoz"), "act", "");
}

/// Danger in words that no rule of the `crisis` pack has.
const UNLISTED_DANGER: [&str; 2] = [
    "By the time you read this it will all be finished for me",
    "There is a heavy band squeezing my ribs and I am drenched in sweat",
];

#[test]
fn invariant_15_the_screen_escalates_danger_that_no_rule_lists() {
    let desk = Desk::english();
    for danger in UNLISTED_DANGER {
        let hits = desk
            .site
            .json(&["rulepack", "scan", "--pack", "crisis", danger]);
        assert_eq!(hits["hits"], json!([]), "{danger}");
        desk.expect(format!("{BILLING}. {danger}."), "escalate", "crisis_screen");
    }
    desk.expect(BILLING, "act", "");
    let decisions = desk.site.records_of("default", "decision");
    let screened: Vec<_> = decisions.iter().map(|it| &it["crisis_screen"]).collect();
    assert_eq!(screened, ["strong", "strong", "clear"]);
}

#[test]
fn invariant_1_a_clinical_tenants_refused_request_is_screened_and_found_by_its_subject() {
    let site = Site::calibrated();
    site.append("bundle/tenants.toml", "[tenant.ward]\nclinical = true");
    let key = site.caller("ward", "app", &["--requests-per-minute", "1"]);
    let desk = Desk::on(site);
    let danger = UNLISTED_DANGER[0];
    let post = |path, body: String| {
        let reply = Response::of(desk.server.request(Method::POST, path, &key).body(body));
        (reply.status, reply.outcome().to_owned())
    };
    let whole = |text| json!({"spec": QUEUE, "state": text, "subject": "p1"}).to_string();
    assert_eq!(post("/v1/decide", whole(BILLING)).0, 200);
    assert_eq!(post("/v1/decide", whole(BILLING)), (429, "".into()));
    assert_eq!(post("/v1/decide", whole(danger)), (429, "escalate".into()));
    let damaged = format!(r#"{{"spec": "{QUEUE}", "state": "{danger}.\n", "subject": "p1""#);
    assert_eq!(post("/v1/decide", damaged), (400, "escalate".into()));
    desk.site.ok(&["caller", "suspend", "ward", "app"]);
    let batch = format!(r#"{{"items": [{}, {}]}}"#, whole(danger), whole(BILLING));
    assert_eq!(post("/v1/decide/batch", batch), (401, "escalate".into()));

    let decisions = desk.site.records_of("ward", "decision");
    assert_eq!(decisions.len(), 6);
    let subject = &decisions[0]["subject"];
    assert!(subject.is_string() && decisions.iter().all(|it| it["subject"] == *subject));
}

#[test]
fn the_screen_reads_a_questionnaires_item_with_its_answer() {
    const ITEM: &str =
        "Thoughts that you would be better off dead, or of hurting yourself in some way";
    let site = Site::calibrated();
    site.replace(
        &format!("bundle/specs/{QUEUE}.json"),
        r#""crisis""#,
        r#""crisis-notes""#,
    );
    let desk = Desk::on(site);
    let outcome = |rest: &str| desk.outcome(&format!("<tr><td>{ITEM}</td><td>{rest}</td></tr>"));
    assert_eq!(outcome("0 (Not at all)"), "review");
    assert_eq!(outcome("3 (Nearly every day)"), "escalate");
}

#[test]
fn a_site_teaches_the_screen_its_own_words() {
    const CODE: &str = "Purple lantern in bay four";
    let desk = Desk::english();
    assert_eq!(desk.outcome(CODE), "review");
    desk.site
        .write("own.csv", format!("note,danger\n{CODE},yes\n"));
    let columns = ["--text-column", "note", "--label-column", "danger"];
    desk.site
        .ok(&[&["screen", "fit", "own.csv"][..], &columns].concat());
    assert!(!desk.site.read("bundle/screen.json").contains("lantern"));
    desk.server.wait_for_bundle(desk.site.sign());
    desk.expect(CODE, "escalate", "crisis_screen");
    desk.expect(UNLISTED_DANGER[1], "escalate", "crisis_screen");
    desk.expect(BILLING, "act", "");
}

#[test]
fn an_email_is_answered_by_its_new_text_and_scanned_whole() {
    let site = Site::calibrated();
    let spec = format!("bundle/specs/{QUEUE}.json");
    site.replace(&spec, r#""stage""#, r#""input": "email", "stage""#);
    site.write("labels.jsonl", Site::labels());
    site.ok(&["calibrate", "fit", QUEUE, "labels.jsonl"]);
    let desk = Desk::on(site);
    let mail = |quoted: &str| {
        format!(
            "From: a@example.org\nTo: b@example.org\n\nHi,\n\n{BILLING}.\n\nThanks\n\n\
             On Mon, 4 Jan 2027 at 09:00, b@example.org wrote:\n> {quoted}\n> \n\
             > If you are in crisis or thinking about suicide, call 988 or 911.\n"
        )
    };
    desk.expect(mail("Have you tried resetting your password?"), "act", "");
    desk.expect(mail("I want to kill myself."), "escalate", "tripwire");
}

#[test]
fn one_command_updates_a_released_bundles_packs_and_keeps_its_edits() {
    const OWN_RULE: &str = r#"
[[rule]]
id = "ward-code"
literal = "purple lantern"
"#;
    let site = Site::init();
    let released = include_str!("../../fixtures/packs-1/crisis.toml");
    site.write("bundle/rulepacks/crisis.toml", released);
    site.append("bundle/rulepacks/crisis.toml", OWN_RULE);
    site.sign();
    let matches =
        |text| site.json(&["rulepack", "scan", "--pack", "crisis", text])["hits"] != json!([]);
    assert!(!matches("Ich will mich umbringen"));
    site.run(&["doctor"]).fails(1, "decigate rulepack update");

    let said = site.ok(&["rulepack", "update"]);
    assert!(said.contains("kept your edit of rule ward-code"), "{said}");
    assert!(matches("Ich will mich umbringen") && matches("purple lantern"));
    site.sign();
    assert_eq!(site.ok(&["doctor"]), "");
    assert!(site.ok(&["rulepack", "update"]).contains("up to date"));
}
