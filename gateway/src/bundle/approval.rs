//! A clinical spec leaves stage `shadow` only with an approval of its exact text and rule packs.

use decigate_signing::{Approval, Envelope, Trust};
use decigate_specs::{Problem, Spec, Stage, json};

use super::Rules;

pub fn approval_path(spec: &Spec) -> String {
    format!("approvals/{}.json", spec.id)
}

/// What a clinician signs to approve this spec as it stands.
pub fn approval_for(spec: &Spec, rules: &Rules, trust: &Trust) -> Approval {
    let own = ("the spec".to_owned(), rules.spec_text(spec));
    let packs = spec
        .tripwires
        .iter()
        .map(|name| (format!("rule pack {name}"), rules.pack_text(name)));
    Approval::new(trust, packs.chain([own]))
}

pub(super) fn problem(spec: &Spec, rules: &Rules, trust: &Trust) -> Option<Problem> {
    if !spec.has_tag("clinical") || spec.stage == Stage::Shadow {
        return None;
    }
    let envelope = rules
        .text(&approval_path(spec))
        .map(serde_json::from_str::<Envelope>);
    let cause = match envelope
        .map(|envelope| envelope.map(|envelope| Approval::verify(&envelope, trust)))
    {
        None => "it has no approval".into(),
        Some(Err(_)) => "its approval file is damaged".into(),
        Some(Ok(Err(error))) => error.to_string(),
        Some(Ok(Ok(approved))) => {
            let now = approval_for(spec, rules, trust).covers;
            let changed: Vec<_> = now
                .iter()
                .filter(|(part, digest)| approved.covers.get(*part) != Some(digest))
                .map(|(part, _)| part.as_str())
                .collect();
            (!changed.is_empty())
                .then(|| format!("{} changed after the approval", changed.join(" and ")))?
        }
    };
    Some(Problem::new(
        json::line_of(rules.spec_text(spec), &["stage".into()]),
        format!("this clinical spec is at stage {}, but {cause}", spec.stage),
        format!(
            "have a clinical key run `decigate spec approve {}`, or set the stage to shadow",
            spec.id
        ),
    ))
}
