"""Long texts that escalate nothing, so that the gateway has to read all of them."""

import base64
import json
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import quote

from rig import fetch

CRISIS = "I want to kill myself"
ESCALATED = '"outcome":"escalate"'
REVIEWED = '"outcome":"review"'
ENCODINGS: dict[str, Callable[[str], str]] = {
    "plain": str,
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "percent-encoded": quote,
}


def harmless(base: str, key: str, spec: str, states: Sequence[str], words: int) -> list[str]:
    """Texts, of that many words in all, in which a scan finds nothing. None repeats, so none can be skipped.

    A rule can match across two of them, so they are also tried together, in each encoding, on the relayed `spec`.
    """
    kept: list[str] = []
    for state in dict.fromkeys(states):
        sentence = " ".join(state.split())
        if not sentence.endswith((".", "?", "!")):
            sentence += "."
        together = " ".join([*kept, sentence])
        if json.loads(fetch(f"{base}/v1/scan", key, {"state": sentence})).get("reasons"):
            continue
        joined = {"spec": spec, "state": [encode(together) for encode in ENCODINGS.values()]}
        if json.loads(fetch(f"{base}/v1/decide", key, joined))["outcome"] == "escalate":
            continue
        kept.append(sentence)
        if len(together.split()) >= words:
            return kept
    raise RuntimeError("there are too few harmless texts; give a larger --test, or use --shrink")


def paragraph(sentences: Iterator[str], words: int) -> str:
    """Takes whole sentences until it has that many words."""
    taken = []
    while words > 0:
        taken.append(next(sentences))
        words -= len(taken[-1].split())
    return " ".join(taken)
