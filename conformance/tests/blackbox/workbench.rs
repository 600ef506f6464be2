//! The officer's tools, and the guide to them.

use std::process::Command;

use decigate_conformance::{BILLING, CRISIS, Mock, OFF_TOPIC, Output, QUEUE, Site, tools};
use serde_json::{Value, json};

const PLANTED: &str = "bundle/policies/planted.cedar";
const PUBLIC_TEXT: &str = "How do I change the colour of the toolbar?";

/// A signed site whose public caller may use the spec `topic` on a hosted mock, and the caller's
/// key.
fn with_vendor() -> (Site, Mock, String) {
    let site = Site::init();
    let mock = Mock::tls();
    mock.declare(&site, "vendor", "hosted", "");
    site.grant(&["vendor"]);
    let question = json!({
        "type": "choice",
        "instructions": "Which?",
        "criteria": {"help": "Help", "other": "Other"},
    });
    site.spec(&json!({
        "id": "topic",
        "localities": ["device", "hosted"],
        "backends": ["vendor", "minilm"],
        "questions": {"q": question}
    }));
    let key = site.caller("default", "app", &["--data-class", "public"]);
    site.sign();
    (site, mock, key)
}

fn deny_case(site: &Site, class: &str) {
    let case = format!(
        "[case.'Kept back']\ntenant = 'default'\nspec = 'topic'\ndata_class = '{class}'\n\
         deny = 'vendor'"
    );
    site.write(
        "bundle/policies/own.tests.toml",
        format!("\u{feff}{}", case.replace('\n', "\r\n")),
    );
}

/// Returns the record's id.
fn decide(site: &Site, key: &str, spec: &str, text: &str) -> String {
    site.json(&["decide", spec, text, "--key", key])["audit"]["id"]
        .as_str()
        .unwrap()
        .into()
}

fn destination<'a>(explanation: &'a Value, backend: &str) -> &'a Value {
    explanation["destinations"]
        .as_array()
        .unwrap()
        .iter()
        .find(|found| found["backend"] == backend)
        .unwrap()
}

/// Changed, same and unjudged, and the text of the listed records.
fn replay(site: &Site) -> ([u64; 3], String) {
    let result = site.json(&["policy", "replay"]);
    (
        ["changed", "same", "unjudged"].map(|key| result["totals"][key].as_u64().unwrap()),
        result["records"].to_string(),
    )
}

/// A fence marked `file=` is added to that file, `sh` is run, and each line of `text` must be in
/// what that printed.
#[test]
fn the_officers_guide_works_as_printed() {
    let site = Site::init();
    let vendor = Mock::tls();
    let guide =
        include_str!("../../../docs/officers.md").replace("https://api.typesafe.ai", &vendor.url);
    let mut printed = String::new();
    let mut server = None;
    for (info, body) in guide
        .split("```")
        .skip(1)
        .step_by(2)
        .map(|fence| fence.split_once('\n').unwrap())
    {
        match (info, info.split_once(" file=")) {
            (_, Some((_, path))) if site.path(path).exists() => site.append(path, body),
            (_, Some((_, path))) => site.write(path, body),
            ("text", _) => body
                .lines()
                .for_each(|line| assert!(printed.contains(line), "no `{line}` in:\n{printed}")),
            _ => {
                assert_eq!(info, "sh");
                let mut shell = Command::new("sh");
                shell
                    .args(["-ec", &format!("decigate() {{ \"$0\" \"$@\"; }}\n{body}")])
                    .arg(tools::binary());
                shell
                    .current_dir(site.dir())
                    .env("DECIGATE_DIR", site.dir());
                printed = Output::of(
                    shell
                        .env_remove("DECIGATE_KEY")
                        .env_remove("DECIGATE_AUDIT_URL"),
                )
                .success();
            }
        }
        match &server {
            None => server = Some(site.serve()),
            Some(server) if body.contains("bundle verify") => server.wait_for_bundle(3),
            Some(server) if body.contains("needs 1 more") => {
                assert_eq!(server.get("/healthz", "").json["bundle_version"], 2)
            }
            Some(_) => {}
        }
    }
    assert_eq!(
        site.json(&["bundle", "verify"])["signers"],
        json!(["officer", "deputy"])
    );
    // Its signer has since been replaced and revoked.
    let decision = &site.records_of("billing", "decision")[0];
    let explanation = site.json(&["policy", "explain", decision["id"].as_str().unwrap()]);
    assert_eq!(
        destination(&explanation, "jev")["cause"],
        "hosted_data_class"
    );
    assert_eq!(decision["results"][0]["backend"], "minilm");
    assert!(vendor.received().is_empty());
    std::fs::remove_file(site.path("bundle/policies/billing.cedar")).unwrap();
    site.run(&["policy", "prove"])
        .fails(1, "BROKEN    Jev gets nothing but");
}

#[test]
fn a_blanket_permit_is_named_by_the_proof_the_cases_and_the_signing() {
    let (site, ..) = with_vendor();
    site.ok(&["policy", "prove"]);
    site.write(PLANTED, r#"@id("x") permit(principal, action, resource);"#);
    let proof = site.run(&["policy", "prove"]);
    assert!(
        proof.stdout.contains("sends phi data to a hosted backend"),
        "{proof:?}"
    );
    proof.fails(1, "`x` at policies/planted.cedar:1");
    let signing = site.run(&["bundle", "sign"]).stderr;
    assert!(
        signing.contains("`x` is a blanket permit")
            && signing.contains("may send internal data to vendor"),
        "{signing}"
    );
    deny_case(&site, "internal");
    site.run(&["policy", "test"]).fails(
        1,
        "should be denied, but is allowed: a policy permits it (x)",
    );
    site.run(&["bundle", "sign"])
        .fails(1, "own.tests.toml:1: the case \"Kept back\" fails");
    site.write(PLANTED, "");
    site.sign();
}

#[test]
fn a_permit_to_fit_outside_the_gateway_shows_in_the_diff_and_in_a_proof() {
    let site = Site::init();
    site.caller("default", "ops", &["--role", "operator"]);
    let property = r#"@id("rows-stay") forbid (principal, action == Action::"fit", resource)
        unless { context.in_process };"#;
    site.write("bundle/properties/own.cedar", property);
    site.sign();
    site.ok(&["policy", "prove"]);
    let permit = r#"@id("x") permit (principal, action == Action::"fit", resource);"#;
    site.write(PLANTED, permit);
    let diff = site.ok(&["bundle", "diff"]);
    assert!(
        diff.contains("default/ops may send rows out of the gateway"),
        "{diff}"
    );
    site.run(&["policy", "prove"])
        .fails(1, "outside the gateway");
}

#[test]
fn an_erroring_forbid_fails_the_proof_and_a_case_that_expects_a_denial() {
    let (site, ..) = with_vendor();
    deny_case(&site, "phi");
    site.ok(&["policy", "test"]);
    let overflow =
        r#"when { context.data_class == DataClass::"phi" && 9223372036854775807 + 1 > 0 };"#;
    site.write(
        PLANTED,
        format!(r#"@id("sum") forbid (principal, action == Action::"send", resource) {overflow}"#),
    );
    site.run(&["policy", "prove"])
        .fails(1, "could not be evaluated, and an error denies: `sum`");
    site.run(&["bundle", "sign"])
        .fails(1, "the policy `sum` errors");
}

#[test]
fn a_mistyped_attribute_is_named_in_a_policy_and_in_a_property() {
    let site = Site::init();
    let typo =
        "@id(\"t\") forbid (principal, action, resource)\nwhen { principal.tenant.clinicl };";
    for file in [PLANTED, "bundle/properties/own.cedar"] {
        site.write(file, typo);
        site.run(&["bundle", "sign"])
            .fails(1, "did you mean `clinical`?");
        site.run(&["policy", "prove"])
            .fails(1, &format!("{file}:2"));
        site.write(file, "");
    }
    site.sign();
}

#[test]
fn a_missing_or_outdated_approval_is_named() {
    let site = Site::init();
    let id = "counselme.blocker.v1";
    let file = "bundle/specs/counselme.blocker.v1.json";
    site.ok(&["spec", "new", id]);
    site.replace(file, "\"shadow\"", "\"review\"");
    site.run(&["bundle", "sign"]).fails(1, "it has no approval");
    site.ok(&["key", "new", "clinician", "--role", "clinical"]);
    site.ok(&["spec", "approve", id]);
    site.sign();
    site.append("bundle/rulepacks/crisis.toml", "# edited");
    site.run(&["bundle", "sign"])
        .fails(1, "rule pack crisis changed after the approval");
}

#[test]
fn a_revoked_signer_is_named() {
    let site = Site::init();
    site.ok(&["key", "new", "deputy"]);
    site.ok(&["key", "revoke", "officer", "--key", "deputy"]);
    for (command, code) in [
        (&["bundle", "verify"][..], 1),
        (&["bundle", "sign", "--key", "officer"], 2),
        (&["serve", "--listen", "127.0.0.1:0"], 2),
    ] {
        let output = site.run(command);
        assert!(
            format!("{}{}", output.stdout, output.stderr).contains("`officer`"),
            "{output:?}"
        );
        output.fails(code, "revoked");
    }
    assert!(site.ok(&["bundle", "diff"]).contains("the same"));
    site.ok(&["bundle", "sign", "--key", "deputy"]);
}

#[test]
fn a_missing_solver_is_not_a_failed_proof() {
    let mut site = Site::init();
    site.env
        .push(("CVC5".into(), site.path("absent").display().to_string()));
    site.run(&["policy", "prove"]).fails(2, "apt install cvc5");
}

#[test]
fn a_decision_is_explained_by_the_rules_of_its_day_and_replayed_under_todays() {
    let (site, mock, key) = with_vendor();
    let texts = [PUBLIC_TEXT, "My card is 4111 1111 1111 1111", CRISIS];
    let [sent, flagged, _] = texts.map(|text| decide(&site, &key, "topic", text));
    assert_eq!((mock.received().len(), replay(&site).0), (1, [0, 3, 0]));
    for (id, text) in [(&sent, texts[0]), (&flagged, texts[1])] {
        let what_if = site.json(&[
            "policy", "explain", "--tenant", "default", "--caller", "app", "--spec", "topic",
            "--text", text,
        ]);
        assert_eq!(
            what_if["destinations"],
            site.json(&["policy", "explain", id])["destinations"]
        );
    }
    assert!(
        site.ok(&["policy", "explain", &flagged])
            .contains("card [finding]")
    );

    site.write(
        PLANTED,
        r#"@id("stop") forbid (principal, action, resource == Backend::"vendor");"#,
    );
    let (totals, listed) = replay(&site);
    assert!(
        totals == [1, 2, 0] && listed.contains(&sent) && listed.contains("would not go to vendor"),
        "{listed}"
    );
    assert_eq!(
        site.json(&["bundle", "diff"])["closed"][0]["because"],
        "a policy forbids it (stop)"
    );
    site.sign();
    assert_eq!(
        destination(&site.json(&["policy", "explain", &sent]), "vendor")["policies"][0]["id"],
        "hosted-for-public-data"
    );

    decide(&site, &key, "topic", PUBLIC_TEXT);
    site.write(PLANTED, "");
    let (totals, listed) = replay(&site);
    assert!(
        totals == [1, 3, 0] && listed.contains("could go to vendor"),
        "{listed}"
    );
    site.append("bundle/rulepacks/crisis.toml", "# edited");
    assert_eq!((replay(&site).0, mock.received().len()), ([1, 0, 3], 1));
    assert_eq!(
        site.json(&["bundle", "diff"])["loosened"],
        json!(["rulepacks/crisis.toml is changed, and may catch less"])
    );
    site.ok(&["caller", "remove", "default", "app"]);
    assert_eq!(replay(&site).0, [4, 0, 0]);
    site.run(&["policy", "explain", "default-99-00"])
        .fails(2, "no such record");
}

#[test]
fn diff_and_replay_follow_act_through_stage_and_calibration() {
    let site = Site::calibrated();
    let file = format!("bundle/specs/{QUEUE}.json");
    let key = site.caller("default", "app", &[]);
    assert_eq!(
        site.json(&["bundle", "diff"])["act_gained"][0]["answers"],
        json!(["queue=billing", "queue=tech"])
    );
    site.sign();
    let [acted, _] = [BILLING, OFF_TOPIC].map(|text| decide(&site, &key, QUEUE, text));
    assert_eq!(replay(&site).0, [0, 2, 0]);

    site.replace("bundle/tenants.toml", "clinical = false", "clinical = true");
    let (totals, listed) = replay(&site);
    assert!(
        totals == [1, 1, 0]
            && listed.contains(&acted)
            && listed.contains("be review (clinical_proposal)"),
        "{listed}"
    );
    site.replace("bundle/tenants.toml", "clinical = true", "clinical = false");

    site.replace(&file, "\"stage\": \"act\"", "\"stage\": \"review\"");
    let diff = site.json(&["bundle", "diff"]);
    assert_eq!(
        (
            &diff["act_lost"][0]["barred_by"],
            &diff["calibrations_voided"]
        ),
        (&json!("its stage"), &json!([]))
    );
    site.sign();
    decide(&site, &key, QUEUE, BILLING);
    site.replace(&file, "\"stage\": \"review\"", "\"stage\": \"act\"");
    let (totals, listed) = replay(&site);
    assert!(
        totals == [1, 2, 0] && listed.contains("queue was review, and would be act"),
        "{listed}"
    );

    site.replace(&file, "\"instructions\": \"", "\"instructions\": \"Now: ");
    assert_eq!(
        site.json(&["bundle", "diff"])["calibrations_voided"][0]["spec"],
        QUEUE
    );
    let (totals, listed) = replay(&site);
    assert!(
        totals == [1, 0, 2]
            && listed.contains("no valid calibration")
            && listed.contains("questions have changed")
    );
}

#[test]
fn the_matrix_is_the_same_in_csv_and_json_and_starts_no_formula() {
    let (site, ..) = with_vendor();
    site.write(
        PLANTED,
        r#"@id("=1+1") forbid (principal, action, resource == Backend::"julia-1");"#,
    );
    let csv = site.ok(&["policy", "matrix", "--csv"]);
    let result = site.json(&["policy", "matrix", "--tenant", "default"]);
    let rows = result["rows"].as_array().unwrap();
    // Two specs and the Jev route, five backends, five classes.
    assert_eq!((rows.len(), csv.lines().count()), (75, 76));
    let hosted: Vec<_> = rows
        .iter()
        .filter(|row| row["locality"] == "hosted" && row["allowed"] == true)
        .collect();
    assert!(hosted.len() == 2 && hosted.iter().all(|row| row["data_class"] == "public"));
    assert!(
        csv.contains("default,*,public,topic,vendor,hosted,true,")
            && csv.contains(",'=1+1,")
            && !csv.contains(",=")
    );
    site.run(&["policy", "matrix", "--tenant", "defualt"])
        .fails(2, "did you mean `default`?");
}
