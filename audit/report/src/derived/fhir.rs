//! FHIR R4 `AuditEvent`.

use decigate_chain::record::Event;
use serde_json::{Value, json};

use super::facts::Facts;

const DICOM: &str = "http://dicom.nema.org/resources/ontology/DCM";

pub(super) fn audit_event(facts: &Facts<'_>, deployment: &str) -> Value {
    let ((code, display), action) = match facts.event() {
        Some(Event::Disclosure(_)) => (("110106", "Export"), "R"),
        Some(Event::Access { .. }) | None => (("110101", "Audit Log Used"), "R"),
        Some(Event::Unauthenticated { .. }) => (("110114", "User Authentication"), "E"),
        Some(Event::Label(_)) => (("110100", "Application Activity"), "C"),
        _ if facts.security => (("110113", "Security Alert"), "E"),
        _ => (("110100", "Application Activity"), "E"),
    };
    let gateway = reference("deployment", deployment);
    let who = match facts.actor() {
        Some(actor) => reference("actor", actor),
        None => gateway.clone(),
    };
    let policy = facts
        .text("bundle")
        .map(|digest| format!("urn:decigate:bundle:{digest}"));
    let requestor = json!({
        "who": who,
        "requestor": facts.actor().is_some(),
        "policy": Vec::from_iter(policy),
    });
    let destination = json!({"system": DICOM, "code": "110152", "display": "Destination Role ID"});
    let destinations = facts.backends.iter().map(|(backend, locality)| {
        json!({
            "type": {"coding": [destination]},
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
        "id": facts.hash(),
        "type": {"system": DICOM, "code": code, "display": display},
        "subtype": [{"system": "urn:decigate:kind", "code": facts.kind()}],
        "action": action,
        "recorded": facts.time(),
        "outcome": if facts.failure.is_some() { "4" } else { "0" },
        "outcomeDesc": facts.failure.or(facts.outcome.map(|outcome| outcome.as_str())),
        "agent": Vec::from_iter([requestor].into_iter().chain(destinations)),
        "source": {"site": facts.chain, "observer": gateway},
        "entity": Vec::from_iter([record_entity(facts)].into_iter().chain(digests)),
    })
}

fn record_entity(facts: &Facts<'_>) -> Value {
    let detail = |(name, value): (&String, &Value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        (!text.is_empty()).then(|| json!({"type": name, "valueString": text}))
    };
    let label = |class| json!({"system": "urn:decigate:data-class", "code": class});
    let fields = facts.fields.as_object().into_iter().flatten();
    json!({
        "what": reference("record", &facts.id),
        "securityLabel": Vec::from_iter(facts.text("data_class").map(label)),
        "detail": Vec::from_iter(fields.filter_map(detail)),
    })
}

fn reference(system: &str, value: &str) -> Value {
    json!({"identifier": {"system": format!("urn:decigate:{system}"), "value": value}})
}
