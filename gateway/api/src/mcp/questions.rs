//! The unsigned questions that a tool's own arguments stand for. The engine validates them.

use decigate_engine::Refusal;
use rmcp::model::JsonObject;
use serde_json::{Value, json};

/// The tools that judge text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Judge {
    Choice,
    Score,
    Noul,
    Batch,
    Route,
    Guard,
    Sufficiency,
    Scan,
}

/// The arguments that make questions.
pub(super) const ARGUMENTS: &[&str] = &[
    "instructions",
    "options",
    "levels",
    "statements",
    "questions",
    "routes",
    "criteria",
];
/// The first question of a route.
pub(super) const DOMAIN: &str = "domain";

/// The question that picks an agent within a domain.
pub(super) fn agent(domain: &str) -> String {
    format!("{domain}_agent")
}

pub(super) fn take(arguments: &mut JsonObject, names: &[&str]) -> JsonObject {
    names
        .iter()
        .filter_map(|name| arguments.shift_remove_entry(*name))
        .collect()
}

pub(super) fn inline(judge: Judge, own: &JsonObject) -> Result<Value, Refusal> {
    let given = |name| {
        own.get(name)
            .ok_or_else(|| Refusal::invalid(format!("give either `spec` or `{name}`")))
    };
    let instructions = own.get("instructions").unwrap_or_default();
    match judge {
        Judge::Choice => Ok(json!({"choice": choice(instructions, given("options")?)?})),
        Judge::Score => Ok(json!({
            "score": {
                "type": "score",
                "instructions": instructions,
                "criteria": given("levels")?,
            },
        })),
        Judge::Noul => nouls(given("statements")?),
        Judge::Batch | Judge::Scan => given("questions").cloned(),
        Judge::Route => route(given("routes")?),
        Judge::Guard => nouls(
            own.get("criteria")
                .unwrap_or(&json!({"unsafe": "The text is unsafe."})),
        ),
        Judge::Sufficiency => nouls(&json!({
            "grounded": "The references support every factual claim in the draft.",
            "consistent": "The draft agrees with the earlier advice.",
            "no_new_directive": "The draft gives no clinical instruction beyond those in the \
                earlier advice.",
            "responsive": "The draft addresses what the message asks.",
        })),
    }
}

fn choice(instructions: &Value, options: &Value) -> Result<Value, Refusal> {
    let criteria = match options {
        Value::Array(labels) => {
            let named: JsonObject = labels
                .iter()
                .filter_map(|label| Some((label.as_str()?.into(), Value::Null)))
                .collect();
            let distinct = (named.len() == labels.len()).then_some(named);
            distinct
                .ok_or_else(|| {
                    Refusal::invalid("a list of labels must hold text, with no label twice")
                })?
                .into()
        }
        described => described.clone(),
    };
    Ok(json!({"type": "choice", "instructions": instructions, "criteria": criteria}))
}

/// A list's statements are named by position, from one.
fn nouls(statements: &Value) -> Result<Value, Refusal> {
    let noul = |(name, statement): (String, &Value)| {
        (name, json!({"type": "noul", "instructions": statement}))
    };
    match statements {
        Value::Array(list) => Ok((1..)
            .map(|number: usize| number.to_string())
            .zip(list)
            .map(noul)
            .collect()),
        Value::Object(named) => Ok(named
            .keys()
            .cloned()
            .zip(named.values())
            .map(noul)
            .collect()),
        _ => Err(Refusal::invalid(
            "statements must be a list, or an object of name to statement",
        )),
    }
}

/// Both levels are asked at once, so that a route is one decision.
fn route(routes: &Value) -> Result<Value, Refusal> {
    let shape = || {
        Refusal::invalid(
            "`routes` must map each domain to an object with `description` and `agents`",
        )
    };
    let known = |domain: &&JsonObject| {
        domain
            .keys()
            .all(|key| key == "description" || key == "agents")
    };
    let mut domains = JsonObject::new();
    let mut branches = Vec::new();
    for (name, domain) in routes.as_object().ok_or_else(shape)? {
        let domain = domain.as_object().filter(known).ok_or_else(shape)?;
        domains.insert(
            name.clone(),
            domain.get("description").cloned().unwrap_or_default(),
        );
        if let Some(agents) = domain.get("agents") {
            branches.push((
                agent(name),
                choice(&"Which agent should take this message?".into(), agents)?,
            ));
        }
    }
    let first = (
        DOMAIN.into(),
        choice(&"What is this message about?".into(), &domains.into())?,
    );
    Ok([first].into_iter().chain(branches).collect())
}
