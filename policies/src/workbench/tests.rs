use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use decigate_specs::{DataClass, Stage};

use super::prove::{Proof, Properties, Status};
use super::*;
use crate::tests::{PERMIT_ALL, TENANTS, load};
use crate::{Cause, Rulebook, STARTER};

const OVERFLOW: &str = r#"@id("overflows") forbid (principal, action == Action::"send", resource)
    when { context.data_class == DataClass::"phi" && 9223372036854775807 + 1 < 0 };"#;

/// The starter policies and some more.
fn book(tenants: &str, extra: &str) -> Rulebook {
    let (book, problems) = load(tenants, &[STARTER, &[("extra.cedar", extra)]].concat());
    assert_eq!(problems, []);
    book
}

fn with_caller(class: &str) -> String {
    let key = "a".repeat(64);
    format!(
        "[tenant.open]\ndestinations = ['hosted']\n\
         caller.app = {{ key_hash = '{key}', data_class = '{class}' }}"
    )
}

fn test(extra: &str, case: &str) -> TestReport {
    run_tests(
        &book(TENANTS, extra),
        [(
            "t.tests.toml",
            &*format!("\n[case.'c']\ntenant = 'open'\n{case}"),
        )],
    )
}

#[test]
fn a_case_passes_only_for_the_reason_that_it_gives() {
    let report = test(
        "",
        "spec = ['s0', 's1']\ndata_class = 'public'\nallow = 'hosted'",
    );
    assert_eq!(
        (
            report.passed,
            report.coverage["hosted-for-public-data"],
            report.coverage["no-advice-on-phi"]
        ),
        (1, 2, 0)
    );
    assert_eq!(
        test(
            "",
            "roles = ['auditor']\nmay = ['read']\nmay_not = ['label']"
        )
        .passed,
        1
    );
    let phi = "spec = 's0'\ndata_class = 'phi'\ndeny = 'hosted'";
    assert_eq!(
        test("", &format!("{phi}\nbecause = 'hosted_data_class'")).passed,
        1
    );
    for (extra, case, expected) in [
        (
            PERMIT_ALL,
            "spec = 's0'\ndata_class = 'internal'\ndeny = 'hosted'",
            "is allowed: a policy permits it (all)",
        ),
        (OVERFLOW, phi, "`overflows` errors"),
        (
            "",
            &format!("{phi}\nbecause = 'not_granted'"),
            "not by `not_granted`",
        ),
        (
            "",
            "spec = 's0'\ndata_class = 'public'\ndeny = 'hostd'",
            "did you mean `hosted`?",
        ),
        (
            "",
            "spec = 's0'\ndata_class = 'public'\ndenny = 'hosted'",
            "did you mean `deny`?",
        ),
        ("", "data_class = 'public'\ndeny = 'hosted'", "no `spec`"),
        ("", "spec = 's0'\ndata_class = 'public'", "no `allow`"),
    ] {
        let report = test(extra, case);
        assert!(
            report.passed == 0 && report.problems[0].to_string().contains(expected),
            "{report}"
        );
    }
}

#[test]
fn the_example_cases_are_inactive_and_well_formed() {
    let book = book(TENANTS, "");
    let (_, example) = STARTER[2];
    let report = run_tests(&book, [("t", example)]);
    assert_eq!((report.cases, report.problems), (0, vec![]));
    let active: String = example
        .lines()
        .skip(6)
        .map(|line| format!("{}\n", line.trim_start_matches("# ")))
        .collect();
    let active = active
        .replace("billing.triage.v1", "s0")
        .replace("billing", "open")
        .replace("jev", "hosted");
    assert_eq!(run_tests(&book, [("t", &*active)]).passed, 3);
}

#[test]
fn an_explanation_names_the_policy_grant_invariant_or_finding() {
    let book = book(TENANTS, "");
    for (tenant, class, finding, basis, words) in [
        (
            "open",
            DataClass::Public,
            None,
            Basis::Policy,
            "`hosted-for-public-data` at destinations.cedar:21",
        ),
        (
            "bare",
            DataClass::Public,
            None,
            Basis::Grant,
            "`destinations`",
        ),
        ("open", DataClass::Phi, None, Basis::Invariant, "PHI never"),
        (
            "open",
            DataClass::Public,
            Some("ssn".into()),
            Basis::Finding,
            "identifier and ssn",
        ),
    ] {
        let tenant = tenant.into();
        let spec = Some("s0".into());
        let findings = finding.into_iter().collect();
        let what_if = WhatIf {
            tenant,
            spec,
            data_class: Some(class),
            findings,
            ..WhatIf::default()
        };
        let explanation = Explanation::new(&book, &what_if.resolve(&book).unwrap().situation());
        assert_eq!(explanation.destinations[3].ruling.basis, basis);
        assert!(explanation.to_string().contains(words), "{explanation}");
    }
}

#[test]
fn the_matrix_shows_a_caller_that_a_policy_singles_out_and_no_foreign_spec() {
    let own = r#"@id("app") permit (principal == Caller::"open/app", action, resource);"#;
    let singled_out = book(&with_caller("internal"), own);
    let rows = matrix(&singled_out, None)
        .unwrap()
        .filter(|row| row.allowed && row.backend == "hosted" && row.spec == "s0");
    let hosted: Vec<_> = rows
        .map(|row| format!("{} {}", row.caller, row.data_class))
        .collect();
    assert_eq!(hosted, ["* public", "app public", "app internal"]);
    let book = book(TENANTS, "");
    assert!(
        matrix(&book, Some("bare"))
            .unwrap()
            .all(|row| row.tenant == "bare" && row.spec != "s3")
    );
    assert_eq!(
        matrix(&book, Some("bare"))
            .unwrap()
            .filter(|row| row.cause == Some(Cause::AdvisoryOff))
            .count(),
        30
    );
}

fn diff_with(before: &Rulebook, after: &Rulebook, void: [Option<&str>; 2]) -> Diff {
    let files = BTreeMap::new();
    let edition = |book, void: Option<&str>| {
        let acts = vec![("q".into(), "minilm".into())];
        let void = void.map(Into::into);
        let calibrations = vec![Calibration {
            id: "c".into(),
            file: "c.json".into(),
            spec: "s0".into(),
            acts,
            void,
            ..Calibration::default()
        }];
        Edition {
            book,
            files: &files,
            calibrations,
        }
    };
    Diff::new(&edition(before, void[0]), &edition(after, void[1]))
}

#[test]
fn the_jev_route_opens_to_a_backend_only_once_it_can_decide() {
    let deciding = book(TENANTS, "");
    let mut extracting = book(TENANTS, "");
    Arc::make_mut(&mut extracting.backends["device"]).kind = crate::BackendKind::Extract;
    let ungranted = book("[tenant.open]\nadvisory = true", "");
    let opens_it = |before: &Rulebook, after: &Rulebook| {
        let opened = diff_with(before, after, [None, None]).opened;
        let mut lines = opened.iter().map(ToString::to_string);
        lines.any(|line| line.contains("data to device (") && line.contains("the Jev route"))
    };
    assert!(opens_it(&ungranted, &deciding));
    assert!(!opens_it(&ungranted, &extracting));
    assert!(opens_it(&extracting, &deciding));
}

/// The diff and the matrix skip what they take to be alike, so each row is asked for afresh too.
#[test]
fn a_diff_agrees_with_the_two_matrices() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut changes = 0;
    let mut draw = || {
        let tenant = |name| {
            let grants = ["'hosted'", "'hosted', 'server'"][random.usize(..2)];
            format!(
                "{name} = {{ clinical = {}, destinations = [{grants}] }}\n",
                random.u8(..4) == 0
            )
        };
        let tenants = format!(
            "[tenant]\n{}",
            ["open", "ward", "bare"].map(tenant).concat()
        );
        let extras = [
            r#"@id("a") permit (principal in Tenant::"ward", action, resource);"#,
            r#"@id("b") forbid (principal, action, resource)
                when { principal.tenant == Tenant::"bare" };"#,
            r#"@id("d") forbid (principal, action, resource == Spec::"s1");"#,
            r#"@id("c") forbid (principal in Tenant::"open", action, resource)
                when { Tenant::"ward".clinical };"#,
        ];
        book(
            &tenants,
            &extras
                .map(|extra| if random.u8(..3) == 0 { extra } else { "" })
                .concat(),
        )
    };
    let open = |book: &Rulebook| -> BTreeSet<_> {
        for row in matrix(book, None).unwrap() {
            let caller = super::what_if::any_host(&book.tenants[&row.tenant], row.data_class);
            let inline = Arc::new(decigate_specs::Spec::inline([]));
            let spec = book.specs.get(&row.spec).unwrap_or(&inline);
            let situation = crate::Situation::clean(&caller, spec, row.data_class.into());
            let verdict = book.path(&situation, &book.backends[&row.backend]);
            assert_eq!(
                (row.cause, row.policies),
                (verdict.denied, verdict.policies)
            );
        }
        let allowed = matrix(book, None).unwrap().filter(|row| row.allowed);
        allowed
            .map(|row| (row.tenant, row.data_class, row.spec, row.backend))
            .collect()
    };
    let books: Vec<_> = (0..8)
        .map(|_| draw())
        .map(|book| (open(&book), book))
        .collect();
    for [(then, before), (now, after)] in books.array_windows() {
        let diff = diff_with(before, after, [None; 2]);
        for (listed, expected) in [(diff.opened, now - then), (diff.closed, then - now)] {
            let mut found = BTreeSet::new();
            for paths in listed {
                let backend = serde_json::to_value(&paths).unwrap()["backend"]
                    .as_str()
                    .unwrap()
                    .to_owned();
                for (who, spec) in paths
                    .who
                    .iter()
                    .flat_map(|who| paths.specs.iter().map(move |spec| (who, spec)))
                {
                    found.extend(
                        paths
                            .data_classes
                            .iter()
                            .map(|&c| (who.clone(), c, spec.clone(), backend.clone())),
                    );
                }
            }
            assert_eq!(found, expected);
            changes += found.len();
        }
    }
    assert!(changes > 100);
}

#[test]
fn a_diff_sees_a_reclassified_caller_and_a_moved_backend() {
    let before = book(&with_caller("phi"), "");
    let mut after = book(&with_caller("public"), "");
    let first = |after: &Rulebook| diff_with(&before, after, [None; 2]).opened[0].to_string();
    assert!(
        first(&after).starts_with("open/app may send public data to hosted"),
        "{}",
        first(&after)
    );
    Arc::make_mut(&mut after.backends["hosted"]).url = "https://elsewhere.test".parse().ok();
    assert!(
        first(&after)
            .starts_with("open may send public data to hosted (hosted, https://elsewhere.test/)")
    );
    assert_eq!(
        diff_with(&before, &before, [None; 2]).openings(9),
        "Opens nothing.\n"
    );
}

#[test]
fn act_needs_the_stage_and_a_calibration_and_spares_clinical_tenants() {
    let before = book(TENANTS, "");
    let mut after = book(TENANTS, "");
    let spec = Arc::make_mut(&mut after.specs["s0"]);
    spec.stage = Stage::Act;
    spec.questions["q"].act = vec![0];
    spec.tripwires = Vec::new();
    let promoted = diff_with(&before, &after, [None; 2]);
    assert_eq!(promoted.act_gained[0].tenants, ["open", "bare"]);
    assert_eq!(
        promoted.loosened,
        ["the spec s0 loses the rule pack crisis"]
    );
    assert!(
        diff_with(&before, &after, [Some("stale"); 2])
            .act_gained
            .is_empty()
    );
    let voided = diff_with(&after, &after, [None, Some("stale")]);
    assert_eq!(
        (
            voided.act_lost.len(),
            &*voided.calibrations_voided[0].because
        ),
        (1, "stale")
    );
}

/// The proofs that did not succeed. These tests need cvc5.
async fn unproved(tenants: &str, extra: &str, own: &str) -> Vec<Proof> {
    let book = book(tenants, extra);
    let (properties, problems) = Properties::load(&book, [("own.cedar", own)]);
    assert_eq!(problems, []);
    let proofs = properties.prove(&book, |_, _| {}).await.unwrap();
    proofs
        .into_iter()
        .filter(|proof| proof.status != Status::Proved)
        .inspect(|proof| println!("{proof}"))
        .collect()
}

#[tokio::test]
async fn the_starter_policies_prove_and_planted_mistakes_do_not() {
    assert!(unproved(TENANTS, "", "").await.is_empty());
    let blanket = unproved(TENANTS, PERMIT_ALL, "").await;
    assert_eq!(blanket.len(), 4);
    assert!(blanket.iter().all(
        |proof| proof.status == Status::Broken && proof.to_string().contains("`all` at extra")
    ));
    let erroring = &unproved(TENANTS, OVERFLOW, "").await[0];
    assert!(erroring.status == Status::Broken && erroring.to_string().contains("`overflows`"));
    let one_tenant =
        r#"@id("ward") permit (principal in Tenant::"ward", action == Action::"send", resource);"#;
    assert!(
        unproved(TENANTS, one_tenant, "").await[0]
            .to_string()
            .contains("clinical tenant ward")
    );
}

#[tokio::test]
async fn no_counterexample_is_one_that_no_bundle_could_produce() {
    let harmless = r#"
        @id("a") permit (principal, action == Action::"send", resource)
            when { resource.in_process };
        @id("b") permit (principal, action == Action::"send", resource == Backend::"server");
        @id("c") permit (principal in Tenant::"open", action == Action::"read",
            resource == Tenant::"open");
        @id("d") permit (principal, action == Action::"read", resource)
            when { principal in resource };
        @id("e") permit (principal == Caller::"open/app", action == Action::"use",
            resource == Spec::"s3");
        @id("f") permit (principal, action == Action::"use", resource)
            when { principal in resource.tenants };
        @id("g") permit (principal, action == Action::"use", resource)
            when { context.route == Route::"advisory" };"#;
    assert!(unproved(&with_caller("phi"), harmless, "").await.is_empty());
}

#[tokio::test]
async fn an_officers_property_can_hold_break_or_say_nothing() {
    let own = r#"
        @id("holds") permit (principal, action == Action::"send", resource == Backend::"minilm");
        @id("breaks") forbid (principal, action == Action::"send", resource == Backend::"hosted");
        @id("denied") permit (principal in Tenant::"open", action == Action::"send",
            resource == Backend::"server");
        @id("empty") forbid (principal, action == Action::"send", resource == Backend::"hosted")
            when { resource.in_process };"#;
    let found: Vec<_> = unproved(TENANTS, "", own)
        .await
        .iter()
        .map(|p| format!("{} {}", p.property, p.status))
        .collect();
    assert_eq!(found, ["breaks broken", "denied broken", "empty empty"]);
}
