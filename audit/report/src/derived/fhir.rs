//! FHIR R4 `AuditEvent`.

use serde_json::{Value, json};

use super::Facts;
use decigate_chain::record::Event;

const DICOM: &str = "http://dicom.nema.org/resources/ontology/DCM";

pub(super) fn audit_event(facts: &Facts<'_>, deployment: &str) -> Value {
    let ((code, display), action) = match &facts.record.event {
        Event::Disclosure(_) => (("110106", "Export"), "R"),
        Event::Access { .. } => (("110101", "Audit Log Used"), "R"),
        Event::Unauthenticated { .. } => (("110114", "User Authentication"), "E"),
        Event::Label(_) => (("110100", "Application Activity"), "C"),
        _ if facts.security => (("110113", "Security Alert"), "E"),
        _ => (("110100", "Application Activity"), "E"),
    };
    let gateway = reference("deployment", deployment);
    let requestor = json!({
        "who": facts.actor().map_or_else(|| gateway.clone(), |actor| reference("actor", actor)),
        "requestor": facts.actor().is_some(),
        "policy": Vec::from_iter(facts.text("bundle").map(|digest| format!("urn:decigate:bundle:{digest}"))),
    });
    let destinations = facts.backends.iter().map(|(backend, locality)| {
        json!({
            "type": {"coding": [{"system": DICOM, "code": "110152", "display": "Destination Role ID"}]},
            "who": reference("backend", backend),
            "requestor": false,
            "location": {"display": locality},
        })
    });
    let digests = ["subject", "ref", "input"].into_iter().filter_map(|field| {
        Some(json!({"what": reference(&format!("digest:{field}"), facts.text(field)?)}))
    });
    json!({
        "resourceType": "AuditEvent",
        // A record's own id can be too long for FHIR, and can hold `_`.
        "id": facts.record.hash,
        "type": {"system": DICOM, "code": code, "display": display},
        "subtype": [{"system": "urn:decigate:kind", "code": facts.kind()}],
        "action": action,
        "recorded": facts.time(),
        "outcome": if facts.failure.is_some() { "4" } else { "0" },
        "outcomeDesc": facts.failure.or(facts.outcome.map(|outcome| outcome.as_str())),
        "agent": Vec::from_iter([requestor].into_iter().chain(destinations)),
        "source": {"site": facts.record.chain(), "observer": gateway},
        "entity": Vec::from_iter([record_entity(facts)].into_iter().chain(digests)),
    })
}

fn record_entity(facts: &Facts<'_>) -> Value {
    let detail = |(name, value): (&String, &Value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        (!text.is_empty()).then(|| json!({"type": name, "valueString": text}))
    };
    json!({
        "what": reference("record", &facts.record.id),
        "securityLabel": Vec::from_iter(
            facts.text("data_class").map(|class| json!({"system": "urn:decigate:data-class", "code": class}))
        ),
        "detail": Vec::from_iter(facts.fields.as_object().into_iter().flatten().filter_map(detail)),
    })
}

fn reference(system: &str, value: &str) -> Value {
    json!({"identifier": {"system": format!("urn:decigate:{system}"), "value": value}})
}
