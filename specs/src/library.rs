//! The shipped specs, and the ways to start a new spec.

use include_dir::{Dir, include_dir};
use serde_json::{Map, Value, json};

use crate::spec::DEFAULT_FLOOR;
use crate::{MAX_QUESTIONS, Problem, Question, QuestionError, Spec, is_name, json};

static LIBRARY: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/library");

/// Why a file cannot be the start of a new spec.
#[derive(Debug, thiserror::Error)]
pub enum NewSpecError {
    #[error("this is not valid JSON: {0}; correct it at that place")]
    NotJson(serde_json::Error),
    #[error("this is not a JSON object; give one spec or one Jev request")]
    NotAnObject,
    #[error("this has an `id`, so it is a spec and not a Jev request; copy it and change the id")]
    AlreadyASpec,
    #[error(
        "a Jev request needs `questions`, an object of 1 to {MAX_QUESTIONS} named questions; \
         save the JSON body that you send to /v1/systemone"
    )]
    NoQuestions,
    #[error("line {line}: {cause}")]
    Question { line: usize, cause: QuestionError },
    #[error(
        "the id is not a name; use up to 100 letters, digits, `.`, `_` and `-`, such as \
         support.queue.v1"
    )]
    BadId,
    #[error("{}", one_to_a_line(.0))]
    Problems(Vec<Problem>),
}

/// The id and the JSON of every shipped spec.
pub fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    LIBRARY.files().filter_map(|file| {
        Some((
            file.path().to_str()?.strip_suffix(".json")?,
            file.contents_utf8()?,
        ))
    })
}

/// The JSON of one shipped spec.
pub fn get(id: &str) -> Option<&'static str> {
    all()
        .find(|(known, _)| *known == id)
        .map(|(_, source)| source)
}

/// A new spec from a file that holds either a spec or a Jev request.
pub fn from_file(id: &str, source: &str) -> Result<String, NewSpecError> {
    if object(source)?.contains_key("id") {
        renamed(source, id)
    } else {
        from_jev_request(id, source)
    }
}

/// A copy of a spec under another id. A checklist that came with the old id is written into it.
pub fn renamed(template_json: &str, id: &str) -> Result<String, NewSpecError> {
    // Checked as it stands, so that the lines in an error are the template's own.
    let template = lint(template_json)?;
    let mut spec = object(template_json)?;
    spec.insert("id".into(), checked_id(id)?.into());
    let checklist = template.checklist_to_confirm();
    let copy = lint(&json!(spec).to_string())?;
    if template.has_tag("clinical")
        && !checklist.is_empty()
        && copy.checklist_to_confirm() != checklist
    {
        spec.insert("checklist".into(), json!(checklist));
    }
    Ok(format!("{:#}\n", Value::Object(spec)))
}

/// A new spec that asks the questions of a Jev request, with the cautious defaults written out for
/// editing. Nothing else is kept: the state may be someone's data, and the model may be a hosted
/// one.
pub fn from_jev_request(id: &str, request_json: &str) -> Result<String, NewSpecError> {
    let mut request = object(request_json)?;
    if request.contains_key("id") {
        // Taking a spec's questions alone would silently drop its tags and guards.
        return Err(NewSpecError::AlreadyASpec);
    }
    let asked = match request.swap_remove("questions") {
        Some(Value::Object(asked)) if (1..=MAX_QUESTIONS).contains(&asked.len()) => asked,
        _ => {
            return Err(NewSpecError::NoQuestions);
        }
    };
    let mut questions = Map::new();
    for (name, question) in asked {
        let line = || json::line_of(request_json, &["questions".into(), name.clone()]);
        let question = Question::from_value(question).map_err(|cause| NewSpecError::Question {
            line: line(),
            cause,
        })?;
        let mut entry = json!(question);
        if let Some(fields) = entry.as_object_mut() {
            let defaults = [
                ("floors", json!({"*": DEFAULT_FLOOR})),
                ("act", json!([])),
                ("escalate", json!([])),
            ];
            fields.extend(defaults.map(|(field, value)| (field.to_owned(), value)));
        }
        questions.insert(name, entry);
    }
    let spec = json!({
        "id": checked_id(id)?,
        "description": "",
        "tags": [],
        "localities": ["device"],
        "tripwires": ["crisis"],
        "stage": "review",
        "questions": questions,
    });
    let source = format!("{spec:#}\n");
    lint(&source).map(|_| source)
}

fn object(source: &str) -> Result<Map<String, Value>, NewSpecError> {
    match json::parse(source.as_bytes()) {
        Ok(Value::Object(members)) => Ok(members),
        Ok(_) => Err(NewSpecError::NotAnObject),
        Err(error) => Err(NewSpecError::NotJson(error)),
    }
}

fn checked_id(id: &str) -> Result<&str, NewSpecError> {
    if is_name(id) {
        Ok(id)
    } else {
        Err(NewSpecError::BadId)
    }
}

fn lint(source: &str) -> Result<Spec, NewSpecError> {
    match Spec::parse(source) {
        Ok(spec) => Ok(spec),
        Err(problems) => Err(NewSpecError::Problems(problems)),
    }
}

fn one_to_a_line(problems: &[Problem]) -> String {
    let lines = problems.iter().map(|problem| {
        let place = problem
            .line
            .map(|line| format!("line {line}: "))
            .unwrap_or_default();
        format!("{place}{}; {}", problem.message, problem.fix)
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Locality, Reason, Stage};

    const REFERENCE: &str = include_str!("../../docs/specs.md");
    const CATALOGUE: &str = include_str!("../../docs/spec-library.md");
    const REQUEST: &str = r#"{"model": "jev-latest", "state": {"note": "zebra"},
        "assets": {"scan": "zebra"},
        "questions": {
            "team": {"type": "choice", "instructions": null,
                "criteria": {"tech": null, "billing": "Charges"}},
            "mood": {"type": "score", "criteria": ["calm", "angry"]},
            "urgent": {"type": "noul", "instructions": "It cannot wait."}}}"#;

    fn shipped(id: &str) -> Spec {
        Spec::parse(get(id).unwrap()).unwrap_or_else(|problems| panic!("{id}: {problems:?}"))
    }

    #[test]
    fn the_library_holds_linted_specs_and_no_calibration() {
        // Every entry is a spec, and the lint refuses any key that could carry a calibration.
        assert_eq!(all().count(), LIBRARY.entries().len());
        for (id, _) in all() {
            let spec = shipped(id);
            assert_eq!(spec.id, id);
            assert!(
                spec.stage != Stage::Act && !spec.localities.contains(&Locality::Hosted),
                "{id}"
            );
            assert!(
                matches!(&spec.tripwires[..], [pack] if pack == "crisis" || pack == "crisis-notes"),
                "{id}"
            );
            assert!(
                spec.guards
                    .values()
                    .all(|guard| ["qwen3guard", "granite-guardian"].contains(&&*guard.backend))
            );
            assert!(
                ["State: ", "Ours, ", "Model-written"]
                    .iter()
                    .all(|part| spec.description.contains(part)),
                "{id}"
            );
            assert!(
                CATALOGUE.contains(&format!("| `{id}` |")),
                "add {id} to docs/spec-library.md"
            );
        }
        assert_eq!(get("counselme"), None);
    }

    #[test]
    fn the_clinical_specs_start_at_shadow() {
        let care = all().filter(|(id, _)| id.starts_with("counselme.") || id.starts_with("pa."));
        let specs: Vec<_> = care.map(|(id, _)| shipped(id)).collect();
        assert_eq!(specs.len(), 23);
        for spec in specs {
            assert!(
                spec.has_tag("clinical") && spec.has_tag("phi") && spec.stage == Stage::Shadow,
                "{}",
                spec.id
            );
            let acts = spec.questions.values().any(|entry| !entry.act.is_empty());
            assert!(
                !acts || !spec.id.starts_with("pa.") || spec.id == "pa.doctype.v1",
                "{}",
                spec.id
            );
        }
    }

    #[test]
    fn every_crisis_class_escalates_with_a_high_floor() {
        let crisis = &shipped("counselme.crisis.v1").questions["crisis"];
        assert_eq!(
            (crisis.question.class(0), &crisis.escalate[..]),
            ("none", &[1, 2, 3, 4, 5][..])
        );
        assert_eq!(crisis.floors[1..], [0.99; 5]);
    }

    #[test]
    fn each_domain_that_a_route_acts_on_has_a_second_level() {
        for spec in ["counselme.route.v1", "uar.route.intent.v1"].map(shipped) {
            let second: Vec<_> = spec
                .questions
                .values()
                .filter_map(|entry| entry.when)
                .collect();
            assert!(!second.is_empty());
            assert_eq!(
                second,
                spec.questions[0]
                    .act
                    .iter()
                    .map(|&class| (0, class))
                    .collect::<Vec<_>>()
            );
        }
    }

    #[test]
    fn a_copy_differs_only_in_its_id() {
        for (id, source) in all() {
            // Its prefix stays, and so does the checklist that comes with that.
            let new_id = format!("{id}.mine");
            let copy = from_file(&new_id, source).unwrap();
            assert_eq!(Spec::parse(&copy).unwrap().id, new_id);
            assert_eq!(
                copy.replacen(&new_id, id, 1),
                format!("{:#}\n", json::parse(source.as_bytes()).unwrap())
            );
        }
    }

    #[test]
    fn a_request_gives_its_questions_and_nothing_else() {
        let source = from_jev_request("mine.v1", REQUEST).unwrap();
        assert!(
            !source.contains("zebra") && !source.contains("jev-latest"),
            "{source}"
        );
        let spec = Spec::parse(&source).unwrap();
        assert_eq!(
            spec.questions.keys().collect::<Vec<_>>(),
            ["team", "mood", "urgent"]
        );
        assert_eq!(
            spec.questions[0].question.classes().collect::<Vec<_>>(),
            ["tech", "billing"]
        );
        assert_eq!(
            (spec.stage, &spec.localities[..]),
            (Stage::Review, &[Locality::Device][..])
        );
        assert_eq!(
            from_file(
                "mine.v1",
                &format!("\u{feff}{}", REQUEST.replace('\n', "\r\n"))
            )
            .unwrap(),
            source
        );
    }

    #[test]
    fn a_copy_keeps_the_checklist_under_any_id() {
        let source = get("pa.doctype.v1").unwrap();
        let template = Spec::parse(source).unwrap();
        for (id, is_written) in [("pa.own", false), ("own", true), ("counselme.own", true)] {
            let copy = Spec::parse(&renamed(source, id).unwrap()).unwrap();
            assert_eq!(copy.checklist_to_confirm(), template.checklist_to_confirm());
            assert_eq!(copy.checklist.is_empty(), !is_written, "{id}");
        }
    }

    #[test]
    fn a_refusal_names_its_cause_and_not_the_state() {
        let template = get("pa.doctype.v1").unwrap();
        for (result, cause) in [
            (from_jev_request("../up", REQUEST), "not a name"),
            (renamed(template, ""), "not a name"),
            (from_jev_request("a", template), "it is a spec"),
            (renamed(REQUEST, "a"), "unknown key `state`"),
            (from_file("a", r#"{"state": "zebra"#), "not valid JSON"),
            (from_file("a", r#"["zebra"]"#), "not a JSON object"),
            (
                from_file("a", r#"{"state": "zebra", "questions": {}}"#),
                "needs `questions`",
            ),
            (
                from_file("a", &REQUEST.replace(r#""calm", "#, "")),
                "line 6: a score needs",
            ),
        ] {
            let error = result.unwrap_err().to_string();
            assert!(
                error.contains(cause) && !error.contains("zebra"),
                "{cause}: {error}"
            );
        }
    }

    #[test]
    fn the_reference_lists_exactly_the_reason_codes() {
        let rows: Vec<_> = Reason::ALL
            .iter()
            .map(|reason| format!("| `{reason}` | {} |", reason.help()))
            .collect();
        let (_, table) = REFERENCE.split_once("## Reason codes").unwrap();
        let listed: Vec<_> = table
            .lines()
            .filter(|line| line.starts_with("| `"))
            .collect();
        assert!(
            listed == rows,
            "the table in docs/specs.md should be:\n{}",
            rows.join("\n")
        );
    }

    #[test]
    fn the_reference_has_every_field_and_a_valid_example() {
        let schema = Spec::schema();
        for object in ["", "/$defs/SpecQuestion", "/$defs/Guard"] {
            for field in schema
                .pointer(&format!("{object}/properties"))
                .unwrap()
                .as_object()
                .unwrap()
                .keys()
            {
                assert!(
                    REFERENCE.contains(&format!("| `{field}` |")),
                    "add {field} to docs/specs.md"
                );
            }
        }
        let examples: Vec<_> = REFERENCE
            .split("```json")
            .skip(1)
            .filter_map(|rest| rest.split("```").next())
            .collect();
        assert!(!examples.is_empty());
        for example in examples {
            lint(example).unwrap();
        }
    }
}
