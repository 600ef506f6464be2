//! OCSF API Activity.

use decigate_chain::record::Event;
use decigate_specs::{Locality, Outcome};
use serde_json::{Value, json};

use super::facts::Facts;

const VERSION: &str = "1.3.0";
const CLASS: u32 = 6003;

pub(super) fn api_activity(facts: &Facts<'_>, deployment: &str) -> Value {
    let (activity_id, activity) = match facts.event() {
        Some(Event::Label(_)) => (1, "Create"),
        Some(Event::Access { .. }) => (2, "Read"),
        _ if facts.security && facts.failure.is_none() => (3, "Update"),
        _ => (99, facts.kind()),
    };
    let (severity_id, severity) = match facts.outcome {
        Some(Outcome::Escalate) => (4, "High"),
        _ if facts.security => (3, "Medium"),
        _ if facts.failure.is_some() => (2, "Low"),
        _ => (1, "Informational"),
    };
    let (status_id, status) = if facts.failure.is_some() {
        (2, "Failure")
    } else {
        (1, "Success")
    };
    let resource = |field: &str| Some(json!({"type": field, "uid": facts.text(field)?}));
    let resources = ["spec", "bundle", "subject", "ref"].map(resource);
    let endpoint = |(name, locality): &(&str, Locality)| json!({"name": name, "zone": locality});
    json!({
        "category_uid": 6,
        "category_name": "Application Activity",
        "class_uid": CLASS,
        "class_name": "API Activity",
        "activity_id": activity_id,
        "activity_name": activity,
        "type_uid": CLASS * 100 + activity_id,
        "time": facts.at.as_millisecond(),
        "severity_id": severity_id,
        "severity": severity,
        "status_id": status_id,
        "status": status,
        "status_code": facts.failure,
        "status_detail": facts.outcome,
        "metadata": {
            "version": VERSION,
            "product": {"name": "Decigate", "vendor_name": "Decigate", "uid": deployment},
            "uid": facts.id,
            "tenant_uid": facts.chain,
            "event_code": facts.kind(),
            "correlation_uid": facts.text("input"),
        },
        "actor": {"app_name": "Decigate", "user": {"name": facts.actor()}},
        "api": {"operation": facts.text("action").unwrap_or(facts.kind())},
        // Records hold no network address.
        "src_endpoint": {"svc_name": facts.text("surface").unwrap_or("gateway")},
        "dst_endpoint": facts.backends.first().map(endpoint),
        "resources": Vec::from_iter(resources.into_iter().flatten()),
        "unmapped": {"seq": facts.seq(), "hash": facts.hash(), "fields": facts.fields},
    })
}
