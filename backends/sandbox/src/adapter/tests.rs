use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::json;

use super::*;

const ADAPTERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../adapters");

static MISBEHAVE: LazyLock<Adapter> = LazyLock::new(|| load("misbehave"));
static QUESTION: LazyLock<Question> = LazyLock::new(|| {
    let criteria = json!({
        "billing": "Charges and refunds",
        "tech": "Faults and logins",
        "fraud": "A stolen card",
    });
    Question::from_value(
        json!({"type": "choice", "instructions": "Which team?", "criteria": criteria}),
    )
    .unwrap()
});
static STATE: LazyLock<Value> = LazyLock::new(|| json!("I was charged twice"));

fn built(name: &str) -> Vec<u8> {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let output = Command::new(format!("{ADAPTERS}/build.sh"))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    });
    std::fs::read(FOLDER.join(format!("{name}.wasm"))).unwrap()
}

fn load(name: &str) -> Adapter {
    Adapter::load(&built(name)).unwrap()
}

fn call(config: &str) -> Call<'_> {
    Call {
        config,
        model: "m",
        state: &STATE,
        question: &QUESTION,
    }
}

fn mode(name: &str) -> String {
    json!({"mode": name}).to_string()
}

fn first_class() -> Result<Step, Reason> {
    Ok(Step::Scored(Scored {
        probabilities: vec![1.0, 0.0, 0.0],
        model: None,
        usage: jev::Usage::default(),
    }))
}

#[test]
fn each_misbehaviour_ends_in_a_reason_and_the_next_call_is_unharmed() {
    let invalid = [
        "loop",
        "churn",
        "grow",
        "recurse",
        "trap",
        "nan",
        "bad_total",
        "huge_scores",
        "leak",
    ];
    let cases = invalid.map(|name| (name, Reason::BackendInvalid));
    for (name, reason) in cases
        .into_iter()
        .chain([("too_few", Reason::IncompleteScores)])
    {
        let config = mode(name);
        assert_eq!(MISBEHAVE.check_config(&config), Ok(()), "{name}");
        assert_eq!(MISBEHAVE.prepare(&call(&config)), Err(reason), "{name}");
        assert_eq!(MISBEHAVE.read(&call(&config), b"{}"), Err(reason), "{name}");
        assert_eq!(MISBEHAVE.prepare(&call(&mode("behave"))), first_class());
    }
}

#[test]
fn a_body_is_one_json_value_of_bounded_size() {
    assert!(matches!(
        MISBEHAVE.prepare(&call(&mode("redirect"))),
        Ok(Step::Send(_))
    ));
    for name in ["smuggle", "huge_body"] {
        assert_eq!(
            MISBEHAVE.prepare(&call(&mode(name))),
            Err(Reason::BackendInvalid),
            "{name}"
        );
    }
}

#[test]
fn nothing_is_remembered_between_calls_on_any_thread() {
    let config = mode("remember");
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                (0..50).for_each(|_| assert_eq!(MISBEHAVE.prepare(&call(&config)), first_class()))
            });
        }
    });
    // The control: an instance that is used twice does remember.
    let (request, _) = call(&config).request().unwrap();
    let second = MISBEHAVE.run(Budget::full(0), |guest, store| {
        guest.call_read(&mut *store, &request, &[])?.unwrap();
        guest.call_read(store, &request, &[])
    });
    assert_eq!(second.unwrap().unwrap().probabilities, [0.0, 0.0, 1.0]);
}

#[test]
fn a_model_name_must_come_from_the_server() {
    let model = |response: &[u8]| {
        MISBEHAVE
            .read(&call(&mode("leak")), response)
            .map(|scored| scored.model)
    };
    assert_eq!(
        model(br#"{"model": "I-was-charged-twice"}"#),
        Ok(Some("I-was-charged-twice".into()))
    );
    assert_eq!(
        model(br#"{"model": "I-was-charged-twice-2"}"#),
        Err(Reason::BackendInvalid)
    );
    assert!(holds_string(br#"{"model": "org\/name"}"#, "org/name"));
}

#[test]
fn a_brief_call_gives_up_on_slow_work_that_a_full_one_finishes() {
    let slow = mode("slow");
    assert_eq!(MISBEHAVE.prepare_briefly(&call(&slow)), None);
    assert_eq!(MISBEHAVE.read_briefly(&call(&slow), b"{}"), None);
    assert_eq!(MISBEHAVE.prepare(&call(&slow)), first_class());
    // A thread that loses its core may give up on quick work too.
    let briefly = |name| (0..100).find_map(|_| MISBEHAVE.prepare_briefly(&call(&mode(name))));
    assert_eq!(briefly("behave"), Some(first_class()));
    assert_eq!(briefly("trap"), Some(Err(Reason::BackendInvalid)));
}

#[test]
fn the_clock_stops_what_fuel_does_not() {
    let unmetered = |_| Budget {
        fuel: u64::MAX,
        ticks: 1,
    };
    assert_eq!(
        MISBEHAVE.prepare_within(&call(&mode("loop")), unmetered),
        Err(Stop::OutOfTime)
    );
}

#[test]
fn a_full_pool_is_overload() {
    let adapter = Adapter::compile(&limits::start(1).unwrap(), &built("misbehave")).unwrap();
    let behave = || adapter.prepare(&call(&mode("behave")));
    assert_eq!(
        adapter.run(Budget::full(0), |_, _| Ok(behave())),
        Ok(Err(Reason::Overloaded))
    );
    assert_eq!(behave(), first_class());
}

#[test]
fn only_a_component_with_the_interface_and_no_imports_loads() {
    let wasi = std::fs::read_to_string(format!("{ADAPTERS}/misbehave/imports-wasi.wat")).unwrap();
    let with_functions = |start: &str| {
        format!(
            r#"(component
                (core module $m (func (export "f")) (func $start {start}) (start $start))
                (core instance $i (instantiate $m))
                (func $f (canon lift (core func $i "f")))
                (instance $s (export "check" (func $f)) (export "prepare" (func $f))
                    (export "read" (func $f)))
                (export "decigate:adapter/scoring@1.0.0" (instance $s)))"#
        )
    };
    for (text, message) in [
        (wasi, "has imports"),
        ("(module)".into(), "is not a WebAssembly component"),
        (
            "(component (core module $m (memory 513)) (core instance (instantiate $m)))".into(),
            "at most 32 MiB",
        ),
        ("(component)".into(), "does not implement"),
        (with_functions(""), "wrong types"),
        (with_functions("(loop (br 0))"), "fails as it starts"),
    ] {
        let error = Adapter::load(&wat::parse_str(&text).unwrap()).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
    assert!(
        Adapter::load(&vec![0; MAX_COMPONENT_BYTES + 1])
            .unwrap_err()
            .to_string()
            .contains("over 8 MiB")
    );
}

#[test]
fn a_refused_config_names_the_officers_key_and_none_of_the_adapters_words() {
    let error = |config: &str| MISBEHAVE.check_config(config).unwrap_err();
    assert!(
        error(r#"{"mode": "behave", "on_raed": true}"#)
            .to_string()
            .contains("`config.on_raed`")
    );
    assert!(
        error(r#"{"mode": 3}"#)
            .to_string()
            .contains("`config.mode`")
    );
    assert_eq!(error(&mode("complain")), error("{}"));
}

#[test]
fn the_shipped_adapters_take_the_longest_input_and_no_more() {
    let question =
        Question::from_value(json!({"type": "noul", "instructions": "It is rude."})).unwrap();
    // Text that grows when it is defused, and again when it is escaped.
    let state = |bytes| json!("<a:\n é ".repeat(bytes / 9));
    let longest = state(MAX_INPUT_BYTES - 200);
    let too_long = state(MAX_INPUT_BYTES + 9);
    for (name, config) in [
        (
            "rule-table",
            r#"{"rules": [{"any": ["fool"], "answer": "true"}], "otherwise": "false"}"#,
        ),
        ("llm-labels", r#"{"server": "vllm"}"#),
        ("qwen3guard", "{}"),
        ("granite-guardian", r#"{"version": "3.3"}"#),
    ] {
        let adapter = load(name);
        let prepare = |state| {
            adapter
                .prepare(&Call {
                    config,
                    model: "m",
                    state,
                    question: &question,
                })
                .map(drop)
        };
        assert_eq!(
            (prepare(&longest), prepare(&too_long)),
            (Ok(()), Err(Reason::InputTooLong)),
            "{name}"
        );
    }
}
