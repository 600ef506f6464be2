use decigate_rulepacks::gate::Findings;
use decigate_specs::{DataClass, Locality};

use crate::*;

pub(crate) const PERMIT_ALL: &str = r#"@id("all") permit (principal, action, resource);"#;

const BACKENDS: &str = r#"
[backend]
device = { kind = "systemone", model = "m", locality = "device", url = "http://127.0.0.1:1" }
clinic = { kind = "systemone", model = "m", locality = "clinic", url = "https://clinic.test", networks = ["203.0.113.0/24"] }
server = { kind = "systemone", model = "m", locality = "server", url = "https://server.test" }
hosted = { kind = "systemone", model = "m", locality = "hosted", url = "https://vendor.test", pins = ["sha256/AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="] }
"#;

pub(crate) const TENANTS: &str = r#"
[tenant]
open = { advisory = true, destinations = ["device", "clinic", "server", "hosted"] }
ward = { clinical = true, advisory = true, destinations = ["device", "clinic", "server", "hosted"] }
bare = {}
"#;

pub(crate) fn load(tenants: &str, policies: &[(&str, &str)]) -> (Rulebook, Vec<FileProblem>) {
    let everywhere = r#""localities": ["device", "clinic", "server", "hosted"]"#;
    let fields = [
        everywhere.to_owned(),
        format!(r#"{everywhere}, "hosted_fallback": true"#),
        r#""tags": ["phi"], "localities": ["device", "clinic"]"#.into(),
        r#""tenants": ["open"]"#.into(),
    ];
    let spec = |(n, fields)| {
        format!(
            r#"{{"id": "s{n}", {fields},
                "questions": {{"q": {{"type": "noul", "instructions": "?"}}}}}}"#
        )
    };
    let specs: Vec<_> = fields.iter().enumerate().map(spec).collect();
    let specs = specs
        .iter()
        .map(|spec| ("spec.json", spec.as_str()))
        .collect();
    Rulebook::load(&Sources {
        tenants,
        backends: BACKENDS,
        policies: policies
            .iter()
            .copied()
            .filter(|(path, _)| path.ends_with(".cedar"))
            .collect(),
        specs,
        packs: vec!["crisis"],
        ..Sources::default()
    })
}

fn book(policies: &[(&str, &str)]) -> Rulebook {
    let (book, problems) = load(TENANTS, policies);
    assert_eq!(problems, []);
    book
}

fn host(book: &Rulebook, tenant: &str, class: DataClass) -> Caller {
    Caller::new(book.tenants[tenant].clone(), "app", vec![Role::Host], class)
}

#[test]
fn a_toml_error_names_its_key_and_the_files_own_guide() {
    let problem = |backends| {
        let (_, problems) = Rulebook::load(&Sources {
            backends,
            ..Sources::default()
        });
        let mut found = problems.iter().map(ToString::to_string);
        found.find(|text| text.contains("backends.toml")).unwrap()
    };
    assert!(problem("[backend.own]\n[backend.own]").contains("2: duplicate key `own`"));
    assert!(problem("[backend").contains("docs/backends.md"));
}

/// Invariants 5 and 6, under a policy that permits everything.
#[test]
fn eligibility_only_narrows_and_hosted_gets_nothing_sensitive() {
    let book = book(&[("all.cedar", PERMIT_ALL)]);
    let mut random = fastrand::Rng::with_seed(5);
    let callers: Vec<_> = book
        .tenants
        .keys()
        .flat_map(|t| DataClass::ALL.iter().map(|&class| host(&book, t, class)))
        .collect();
    let flagged = Findings::from_kinds(["identifier"]).unwrap();
    let mut hosted_allowed = 0;
    for _ in 0..10_000 {
        let caller = &callers[random.usize(..callers.len())];
        let spec = &*book.specs[random.usize(..4)];
        let backend = &book.backends[random.usize(..book.backends.len())];
        let claim = DataClass::ALL.get(random.usize(..12)).copied();
        let clean = Situation::clean(caller, spec, Classes::of(caller, None));
        let findings = *[flagged, Findings::FAILED]
            .get(random.usize(..12))
            .unwrap_or(&Findings::default());
        let [
            unscanned,
            restricted,
            fallback,
            egress_stopped,
            bundle_expired,
        ] = [(); 5].map(|()| random.u8(..8) == 0);
        let classes = Classes::of(caller, claim);
        let s = Situation {
            classes,
            findings,
            model_scanned: !unscanned,
            restricted,
            fallback,
            egress_stopped,
            bundle_expired,
            ..clean
        };
        if book.permit(&s, backend).is_err() {
            continue;
        }
        assert!(
            book.permit(&clean, backend).is_ok(),
            "something in a request widened eligibility"
        );
        assert!(spec.localities.contains(&backend.locality()));
        assert!(
            backend.in_process()
                || (caller.tenant.name != "bare" && !egress_stopped && !bundle_expired)
        );
        let classes = [Some(caller.data_class), claim];
        assert!(
            backend.locality() == Locality::Device
                || !(classes.contains(&Some(DataClass::Unknown)) || restricted)
        );
        if backend.locality() == Locality::Hosted {
            hosted_allowed += 1;
            assert!(
                classes
                    .iter()
                    .flatten()
                    .all(|class| [DataClass::Public, DataClass::Internal].contains(class))
            );
            assert!(caller.tenant.name == "open" && findings == Findings::default() && !unscanned);
            assert!(!fallback || spec.id == "s1");
        }
    }
    assert!(
        hosted_allowed > 10,
        "the cases never reached a hosted backend"
    );
}

#[test]
fn the_starter_policies_send_each_class_where_the_manual_says() {
    let book = book(STARTER);
    for (class, expected) in [
        (
            DataClass::Public,
            "device clinic server hosted julia-1 minilm",
        ),
        (DataClass::Internal, "device clinic server julia-1 minilm"),
        (DataClass::Phi, "device clinic server julia-1 minilm"),
        (DataClass::Unknown, "device julia-1 minilm"),
    ] {
        let caller = host(&book, "open", class);
        let situation = Situation::clean(&caller, &book.specs["s0"], class.into());
        let allowed = book
            .backends
            .values()
            .filter(|backend| book.permit(&situation, backend).is_ok());
        assert_eq!(
            allowed
                .map(|backend| backend.name.as_str())
                .collect::<Vec<_>>()
                .join(" "),
            expected,
            "{class}"
        );
    }
}

/// Invariant 12.
#[test]
fn an_erroring_forbid_denies() {
    let verdict = |extra: &str| {
        let book = book(&[("all.cedar", PERMIT_ALL), ("extra.cedar", extra)]);
        book.may_use(
            &host(&book, "open", DataClass::Public),
            &book.specs["s0"],
            DataClass::Public.into(),
        )
    };
    assert_eq!(verdict("").denied, None);
    let broken = verdict(
        r#"@id("broken") forbid (principal, action, resource)
        when { 9223372036854775807 + 1 < 0 };"#,
    );
    assert_eq!(
        (broken.denied, &*broken.policies),
        (Some(Cause::PolicyError), &["broken".to_owned()][..])
    );
}

#[test]
fn a_tenants_policy_applies_to_that_tenant_alone() {
    let forbid = r#"@id("ward-off") forbid (principal in Tenant::"ward", action, resource);"#;
    let book = book(&[("all.cedar", PERMIT_ALL), ("ward.cedar", forbid)]);
    let denied = |tenant, spec: &str| {
        book.may_use(
            &host(&book, tenant, DataClass::Phi),
            &book.specs[spec],
            DataClass::Phi.into(),
        )
        .denied
    };
    assert_eq!(
        [
            denied("ward", "s0"),
            denied("open", "s0"),
            denied("bare", "s3")
        ],
        [Some(Cause::PolicyForbids), None, Some(Cause::PrivateSpec)]
    );
    assert_eq!(book.policies_of("open").count(), 1);
}

#[test]
fn a_locality_is_checked_against_the_address() {
    let book = book(&[]);
    let admits =
        |backend: &str, address: &str| book.backends[backend].admits(address.parse().unwrap());
    assert!(
        admits("device", "::ffff:127.0.0.1")
            && admits("server", "10.1.2.3")
            && admits("clinic", "203.0.113.9")
    );
    for address in [
        "203.0.113.9",
        "::ffff:198.51.100.1",
        "169.254.0.1",
        "0.0.0.0",
        "2001:db8::1",
    ] {
        assert!(!admits("server", address), "{address}");
    }
    assert!(!admits("device", "10.1.2.3"));
}

#[test]
fn every_problem_has_its_file_line_and_fix() {
    let found = |tenants, policy| -> Vec<_> {
        let (_, problems) = load(tenants, &[("p.cedar", policy)]);
        problems
            .into_iter()
            .map(|p| format!("{}:{} {}", p.file, p.problem.line.unwrap(), p.problem.fix))
            .collect()
    };
    let tenants = "[tenant.open]\nclinicl = true\ndestinations = [\"clinik\"]\n\
        [tenant.open.caller.a]\nkey_hash = \"x\"\nroles = [\"hots\"]\n";
    let mut problems = found(
        tenants,
        "\n@id(\"a\")\npermit (principal, action, resource)\nwhen { principal.tenant.clinicl };",
    );
    problems.sort();
    problems.dedup();
    let expected = [
        "p.cedar:4 did you mean `clinical`?",
        "tenants.toml:2 did you mean `clinical`?",
        "tenants.toml:3 did you mean `clinic`?",
    ];
    assert_eq!(problems[..3], expected);
    assert_eq!(problems[4], "tenants.toml:6 did you mean `host`?");
    let mistyped = format!(
        "{PERMIT_ALL}\n@id(\"b\") forbid (principal in Tenant::\"wardd\", action, resource);"
    );
    assert_eq!(
        found(TENANTS, &mistyped),
        ["p.cedar:2 did you mean `ward`?"]
    );
}
