//! Commits, exports and backups, and what verification makes of tampering.

use super::*;

#[tokio::test]
async fn several_writers_keep_one_unbroken_chain() {
    let folder = tempfile::tempdir().unwrap();
    let logs = [
        log(folder.path(), "a.db").await,
        log(folder.path(), "a.db").await,
    ];
    let mut receipts = Vec::new();
    for _ in 0..10 {
        receipts.extend(
            join_all(logs.iter().map(|log| fill(log, 20)))
                .await
                .concat(),
        );
    }
    let summary = check(
        &exported(&logs[0], &acme()).await,
        &receipts.iter().collect::<Vec<_>>(),
    )
    .unwrap();
    assert_eq!(summary.records, 400);
}

#[tokio::test]
async fn a_commit_has_seen_every_earlier_stop() {
    let folder = tempfile::tempdir().unwrap();
    let serving = log(folder.path(), "a.db").await;
    let command = log(folder.path(), "a.db").await;
    fill(&serving, 1).await;
    assert!(!serving.controls().egress_stopped);
    command.commit(DEPLOYMENT_CHAIN, &stop()).await.unwrap();
    fill(&serving, 1).await;
    assert!(serving.controls().egress_stopped);
}

#[tokio::test]
async fn current_controls_have_a_stop_that_was_just_made_elsewhere() {
    let folder = tempfile::tempdir().unwrap();
    let serving = log(folder.path(), "a.db").await;
    let command = log(folder.path(), "a.db").await;
    assert!(!serving.current_controls().await.unwrap().egress_stopped);
    command.commit(DEPLOYMENT_CHAIN, &stop()).await.unwrap();
    assert!(serving.current_controls().await.unwrap().egress_stopped);
}

#[tokio::test]
async fn a_once_only_record_is_committed_once() {
    let folder = tempfile::tempdir().unwrap();
    let log = log(folder.path(), "a.db").await;
    let results =
        join_all((0..4).map(async |n| log.commit_once("acme", &event(n), "key".into()).await))
            .await;
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1);
    assert_eq!(
        log.commit_once("acme", &event(9), "key".into())
            .await
            .unwrap_err(),
        Error::Duplicate
    );
    assert_eq!(
        check(&exported(&log, &acme()).await, &[]).unwrap().records,
        1
    );
}

#[tokio::test]
async fn changing_any_byte_or_line_of_an_export_is_caught() {
    let folder = tempfile::tempdir().unwrap();
    let log = log(folder.path(), "a.db").await;
    fill(&log, 4).await;
    let export = exported(&log, &acme()).await;
    assert!(check(&export, &[]).is_ok());
    let mut random = fastrand::Rng::with_seed(6);
    for index in 0..export.len() {
        let mut changed = export.clone();
        changed[index] ^= random.u8(1..);
        assert!(check(&changed, &[]).is_err(), "byte {index}");
    }
    let lines: Vec<_> = export.split_inclusive(|&byte| byte == b'\n').collect();
    for index in 0..lines.len() {
        let mut dropped = lines.clone();
        let mut doubled = lines.clone();
        let mut swapped = lines.clone();
        dropped.remove(index);
        doubled.insert(index, lines[index]);
        swapped.swap(index, (index + 1) % lines.len());
        for changed in [dropped, doubled, swapped, lines[..index].to_vec()] {
            assert!(check(&changed.concat(), &[]).is_err(), "line {index}");
        }
    }
}

#[tokio::test]
async fn a_receipt_exposes_a_rollback_and_a_rewrite_by_the_key_holder() {
    let folder = tempfile::tempdir().unwrap();
    let kept = fill(&log(folder.path(), "real.db").await, 5)
        .await
        .pop()
        .unwrap();
    let forged = log(folder.path(), "forged.db").await;
    for expected in ["rolled back", "rewritten"] {
        fill(&forged, 3).await;
        let export = exported(&forged, &acme()).await;
        assert!(
            check(&export, &[]).is_ok(),
            "without a receipt nothing shows"
        );
        assert!(
            check(&export, &[&kept])
                .unwrap_err()
                .to_string()
                .contains(expected)
        );
    }
}

#[tokio::test]
async fn the_writer_never_signs_on_top_of_a_forged_head() {
    let folder = tempfile::tempdir().unwrap();
    fill(&log(folder.path(), "a.db").await, 1).await;
    let forge = |commit: &mut Commit| commit.parts[0].label.head.hash = blake3::hash(b"forged");
    tamper(&mut store(folder.path(), "a.db").await, forge).await;
    assert!(matches!(
        log(folder.path(), "a.db")
            .await
            .commit("acme", &event(0))
            .await,
        Err(Error::Damaged(_))
    ));
}

#[tokio::test]
async fn a_full_export_shows_a_chain_that_was_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let log = log(folder.path(), "a.db").await;
    let heads = [("acme".to_owned(), fill(&log, 2).await[1].head())].into();
    log.commit(DEPLOYMENT_CHAIN, &Event::Heartbeat { heads })
        .await
        .unwrap();
    assert!(check(&exported(&log, &Scope::default()).await, &[]).is_ok());
    tamper(&mut log.control_reader().await.unwrap(), without_acme).await;
    for (scope, cause) in [
        (Scope::default(), "chain acme is left out"),
        (acme(), "rolled back"),
    ] {
        let error = check(&exported(&log, &scope).await, &[]).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_restore_is_all_or_nothing_and_declares_itself() {
    let folder = tempfile::tempdir().unwrap();
    let original = log(folder.path(), "a.db").await;
    original.commit(DEPLOYMENT_CHAIN, &event(0)).await.unwrap();
    fill(&original, 3).await;
    let mut copy = Vec::new();
    backup::write(
        &mut original.control_reader().await.unwrap(),
        notary().deployment(),
        &mut copy,
    )
    .await
    .unwrap();
    let mut target = store(folder.path(), "b.db").await;
    let last_line = copy[..copy.len() - 1]
        .iter()
        .rposition(|&byte| byte == b'\n')
        .unwrap();
    assert!(
        backup::restore(&mut target, &notary(), "operator", &copy[..last_line])
            .await
            .is_err()
    );
    assert_eq!(
        backup::restore(&mut target, &notary(), "operator", &copy[..]).await,
        Ok(4)
    );
    let restored = log(folder.path(), "b.db").await;
    assert!(restored.controls().egress_stopped);
    assert_eq!(
        check(&exported(&restored, &acme()).await, &[])
            .unwrap()
            .chains["acme"]
            .restores,
        [4]
    );
}

#[test]
fn time_follows_the_clock_back_only_on_a_signers_word() {
    for minutes in [1, 30, 59, 61, 48 * 60] {
        let ahead = jiff::Timestamp::now() + jiff::SignedDuration::from_mins(minutes);
        let clock = Clock::starting_at(ahead.as_millisecond());
        clock.confirm(jiff::Timestamp::UNIX_EPOCH);
        assert!(clock.now().as_millisecond() >= ahead.as_millisecond());
        clock.confirm(jiff::Timestamp::now());
        assert!(
            clock.now() < ahead - jiff::SignedDuration::from_secs(1),
            "{minutes} minutes"
        );
    }
}

#[tokio::test]
async fn every_range_verifies_with_just_its_records_before_and_after_an_archive() {
    let folder = tempfile::tempdir().unwrap();
    let log = log(folder.path(), "a.db").await;
    let (_, times) = timed(&log).await;
    for archived in [0, 3] {
        if archived > 0 {
            archive(&log, 3).await;
        }
        for (from, to) in (0..6).flat_map(|from| (from..6).map(move |to| (from, to))) {
            let scope = Scope {
                from: Some(times[from]),
                to: Some(times[to]),
                ..acme()
            };
            let summary = check(&exported(&log, &scope).await, &[]).unwrap();
            assert_eq!(
                summary.records as usize,
                to.saturating_sub(from.max(archived)),
                "{from}..{to}"
            );
            assert_eq!(
                summary.chains["acme"].archived,
                from < archived,
                "{from}..{to}"
            );
        }
    }
}

#[tokio::test]
async fn a_range_cannot_be_trimmed_in_the_database() {
    let trims: [(u64, Change); 6] = [
        (3, |commit| commit.at = 0),
        (3, |commit| commit.parts[0].records.clear()),
        (4, |commit| commit.parts[0].records.clear()),
        (4, |commit| commit.at += 1_000_000),
        (3, without_acme),
        (4, without_acme),
    ];
    for (case, (seq, trim)) in trims.into_iter().enumerate() {
        let folder = tempfile::tempdir().unwrap();
        let log = log(folder.path(), "a.db").await;
        let (_, times) = timed(&log).await;
        let change = |commit: &mut Commit| {
            if commit.parts[0].label.first_seq == seq {
                trim(commit);
            }
        };
        tamper(&mut log.control_reader().await.unwrap(), change).await;
        let export = exported(
            &log,
            &Scope {
                from: Some(times[2]),
                to: Some(times[4]),
                ..acme()
            },
        )
        .await;
        assert!(
            check(&export, &[])
                .ok()
                .is_none_or(|summary| summary.records == 2),
            "case {case}"
        );
    }
}

#[tokio::test]
async fn a_file_of_receipts_may_reach_beyond_a_range_but_not_miss_it() {
    let folder = tempfile::tempdir().unwrap();
    let log = log(folder.path(), "a.db").await;
    let (mut receipts, times) = timed(&log).await;
    receipts.push(log.commit("globex", &event(0)).await.unwrap());
    let export = exported(
        &log,
        &Scope {
            from: Some(times[2]),
            to: Some(times[4]),
            ..acme()
        },
    )
    .await;
    let summary = check(&export, &receipts.iter().collect::<Vec<_>>()).unwrap();
    assert_eq!((summary.anchors, summary.anchors_out_of_scope), (3, 4));
    for outside in [0, 4, 6] {
        assert!(
            check(&export, &[&receipts[outside]])
                .unwrap_err()
                .to_string()
                .contains("says nothing")
        );
    }
}

#[tokio::test]
async fn a_later_heartbeat_does_not_hide_a_chain_that_was_cut_and_grew_again() {
    let folder = tempfile::tempdir().unwrap();
    for cut in [false, true] {
        tamper(&mut store(folder.path(), "a.db").await, without_acme).await;
        let log = log(folder.path(), "a.db").await;
        let heads = [("acme".to_owned(), fill(&log, 2).await[1].head())].into();
        log.commit(DEPLOYMENT_CHAIN, &Event::Heartbeat { heads })
            .await
            .unwrap();
        assert_eq!(
            check(&exported(&log, &Scope::default()).await, &[]).is_err(),
            cut
        );
    }
}

#[tokio::test]
async fn one_signature_covers_a_commit_and_shows_no_tenant_another() {
    let folder = tempfile::tempdir().unwrap();
    let log = log(folder.path(), "a.db").await;
    let tenants = ["acme", "globex", "initech"];
    let commit = async |tenant| log.commit(tenant, &event(0)).await.unwrap();
    let receipts = join_all(tenants.map(commit)).await;
    let seal = |receipt: &Receipt| {
        receipt
            .checkpoint()
            .parse::<Checkpoint>()
            .unwrap()
            .seal()
            .clone()
    };
    assert_eq!(seal(&receipts[0]), seal(&receipts[2]));
    let export = exported(&log, &acme()).await;
    assert_eq!(check(&export, &[&receipts[0]]).unwrap().anchors, 1);
    let text = String::from_utf8(export).unwrap();
    assert!(!text.contains("globex") && !text.contains(&receipts[1].head().hash.to_string()));

    let borrowed = receipts[1].checkpoint().replace("globex", "acme");
    assert!(notary().recognise("acme", &borrowed).is_err());
}

#[tokio::test]
async fn a_signature_that_is_checked_once_vouches_only_for_the_heads_of_its_commit() {
    let folder = tempfile::tempdir().unwrap();
    let log = log(folder.path(), "a.db").await;
    let commit = async |tenant| log.commit(tenant, &event(0)).await.unwrap();
    let receipts = join_all(["acme", "globex", "initech"].map(commit)).await;
    let notary = notary();
    let mut store = log.control_reader().await.unwrap();
    let ends = store.checkpoints(&notary).await.unwrap();
    let mut good = decigate_chain::GoodSignatures::default();
    for receipt in &receipts {
        let read = notary.recognise_among(&mut good, receipt.chain(), receipt.checkpoint());
        assert!(ends.contains(&read.unwrap()));
    }

    let real = receipts[1].checkpoint();
    let mut unsigned = real.rsplit_once(':').unwrap().0.to_owned();
    unsigned.push_str(":AAAA");
    for forged in [real.replace(":globex:1:", ":globex:2:"), unsigned] {
        // A failure must not be remembered as a success.
        for _ in 0..2 {
            let error = notary
                .recognise_among(&mut good, "globex", &forged)
                .unwrap_err();
            assert!(error.to_string().contains("bad signature"), "{error}");
        }
    }
    assert!(notary.recognise_among(&mut good, "acme", real).is_err());
}

#[tokio::test]
async fn a_receipt_must_have_its_records_whole_id() {
    let folder = tempfile::tempdir().unwrap();
    let log = log(folder.path(), "a.db").await;
    let receipts = fill(&log, 2).await;
    let export = exported(&log, &acme()).await;
    for real in &receipts {
        check(&export, &[real]).unwrap();
        let id = format!("acme-{}-000000000000", real.head().seq);
        let altered = Receipt::new(id, "acme".into(), real.head(), real.checkpoint().into());
        let error = check(&export, &[&altered]).unwrap_err();
        assert!(error.to_string().contains("has another id"), "{error}");
    }
}

#[tokio::test]
async fn an_export_of_one_subject_holds_no_other_and_cannot_be_thinned() {
    let folder = tempfile::tempdir().unwrap();
    let log = log(folder.path(), "a.db").await;
    let about = async |subject: &str| {
        let mut decision = Decision::default();
        decision.context.subject = Some(subject.into());
        log.commit("acme", &decision.into()).await.unwrap()
    };
    let receipts = join_all(["other", "own", "own", "other", "own", "other"].map(about)).await;
    let scope = Scope {
        subject: Some("own".into()),
        ..acme()
    };
    let export = String::from_utf8(exported(&log, &scope).await).unwrap();
    assert!(!export.contains("other"));
    let mut ids = Vec::new();
    let mut note = |line: &[u8]| ids.push(decigate_chain::seq_of(line).unwrap());
    let keys = [notary().public_key()];
    let verified = verify::verify(
        export.as_bytes(),
        &keys,
        Vec::new(),
        super::no_tokens,
        &mut note,
    );
    // These records name no real bundle, which is the last thing to be checked.
    assert!(
        verified
            .unwrap_err()
            .to_string()
            .contains("whose manifest is left out")
    );
    assert_eq!(ids, [1, 2, 4].map(|index| receipts[index].head().seq));

    let mut thinned: Vec<_> = export.split_inclusive('\n').collect();
    thinned.retain(|line| !line.contains(receipts[4].id()));
    let error = check(thinned.concat().as_bytes(), &[]).unwrap_err();
    assert!(error.to_string().contains("record 5 is missing"), "{error}");
}

#[tokio::test]
async fn a_writer_does_not_build_on_a_store_that_lost_its_last_commit_unnoticed() {
    let folder = tempfile::tempdir().unwrap();
    let log = log(folder.path(), "a.db").await;
    timed(&log).await;
    let mut store = store(folder.path(), "a.db").await;
    store
        .execute("DELETE FROM commits WHERE number = 6")
        .await
        .unwrap();
    for _ in 0..2 {
        let refused = log.commit("acme", &event(0)).await;
        assert_eq!(refused.unwrap_err(), Error::LostRecords);
    }
}

#[tokio::test]
async fn a_new_writers_first_batch_may_hold_several_commits_of_one_tenant() {
    let folder = tempfile::tempdir().unwrap();
    fill(&log(folder.path(), "a.db").await, 1).await;
    let log = log(folder.path(), "a.db").await;
    let commit = async |number: usize| {
        log.commit_once("acme", &event(number), number.to_string())
            .await
    };
    assert!(join_all((0..3).map(commit)).await.iter().all(Result::is_ok));
    assert_eq!(
        check(&exported(&log, &acme()).await, &[]).unwrap().records,
        4
    );
}
