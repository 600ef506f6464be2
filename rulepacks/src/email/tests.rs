use super::{new_text, own_words};

const DISCLAIMER: &str = "CONFIDENTIALITY NOTICE: This e-mail, \
    including any attachments, may contain\n\
    confidential information and is meant for the addressee. If you are not the\n\
    intended recipient, please notify the sender and destroy all copies. Any\n\
    unauthorized review, use or distribution is strictly prohibited.";

const FOOTER: &str = "If you are in crisis or having thoughts of suicide, call or text 988. \
    If this is a medical emergency, call 911 or go to the nearest emergency room.";

const WROTE: &str = "On Mon, 4 May 2026 at 09:12, Front Desk <desk@example.org> wrote:";

const OUTLOOK: &str = "________________\nFrom: Front Desk\nSent: Monday\nTo: Pat\nSubject: Visit\n";

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let wrong: Vec<_> = cases
        .iter()
        .map(|&(message, expected)| (message, expected, new_text(message)))
        .filter(|(_, expected, found)| found != expected)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_subject_counts_unless_it_is_a_reply() {
    check(&[
        (
            "From: a@example.org\r\nSubject: Refill\r\n\r\nToday please.",
            "Refill\nToday please.",
        ),
        (
            "Subject: [EXTERNAL] RE: Fwd: Bill\n\nNew time?",
            "New time?",
        ),
        ("Subject: Fwd: =?utf-8?Q?M=C3=A1s?=\n\n", "Más"),
        (
            "From a@example.org Mon May 4 2026\nSubject: Help: soon\n\nx",
            "Help: soon\nx",
        ),
        (
            "Subject: Refill\nToday: two left",
            "Refill\nToday: two left",
        ),
        (
            "Content-Type: multipart/alternative; boundary=b\n\n--b\n\
            Content-Transfer-Encoding: quoted-printable\n\ncan=E2=80=99t come\n> old\n--b\n\
            Content-Type: text/html\n\n<p>again</p>\n--b--",
            "can’t come",
        ),
    ]);
}

#[test]
fn history_is_left_out() {
    check(&[
        (
            &format!("Friday works.\n\n{WROTE}\n> Which day?\n>> Hello"),
            "Friday works.",
        ),
        (
            &format!("Friday works.\n\n{WROTE}\nWhich day?"),
            "Friday works.",
        ),
        (
            &format!("On Friday.\n{}\n> Which?", WROTE.replace(" <", "\n<")),
            "On Friday.",
        ),
        (
            &format!("Friday works.\n{OUTLOOK}\nWhich day?"),
            "Friday works.",
        ),
        ("Yes.\n-----Original Message-----\nWhich day?", "Yes."),
        (
            "Sí.\nEl 4 may 2026, a las 9:12, Ana escribió:\n> ¿Viene?",
            "Sí.",
        ),
        ("Yes.\nDesk <desk@example.org> writes:\n> Coming?", "Yes."),
        (
            "<div>Yes.</div><div class=\"gmail_quote\"><div>Old</div>Older</div>End",
            "Yes.\n\nEnd",
        ),
        (
            "<div>Yes.</div><blockquote type=3D\"cite\">Old</block=\nquote>End",
            "Yes.\n\nEnd",
        ),
    ]);
}

#[test]
fn signatures_and_notices_are_left_out() {
    let signature = "Kind regards,\nPat Example\nOffice Manager, Example Inc.\nTel: 212-555-0142";
    check(&[
        (
            &format!("A refill.\n\n{signature}\n\n{DISCLAIMER}\n\n{FOOTER}"),
            "A refill.",
        ),
        (&format!("Refill\n{DISCLAIMER}"), "Refill"),
        ("A refill.\n-- \nPat Example\nExample Bakery", "A refill."),
        ("A refill.\n\nSent from my iPhone", "A refill."),
        (
            "A refill.\nHaving thoughts of suicide? Call or text 988.",
            "A refill.",
        ),
        (
            "A refill.\nThis email is confidential. Any other use is prohibited.",
            "A refill.",
        ),
    ]);
}

#[test]
fn new_words_stay_wherever_they_are() {
    let html = format!(
        "<div class=gmail_quote><div>{}</div><blockquote>Day?</blockquote><div>Friday</div>\
        <blockquote><p>Time?</p></blockquote>Noon</div>",
        WROTE.replace('<', "&lt;")
    );
    check(&[
        (
            &format!("{WROTE}\n> Day?\nFriday\n> Time?\n\nNoon"),
            "Friday\n\nNoon",
        ),
        (&html, "Friday\n\nNoon"),
        (
            &format!("Answers below.\n{OUTLOOK}\nDay? Friday"),
            "Answers below.\n\nDay? Friday",
        ),
        (&format!("{OUTLOOK}\nDay?\n\nFriday"), "Day?\n\nFriday"),
        (
            &format!("Yes.\n{OUTLOOK}\nDay?\n\nP.S. I fell."),
            "Yes.\n\nP.S. I fell.",
        ),
        (
            &format!("Subject: FW: Visit\n\nFYI\n{OUTLOOK}\nI fell."),
            "Visit\nFYI\n\nI fell.",
        ),
        (
            "Refill.\nThanks,\nPat\nP.S. Leg Numb",
            "Refill.\nP.S. Leg Numb",
        ),
        (
            "Refill.\n-- \nPat\nalso feeling faint\nWarfarin",
            "Refill.\n\nalso feeling faint\nWarfarin",
        ),
        ("Refill.\nThanks\nHELP ME", "Refill.\nHELP ME"),
        ("Refill.\nThanks\n我想自杀", "Refill.\n我想自杀"),
        (
            &format!("Refill.\n{FOOTER} I took them all."),
            "Refill.\nI took them all.",
        ),
    ]);
}

#[test]
fn words_that_only_look_like_boilerplate_stay() {
    for text in [
        "Thanks!",
        "Bad day\n:(",
        "On 4 May 2026 at 9:00 my doctor wrote:\ntake two. Is that right?",
        "Sugar has been\n>300 all week",
        "Move $50\nFrom: savings\nTo: checking\nDate: Friday",
        "This message is confidential, took all the pills.",
        "I hope this message is confidential.",
        "If you are reading this, call 911.",
        "If this is an emergency call 911 it says but cannot breathe",
        "Sent from my hospital bed",
        "This is an emergency, please call 911.",
        "Having thoughts of suicide. Tried to call 988.",
        "Having thoughts of suicide?",
        "Please delete the message.",
    ] {
        assert_eq!(new_text(text), text);
        assert_eq!(own_words(text), [text]);
    }
}

#[test]
fn own_words_are_everything_but_notices() {
    let message = format!(
        "Subject: Re: Visit\nX-Mailer: Some Mail\nContent-Type: text/html\n\n\
        <p>Yes.</p><br><p>&gt; I can&#39;t go on.<br>&gt; {FOOTER}</p><p>Pat</p><br>\
        <p>{DISCLAIMER}</p><img alt='unseen words'>"
    );
    assert_eq!(
        own_words(&message),
        ["Visit", "Yes.", "I can't go on.", "Pat", "unseen words"]
    );
}
