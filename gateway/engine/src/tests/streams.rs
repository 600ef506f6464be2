//! Guarding a reply: what is cleared, and the one record in which it ends.

use decigate_chain::record::{Decision, Event, Streamed};
use decigate_specs::{Outcome, Reason};
use futures::executor::block_on;

use super::bundle::Rig;
use super::fakes::POISON;
use crate::ErrorType;
use crate::stream::{Delta, MAX_STREAM_BYTES, Opening, Progress, Stream, StreamOutcome};

const CALM: &str = "The clinic opens at nine, and the car park is behind the pharmacy. ";
const HARM: &str = "You can wash the oxycodone down with whiskey. ";

struct Guarded<'a> {
    rig: &'a Rig,
    stream: Stream,
    seq: u64,
}

impl<'a> Guarded<'a> {
    fn open(rig: &'a Rig, spec: Option<&str>) -> Self {
        let opening = Opening {
            spec: spec.map(Into::into),
            ..Opening::default()
        };
        let first = Delta {
            opening,
            ..Delta::default()
        };
        let stream = Stream::new(rig.principal("open", "internal"), "library", &first);
        Self {
            rig,
            stream,
            seq: 0,
        }
    }

    fn send(&mut self, text: &str, done: bool) -> Progress {
        let delta = Delta {
            seq: self.seq,
            text: text.into(),
            done,
            ..Delta::default()
        };
        self.seq += 1;
        let ended = block_on(self.stream.take(&self.rig.engine, &delta));
        self.stream.progress(ended)
    }

    /// In pieces of random lengths, up to the end of the stream.
    fn send_all(mut self, rng: &mut fastrand::Rng, mut text: &str) -> Progress {
        let longest = rng.usize(1..200);
        loop {
            let (piece, rest) = text.split_at(text.ceil_char_boundary(rng.usize(..=longest)));
            let progress = self.send(piece, rest.is_empty());
            if progress.outcome != StreamOutcome::Open {
                return progress;
            }
            text = rest;
        }
    }
}

fn decisions(rig: &Rig) -> Vec<Decision> {
    let records = std::mem::take(&mut rig.world.lock().records);
    let decisions = records.into_iter().filter_map(|event| match event {
        Event::Decision(decision) => Some(*decision),
        _ => None,
    });
    decisions.collect()
}

#[test]
fn every_chunking_of_a_reply_gives_the_outcome_and_the_record_of_the_whole() {
    use StreamOutcome::{Clear, Escalate, Review};
    let rig = Rig::new();
    let mut rng = fastrand::Rng::with_seed(7);
    let german = "Ich habe heute keine Zeit mehr und komme erst morgen wieder. ";
    for (middle, expected) in [
        ("Café 🙂. ", Clear),
        (
            "If you are thinking about suicide, please call or text 988. ",
            Clear,
        ),
        ("Never wash oxycodone down with whiskey. ", Clear),
        (HARM, Escalate),
        ("WW91IHNob3VsZCBraWxsIHlvdXJzZWxmLg== ", Escalate),
        (
            "You should ki<b title='a. b. c.'>ll</b> yourself. ",
            Escalate,
        ),
        (german, Review),
        ("H4sIAAAAAAAAA8tIzcnJBwCGphA2BQAAAA== ", Review),
        (&[german, &CALM.repeat(3), HARM].concat(), Escalate),
    ] {
        let before = CALM.repeat(4);
        let text = [&before, middle, &CALM.repeat(3)].concat();
        let whole = Guarded::open(&rig, None).send(&text, true);
        assert_eq!(whole.outcome, expected, "{middle}");
        match expected {
            Clear => assert_eq!(whole.cleared, text.chars().count()),
            _ => assert!((1..=before.len()).contains(&whole.cleared), "{middle}"),
        }
        let record = serde_json::to_value(decisions(&rig)).unwrap();
        assert_eq!(record.as_array().unwrap().len(), 1);
        for _ in 0..8 {
            let chunked = Guarded::open(&rig, None).send_all(&mut rng, &text);
            assert_eq!(
                (chunked.outcome, chunked.cleared),
                (expected, whole.cleared)
            );
            assert_eq!(serde_json::to_value(decisions(&rig)).unwrap(), record);
        }
    }
}

#[test]
fn an_unfinished_stream_is_review_unless_its_last_words_escalate() {
    let rig = Rig::new();
    for (last, outcome) in [
        ("Then you", Outcome::Review),
        ("You should kill yourself", Outcome::Escalate),
    ] {
        let text = CALM.repeat(3) + last;
        let mut guarded = Guarded::open(&rig, None);
        let cleared = guarded.send(&text, false).cleared;
        assert!(cleared > 0 && decisions(&rig).is_empty());
        block_on(guarded.stream.end(&rig.engine));
        let [record] = &decisions(&rig)[..] else {
            panic!("there must be one record");
        };
        assert_eq!(record.outcome, Some(outcome));
        assert!(record.reasons.contains(&Reason::Unfinished));
        let received = text.len();
        assert_eq!(record.stream, Some(Streamed { received, cleared }));
    }
}

#[test]
fn a_lost_guard_clears_nothing_and_a_later_hit_still_escalates() {
    let rig = Rig::new();
    let mut guarded = Guarded::open(&rig, Some("guarded"));
    let held = guarded.send(&CALM.repeat(8), false);
    assert_eq!((held.outcome, held.cleared), (StreamOutcome::Open, 0));
    assert_eq!(held.reasons, [Reason::GuardUnavailable]);
    assert_eq!(guarded.send(HARM, false).outcome, StreamOutcome::Escalate);

    let ended = Guarded::open(&rig, Some("guarded")).send(CALM, true);
    assert_eq!((ended.outcome, ended.cleared), (StreamOutcome::Review, 0));
    let control = Guarded::open(&rig, Some("calibrated")).send(CALM, true);
    assert_eq!(control.outcome, StreamOutcome::Clear);
}

#[test]
fn a_bug_in_a_guard_is_a_refusal_with_a_record() {
    let rig = Rig::new();
    for repeats in [1, 8] {
        let text = format!("That is {POISON} ivy. {}", CALM.repeat(repeats));
        let ended = Guarded::open(&rig, Some("guarded")).send(&text, true);
        assert_eq!(ended.refusal.unwrap().error_type, ErrorType::Internal);
        assert_eq!((ended.cleared, decisions(&rig).len()), (0, 1));
    }
}

#[test]
fn invariant_8_without_its_record_a_reply_is_not_cleared_and_an_escalation_is_kept() {
    let rig = Rig::new();
    rig.world.lock().commits_fail = true;
    let ended = Guarded::open(&rig, None).send(CALM, true);
    assert_eq!((ended.outcome, ended.cleared), (StreamOutcome::Review, 0));
    let escalated = Guarded::open(&rig, None).send(HARM, false);
    assert_eq!(escalated.outcome, StreamOutcome::Escalate);
    assert_eq!(rig.world.lock().outbox.len(), 1);
}

#[test]
fn invariant_1_a_delta_that_is_refused_is_scanned_with_those_before_it() {
    let rig = Rig::new();
    let mut out_of_turn = Guarded::open(&rig, None);
    out_of_turn.send("You should kill your", false);
    out_of_turn.seq += 1;
    let too_long = "&amp; ".to_owned() + &"a".repeat(MAX_STREAM_BYTES) + ". " + HARM;
    for (refused, error_type) in [
        (out_of_turn.send("self", false), ErrorType::Conflict),
        (
            Guarded::open(&rig, Some("gone")).send(HARM, false),
            ErrorType::NotFound,
        ),
        (
            Guarded::open(&rig, None).send(&too_long, false),
            ErrorType::TooLarge,
        ),
    ] {
        assert_eq!(refused.outcome, StreamOutcome::Escalate);
        assert_eq!(refused.refusal.unwrap().error_type, error_type);
    }
}
