//! Dealing and saving, with no model.

use std::collections::HashSet;
use std::sync::Arc;

use decigate_specs::{Question, Spec};
use ndarray::{Array2, array};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::teaching::{QuickHead, diverse, uncertain};
use super::view::{Card, Kind};
use super::*;
use crate::labels::Columns;

fn inbox(rows: usize, last: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let rows: String = (0..rows).map(|row| format!("message {row}\n")).collect();
    std::fs::write(
        folder.path().join("inbox.csv"),
        format!("state\n{rows}{last}"),
    )
    .unwrap();
    folder
}

fn open_with(folder: &TempDir, criteria: Value) -> Session {
    let question = Question::from_value(json!({"type": "choice", "criteria": criteria})).unwrap();
    let spec = Arc::new(Spec::inline([("queue".to_owned(), question)]));
    let scanner = Box::new(|state: &Value| {
        Vec::from_iter((state == "danger").then(|| "crisis/rule".to_owned()))
    });
    let session = Session::with_scanner(
        spec,
        &folder.path().join("inbox.csv"),
        &Columns::default(),
        scanner,
    )
    .unwrap();
    session.scan(usize::MAX);
    session
}

fn open(folder: &TempDir) -> Session {
    open_with(folder, json!({"billing": "b", "tech": "t"}))
}

/// Answers the labeller's next row, and returns it.
fn answer(session: &Session, labeller: &str, option: Option<&str>) -> Card {
    let card = session.next(labeller).unwrap().row.unwrap();
    session
        .label(
            labeller,
            card.key,
            [("queue".into(), option.map(Into::into))].into(),
        )
        .unwrap();
    card
}

#[test]
fn what_is_picked_has_no_say_in_the_random_sample() {
    let random_rows = |picks: bool| {
        let folder = inbox(300, "");
        let session = open(&folder);
        if picks {
            let mut advice = session.advice.lock();
            advice.picks = session.deck.teaching.iter().rev().copied().collect();
            let suggestion = || [("queue".to_owned(), "tech".to_owned())].into();
            advice.suggestions = session
                .deck
                .teaching
                .iter()
                .chain(&session.deck.random)
                .map(|&key| (key, suggestion()))
                .collect();
        }
        let cards: Vec<_> = (0..60)
            .map(|_| answer(&session, "a", Some("tech")))
            .collect();
        assert!(
            cards
                .iter()
                .all(|card| card.suggestions.is_empty() == (card.kind == Kind::Random))
        );
        let picked = session
            .examples()
            .unwrap()
            .iter()
            .filter(|row| row.picked)
            .count();
        let random: Vec<_> = cards
            .iter()
            .filter(|card| card.kind == Kind::Random)
            .map(|card| card.line)
            .collect();
        assert_eq!(picked + random.len(), 60);
        random
    };
    let with_picks = random_rows(true);
    assert!((40..50).contains(&with_picks.len()), "{}", with_picks.len());
    assert!(random_rows(false).starts_with(&with_picks));
    assert!(!with_picks.is_sorted());
}

#[test]
fn two_sessions_on_one_file_share_the_rows_out() {
    let folder = inbox(42, "");
    let label_half = |labeller: &str| {
        let session = open(&folder);
        (0..20)
            .map(|_| answer(&session, labeller, Some("tech")).line)
            .collect::<Vec<_>>()
    };
    let lines: HashSet<_> = std::thread::scope(|scope| {
        let other = scope.spawn(|| label_half("b"));
        label_half("a")
            .into_iter()
            .chain(other.join().unwrap())
            .collect()
    });
    assert_eq!(lines.len(), 40);
}

#[test]
fn undo_walks_back_through_ones_own_labels() {
    let folder = inbox(20, "");
    let session = open(&folder);
    let first = answer(&session, "a", Some("tech"));
    let second = session.next("a").unwrap().row.unwrap();
    session.skip("a", second.key).unwrap();
    answer(&session, "b", Some("billing"));
    for expected in [second.key, first.key] {
        assert_eq!(session.undo("a").unwrap().row.unwrap().key, expected);
    }
    assert!(matches!(
        session.undo("a"),
        Err(SessionError::NothingToUndo)
    ));
    assert_eq!(open(&folder).examples().unwrap().len(), 1);
}

#[test]
fn an_urgent_row_comes_first_for_everyone_until_it_is_seen() {
    let folder = inbox(20, "danger");
    let session = open(&folder);
    let urgent = session.next("a").unwrap().row.unwrap();
    assert_eq!((urgent.kind, urgent.line), (Kind::Urgent, 22));
    assert_eq!(session.next("b").unwrap().row.unwrap().key, urgent.key);
    assert!(matches!(
        session.skip("a", urgent.key),
        Err(SessionError::NotDealt)
    ));
    assert!(session.notes()[0].ends_with(": 22"));
    let aside = session.postpone("a").unwrap();
    assert_eq!(
        (aside.row.unwrap().kind, aside.tally.urgent),
        (Kind::Random, 1)
    );
    assert_eq!(session.next("b").unwrap().row.unwrap().kind, Kind::Urgent);
    assert_eq!(session.resume("a").unwrap().row.unwrap().kind, Kind::Urgent);
    session.seen("a", urgent.key).unwrap();
    assert_eq!(
        open(&folder).next("a").unwrap().row.unwrap().kind,
        Kind::Random
    );
    assert_eq!(session.undo("a").unwrap().row.unwrap().kind, Kind::Urgent);
}

#[test]
fn only_a_dealt_row_takes_a_label_and_only_a_real_option() {
    let folder = inbox(20, "");
    let session = open(&folder);
    let dealt = session.next("a").unwrap().row.unwrap().key;
    let label =
        |key, option: &str| session.label("a", key, [("queue".into(), Some(option.into()))].into());
    assert!(matches!(
        label(session.deck.random[5], "tech"),
        Err(SessionError::NotDealt)
    ));
    assert!(matches!(
        label(dealt, "sales"),
        Err(SessionError::Incomplete)
    ));
    assert!(label(dealt, "tech").is_ok());
}

#[test]
fn a_row_that_fitted_no_option_comes_back_when_there_is_a_new_one() {
    let folder = inbox(20, "");
    let session = open(&folder);
    answer(&session, "a", Some("tech"));
    let outside = answer(&session, "a", None);
    assert!(session.notes()[0].starts_with("1 of 2 random rows fit no option"));
    assert_ne!(
        open(&folder).next("b").unwrap().row.unwrap().key,
        outside.key
    );
    let wider = open_with(&folder, json!({"billing": "b", "tech": "t", "other": "o"}));
    assert_eq!(wider.next("c").unwrap().row.unwrap().key, outside.key);
}

#[test]
fn picks_are_first_typical_and_unlike_the_labels_and_then_doubtful() {
    // Two rows on one topic, three on another, and an oddity.
    let rows: Array2<f32> = array![
        [1., 0., 0.],
        [1., 0., 0.],
        [0., 1., 0.],
        [0., 1., 0.],
        [0., 1., 0.],
        [0., 0., 1.]
    ];
    assert!(diverse(&rows, &array![[0., 1., 0.]])[0] < 2);
    assert!((2..5).contains(&diverse(&rows, &array![[1., 0., 0.]])[0]));

    let rows: Array2<f32> = array![
        [1., 0., 0.],
        [0.6, 0.7, 0.39],
        [0.6, 0.7, 0.39],
        [0., 1., 0.]
    ];
    let mut head = QuickHead::new(2, 3);
    head.describe(0, rows.row(0));
    assert!(head.guess(&rows).iter().all(Option::is_none));
    head.learn(1, rows.row(3));
    let guesses: Vec<_> = head.guess(&rows).into_iter().flatten().collect();
    assert_eq!(
        guesses.iter().map(|guess| guess.class).collect::<Vec<_>>(),
        [0, 1, 1, 1]
    );
    let margins: Vec<_> = guesses.iter().map(|guess| guess.margin).collect();
    assert_eq!(uncertain(&rows, &margins), [1, 0, 3]);
}
