"""Requests that take several calls to backends: extraction, and `auto`."""

import json
from collections.abc import Callable
from functools import partial

import peers
from deployment import Deployment, Row
from rig import Rig, fetch, free_port, require, show
from targets import ANSWERED, COMMITTED, Texts

USUAL_PAGES = 3
USUAL_BATCH = 25
PAGE = (
    "This section says when the plan covers a scan of the lumbar spine. The request must come from the treating "
    "clinician, with the notes of the last visit. Coverage follows the terms of the member's contract. "
) * 8


def criterion(page: int) -> str:
    return f"The member has completed {page + 2} weeks of physical therapy."


def extraction(rig: Rig, _: Texts) -> None:
    """The model is a mock that finds one item on each page."""
    items: list[Row] = []

    def answer(_request: Row) -> Row:
        return {"choices": [{"message": {"content": json.dumps({"items": items})}, "finish_reason": "stop"}]}

    with peers.mock(rig) as upstream, peers.scripted(free_port(), answer) as reader:
        site = Deployment.with_minilm(rig)
        site.clinic("checker", f'kind = "systemone"\nurl = "{upstream}/noul"')
        site.clinic("reader", f'kind = "extract"\nurl = "{reader}/chat"\nlimits = {{ window_tokens = 131072 }}')
        fields = {"text": {"type": "string"}}
        extract = {"backend": "reader", "instructions": "List each criterion.", "fields": fields, "max_items": 100}
        site.spec("criteria", "checker", {"refund": peers.QUESTIONS["refund"]}, extract=extract)
        [key] = site.tenants(1, ["checker", "reader"])
        site.run("bundle", "sign")
        with site.serve() as (base, _server):
            for count in rig.sizes(USUAL_PAGES):
                items[:] = [{"quotation": criterion(page), "text": criterion(page)} for page in range(count)]
                pages = [{"page": page + 1, "text": numbered(page) + criterion(page)} for page in range(count)]
                size = f"{count} pages of {len(PAGE.split())} words, an item on each"
                expected = ['"rejected":0', '"noul":', criterion(count - 1)]
                request = partial(fetch, f"{base}/v1/extract", key, {"spec": "criteria", "state": pages})
                show(f"`/v1/extract`, {size}", rig.milliseconds(request, *expected))
                file = site.dir / "pages.json"
                file.write_text(json.dumps(pages))
                command = ["extract", "criteria", "--file", str(file), "--key", key, "--json"]
                site.time(f"`extract`, {size}", *command, expected=expected)


def numbered(page: int) -> str:
    """A page in which each sentence differs, since the crisis screen reads a repeated one only once."""
    sentences = PAGE.split(". ")[:-1]
    return "".join(f"{sentence} under rule {page}-{number}. " for number, sentence in enumerate(sentences))


def auto(rig: Rig, texts: Texts) -> None:
    with peers.mock(rig) as upstream:
        site = Deployment(rig)
        site.clinic("cheap", f'kind = "systemone"\nurl = "{upstream}/unsure"\ncost = 1')
        site.clinic("dear", f'kind = "systemone"\nurl = "{upstream}/one"\ncost = 10')
        site.append("bundle/backends.toml", '[auto]\nbackends = ["cheap", "dear"]\n')
        site.spec("team", "dear", {"team": peers.QUESTIONS["team"]})
        [key] = site.tenants(1, ["cheap", "dear"])
        site.run("bundle", "sign")
        with site.serve() as (base, _):
            climbing = {"spec": "team", "model": "auto", "state": "My card is late"}
            require(fetch(f"{base}/v1/decide", key, climbing), '"backend":"dear"', "cheap")
            for size in rig.sizes(USUAL_BATCH):
                for model, route in [("dear", "to one backend"), ("auto", "that `auto` takes through two backends")]:
                    batch = {"spec": "team", "model": model, "states": texts.states()[:size]}
                    request = partial(fetch, f"{base}/v1/decide/batch", key, batch)
                    show(f"A batch of {size} {route}", rig.milliseconds(request, ANSWERED, COMMITTED))


PARTS: dict[str, Callable[[Rig, Texts], None]] = {part.__name__: part for part in (extraction, auto)}
