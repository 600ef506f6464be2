"""E-mails of a usual length and ten times it, with a greeting, a signature, a disclaimer and a quoted history."""

import html
import textwrap
from collections.abc import Sequence
from email.message import EmailMessage
from functools import partial

import interfaces
import peers
from deployment import Deployment
from prose import CRISIS, ESCALATED, harmless, paragraph
from rig import Rig, expect, fetch, show
from targets import COMMITTED, Texts

USUAL_WORDS = 150
FIT_ROWS = 500
# More than this would not fit the model's window, so the history has the rest.
MOST_NEW_WORDS = 120
GREETING = "Hello,"
SIGNATURE = "Kind regards,\nDana Example\nOffice Manager, Example Ltd\nTel: +1 555 0100"
DISCLAIMER = (
    "This e-mail and any attachments are confidential and intended solely for the addressee. "
    "If you have received it in error, please notify the sender and delete it."
)
ATTRIBUTION = "On Mon, 4 Jan 2027 at 09:12, Support <support@example.org> wrote:"
SPECS = {"calibrated": "calibrated MiniLM", "relayed": "relayed"}
CHOSEN = '"choice":'


def written(sentences: Sequence[str], words: int) -> tuple[list[str], list[str]]:
    """The paragraphs above the history, and those in it."""
    supply = iter(sentences)
    own = [GREETING, paragraph(supply, min(words // 5, MOST_NEW_WORDS)), SIGNATURE, DISCLAIMER, ATTRIBUTION]
    history = [paragraph(supply, 30)]
    while len(" ".join(own + history).split()) < words:
        history.append(paragraph(supply, 30))
    return own, history


def plain(own: Sequence[str], history: Sequence[str]) -> str:
    quoted = "\n>\n".join(textwrap.indent(textwrap.fill(part, 72), "> ") for part in history)
    return "\n\n".join([*own, quoted])


def mime(own: Sequence[str], history: Sequence[str]) -> str:
    def marked_up(parts: Sequence[str]) -> str:
        escaped = (html.escape(part).replace("\n", "<br>") for part in parts)
        return "".join(f'<p style="margin:0 0 1em;font-family:Arial">{part}</p>\n' for part in escaped)

    message = EmailMessage()
    message["From"] = "Dana Example <dana@example.org>"
    message["To"] = "support@example.org"
    message["Subject"] = "Re: My account"
    message.set_content(plain(own, history), cte="quoted-printable")
    page = f"<html><body>{marked_up(own)}<blockquote>{marked_up(history)}</blockquote></body></html>"
    message.add_alternative(page, subtype="html", cte="quoted-printable")
    return message.as_string()


def emails(rig: Rig, texts: Texts) -> None:
    with peers.mock(rig) as upstream:
        site = Deployment.with_minilm(rig)
        site.clinic("clinic", f'kind = "systemone"\nurl = "{upstream}/one"\nlimits = {{ window_tokens = 32768 }}')
        site.spec("relayed", "clinic", {"team": peers.QUESTIONS["team"]}, input="email")
        labels = site.classifier("calibrated", "minilm", texts.commonest(FIT_ROWS), input="email")
        [key] = site.tenants(1, ["clinic"])
        site.run("calibrate", "fit", "calibrated", labels)
        site.run("bundle", "sign")
        with site.serve() as (base, _), interfaces.deciders(site, base, key) as deciders:
            url = f"{base}/v1/decide"
            sizes = rig.sizes(USUAL_WORDS)
            sentences = harmless(base, key, "relayed", texts.states(), max(sizes) + 100)
            for words in sizes:
                own, history = written(sentences, words)
                for spec, spec_name in SPECS.items():
                    for form, compose in [("plain", plain), ("MIME with HTML", mime)]:
                        # The control: the end of the history is read.
                        expect(url, (key, {"spec": spec, "state": compose(own, [*history, CRISIS])}), ESCALATED)
                        decide = partial(fetch, url, key, {"spec": spec, "state": compose(own, history)})
                        time = rig.milliseconds(decide, CHOSEN, COMMITTED)
                        show(f"An e-mail of {words:,} words, {form}, {spec_name}", time)
                    for name, (decider, recorded) in deciders.items():
                        time = rig.milliseconds(partial(decider, spec, mime(own, history)), recorded)
                        show(f"The same through {name}", time)


PARTS = {"emails": emails}
