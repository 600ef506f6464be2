"""The labelling page on a growing file, and a fit that writes its report as a page."""

import json
import re
import statistics
import subprocess
import time
from collections.abc import Sequence

from deployment import Deployment, Row
from rig import Rig, fetch, peak_resident_mib, require, running, show
from targets import Texts

USUAL_MESSAGES = 1000
USUAL_FIT_ROWS = 100
CARDS = 60


def labelling(rig: Rig, texts: Texts) -> None:
    site = Deployment.with_minilm(rig)
    for size in rig.sizes(USUAL_MESSAGES):
        rows = texts.train[:size]
        site.classifier("intent", "minilm", texts.train)
        time_page(site, rows)
    for size in (USUAL_FIT_ROWS, 10 * USUAL_FIT_ROWS):
        rows = texts.commonest(size)
        page = site.dir / f"report-{size}.html"
        labels = site.classifier("few", "minilm", rows)
        site.time(f"`calibrate fit --html`, {len(rows):,} rows", "calibrate", "fit", "few", labels, "--html", page)
        require(page.read_text(), "<svg")


def time_page(site: Deployment, rows: Sequence[Row]) -> None:
    """Labels each card as soon as it is dealt, which is faster than a person would."""
    file = site.rows(f"messages-{len(rows)}.jsonl", [{"state": row["state"]} for row in rows])
    started = time.perf_counter()
    with running(site.command("label", "intent", file), env=site.env, stdout=subprocess.PIPE) as process:
        base, token = link(process)

        def call(step: str, **fields: object) -> Row:
            return dict(json.loads(fetch(f"{base}/api/{step}", token, {"labeller": "bench", **fields})))

        card = call("next")["row"]
        first = time.perf_counter() - started
        if card["kind"] == "urgent":
            card = call("postpone")["row"]
        times: list[float] = []
        while card and len(times) < CARDS:
            labelled = card["key"]
            started = time.perf_counter()
            card = call("label", row=labelled, labels={"intent": rows[card["line"] - 1]["label"]})["row"]
            times.append((time.perf_counter() - started) * 1000)
            if card and card["key"] == labelled:
                raise RuntimeError("a labelled card was dealt again")
        size = f"{len(rows):,} messages"
        show(
            f"`label`, from its start to the first card, {size}", f"{first:.2f} s, {peak_resident_mib(process):.0f} MiB"
        )
        show(f"The next card, {size}", f"p50 {statistics.median(times):.1f} ms, at worst {max(times):.1f} ms")


def link(process: subprocess.Popen[bytes]) -> tuple[str, str]:
    """The page's address, and its token."""
    for line in process.stdout or ():
        if found := re.search(r"(http://127\.0\.0\.1:\d+)\S*[#=]([\w-]+)", line.decode()):
            return found[1], found[2]
    raise RuntimeError("`label` printed no link")


PARTS = {"labelling": labelling}
