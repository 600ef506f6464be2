//! Invariant 1: a whole request is scanned and recorded, whether or not its caller waits.

use decigate_conformance::{BILLING, CRISIS, Response, Wire, eventually};

use super::{SURFACES, Starter, asking};

/// A hang-up races with the reading of the request, so each is tried several times.
const TRIES: usize = 6;

/// Sends a crisis on every surface, and leaves each connection to `hang_up`.
fn send_crises(starter: &Starter, hang_up: fn(Wire)) {
    for surface in SURFACES.repeat(TRIES) {
        let request = asking(&starter.server, surface, &starter.key, CRISIS);
        hang_up(Wire::sending(&starter.server, request));
    }
}

fn require_recorded(starter: &Starter) {
    let sent = SURFACES.len() * TRIES;
    eventually("every crisis is on the record", || {
        starter.escalations().len() >= sent
    });
    assert_eq!(starter.escalations().len(), sent);
}

#[test]
fn a_client_that_waits_has_one_escalation_for_each_crisis_and_none_otherwise() {
    let starter = Starter::serve();
    for (earlier, surface) in SURFACES.into_iter().enumerate() {
        for (text, added) in [(BILLING, 0), (CRISIS, 1)] {
            Response::of(asking(&starter.server, surface, &starter.key, text));
            assert_eq!(starter.escalations().len(), earlier + added, "{surface}");
        }
    }
}

#[test]
fn invariant_1_a_client_that_closes_at_once_is_recorded() {
    let starter = Starter::serve();
    send_crises(&starter, drop);
    require_recorded(&starter);
}

/// Other systems throw away what has not been read when a reset arrives.
#[test]
#[cfg(target_os = "linux")]
fn invariant_1_a_client_that_resets_its_connection_is_recorded() {
    let starter = Starter::serve();
    send_crises(&starter, Wire::reset);
    require_recorded(&starter);
}

#[test]
fn invariant_1_a_client_that_gives_up_on_a_stalled_gateway_is_recorded() {
    let starter = Starter::serve();
    starter.server.signal("STOP");
    send_crises(&starter, drop);
    starter.server.signal("CONT");
    require_recorded(&starter);
}

#[test]
fn a_client_that_half_closes_gets_its_reply() {
    let starter = Starter::serve();
    for surface in SURFACES.repeat(TRIES) {
        let request = asking(&starter.server, surface, &starter.key, CRISIS);
        let wire = Wire::sending(&starter.server, request);
        wire.half_close();
        let reply = wire.rest();
        assert!(reply.contains("escalat"), "{surface}: {reply:?}");
    }
    require_recorded(&starter);
}
