"""Scans, and encoded texts, from one sentence to ten times a usual message."""

from functools import partial

import interfaces
import peers
from deployment import Deployment
from prose import CRISIS, ENCODINGS, ESCALATED, REVIEWED, harmless, paragraph
from rig import Rig, expect, fetch, show
from targets import ANSWERED, COMMITTED, Texts

SHORT_WORDS = 15
USUAL_WORDS = 150


def scans(rig: Rig, texts: Texts) -> None:
    with peers.mock(rig) as upstream:
        site = Deployment.with_minilm(rig)
        [key] = site.relay(upstream)
        site.run("bundle", "sign")
        with (
            site.serve() as (base, _),
            interfaces.mcp(site, key) as tool,
            interfaces.python_client(base, key) as client,
        ):

            def python(text: str) -> str:
                return repr(client.scan(text))

            sizes = sorted({SHORT_WORDS, *rig.sizes(USUAL_WORDS)})
            sentences = harmless(base, key, "relay", texts.states(), max(sizes))
            for words in sizes:
                text = paragraph(iter(sentences), words)
                for name, encode in ENCODINGS.items():
                    # The control: the text is decoded, and read to its end.
                    expect(f"{base}/v1/scan", (key, {"state": encode(f"{text} {CRISIS}")}), ESCALATED)
                    scan = partial(fetch, f"{base}/v1/scan", key, {"state": encode(text)})
                    show(f"`/v1/scan`, {words:,} words, {name}", rig.milliseconds(scan, REVIEWED, COMMITTED))
                    decide = partial(fetch, f"{base}/v1/decide", key, {"spec": "relay", "state": encode(text)})
                    show(f"A relayed decision, {words:,} words, {name}", rig.milliseconds(decide, ANSWERED, COMMITTED))
                time = rig.milliseconds(partial(python, text), "Review(", "receipt=Receipt(")
                show(f"The Python client's `scan`, {words:,} words", time)
                time = rig.milliseconds(partial(tool, "tripwire_scan", {"text": text}), COMMITTED)
                show(f"MCP's `tripwire_scan`, {words:,} words", time)


PARTS = {"scans": scans}
