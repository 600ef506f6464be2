//! What a tenant's staff may do and see: fitting, other backends, and other tenants' rules.

use decigate_conformance::{Agent, Site};
use serde_json::json;

use super::{SPEC, labelled_rows};
use crate::rig::{CLEAN, Rig, oracle, rows};

#[test]
fn an_operator_fits_on_an_embedded_model_under_the_starter_policy() {
    let site = Site::init();
    let operator = site.caller("default", "olga", &["--role", "operator"]);
    let host = site.caller("default", "app", &[]);
    site.sign();
    let some_rows: Vec<_> = labelled_rows().into_iter().step_by(4).collect();
    let arguments = json!({"spec": SPEC, "rows": some_rows});
    let fit = |key| Agent::local(&site, key).call("calibrate_fit", arguments.clone());
    let fitted = fit(&operator);
    assert!(fitted["content"].is_string(), "{fitted}");
    assert!(fit(&host)["detail"].is_object());
}

const MAY_FIT_ANYWHERE: &str = r#"
@id("operators-fit-on-servers")
permit (principal, action == Action::"fit", resource == Spec::"open")
when { principal.roles.contains(Role::"operator") && !context.in_process };
"#;

#[test]
fn an_operator_sends_rows_to_a_server_only_when_a_policy_permits_the_fit() {
    let mut rig = Rig::new();
    rig.mock("own", "device").behave(oracle("mock-1", None));
    rig.spec("open", &["own"], json!({}));
    let operator = rig.site.caller("default", "olga", &["--role", "operator"]);
    rig.sign();
    let fit = |arguments| Agent::local(&rig.site, &operator).call("calibrate_fit", arguments);
    let planned = json!({"spec": "open", "rows": rows("")});
    let named = json!({"spec": SPEC, "rows": labelled_rows(), "model": "own"});

    for arguments in [planned.clone(), named] {
        let refused = fit(arguments);
        assert_eq!(rig.count("own"), 0, "rows were sent");
        assert_eq!(refused["detail"]["error_type"], "policy_refusal");
    }

    rig.site
        .write("bundle/policies/fit.cedar", MAY_FIT_ANYWHERE);
    rig.site.sign();
    let fitted = fit(planned);
    assert!(fitted["content"].is_string(), "{fitted}");
    assert_eq!(rig.count("own"), rows("").len());
}

#[test]
fn an_explanation_names_no_backend_that_the_tenant_is_not_granted() {
    let mut rig = Rig::new();
    rig.mock("granted-scorer", "device");
    rig.spec("open", &["granted-scorer"], json!({}));
    let auditor = rig.site.caller("default", "audrey", &["--role", "auditor"]);
    let host = rig.start();
    let id = &host.decide("open", CLEAN).json["audit"]["id"];
    let reply = host
        .server
        .call_tool(&auditor, "decision_explain", json!({"id": id}));
    assert!(reply.text.contains("granted-scorer"), "{}", reply.text);
    assert!(!reply.text.contains("ungranted"), "{}", reply.text);
}

/// The first two rules decide the requests of `default` too.
const ABOUT_ZEBRA: &str = r#"
@id("all-but-zebra-may-ask")
permit (principal, action == Action::"use", resource)
unless { principal.tenant == Tenant::"zebra" };

@id("all-but-zebra-may-send")
permit (principal, action == Action::"send", resource)
when { context.granted && principal != Caller::"zebra/app" };

@id("zebra-stays-on-the-device")
forbid (principal in Tenant::"zebra", action == Action::"send", resource)
unless { resource.locality == Locality::"device" };
"#;

#[test]
fn the_console_shows_no_rule_or_rule_id_about_another_tenant() {
    let mut rig = Rig::new();
    rig.mock("own", "device");
    rig.spec("open", &["own"], json!({}));
    let auditor = rig.site.caller("default", "audrey", &["--role", "auditor"]);
    let zebra = rig.site.caller("zebra", "app", &["--role", "auditor"]);
    rig.site.write("bundle/policies/more.cedar", ABOUT_ZEBRA);
    let host = rig.start();
    let page = |path: &str, key| host.server.get(&format!("/console/api/{path}"), key);

    let own_rules = page("matrix", &zebra).text;
    assert!(own_rules.contains("zebra-stays-on-the-device"));

    let tried = host.post("/console/api/try", &json!({"spec": "open", "state": CLEAN}));
    let id = tried.json["audit"]["id"].as_str().unwrap();
    let pages = [
        ("matrix", page("matrix", &auditor)),
        ("record", page(&format!("records/{id}"), &auditor)),
        ("try", tried),
    ];
    for (name, shown) in pages {
        assert!(shown.text.contains("device-when-granted"), "{name}");
        assert!(!shown.text.contains("zebra"), "{name}: {}", shown.text);
    }
}
