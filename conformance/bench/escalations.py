"""Listing and answering escalations, as the queue grows."""

import json
from collections.abc import Iterator
from functools import partial

import interfaces
import peers
from deployment import Deployment
from prose import CRISIS
from rig import Rig, fetch, show
from targets import Texts

USUAL_OPEN = 100


def escalate(base: str, key: str, count: int) -> list[str]:
    """Raises that many, and gives their ids."""
    ids: list[str] = []
    while len(ids) < count:
        batch = {"spec": "relay", "states": [CRISIS] * min(250, count - len(ids))}
        for result in json.loads(fetch(f"{base}/v1/decide/batch", key, batch))["results"]:
            if result["outcome"] != "escalate":
                raise RuntimeError(f"a crisis got {result}")
            ids.append(result["audit"]["id"])
    return ids


def escalations(rig: Rig, _: Texts) -> None:
    with peers.mock(rig) as upstream:
        for size in rig.sizes(USUAL_OPEN):
            site = Deployment(rig)
            [host] = site.relay(upstream)
            reviewer = site.run("caller", "add", "t0", "nurse", "--role", "reviewer").strip()
            site.run("bundle", "sign")
            with site.serve() as (base, _server):
                # Each repeat answers another one, and so does the command.
                ids = escalate(base, host, max(size, rig.repeats() + 1))
                time_queue(rig, site, base, reviewer, ids)


def time_queue(rig: Rig, site: Deployment, base: str, key: str, ids: list[str]) -> None:
    def answer(step: str, body: object, turns: Iterator[str]) -> bytes:
        return fetch(f"{base}/v1/escalations/{next(turns)}/{step}", key, body)

    size, oldest, newest = f"{len(ids):,} open", ids[0], ids[-1]
    listed = '"category":"suicide"'
    listing = partial(fetch, f"{base}/v1/escalations?status=open", key)
    show(f"`GET /v1/escalations`, {size}", rig.milliseconds(listing, listed))
    with interfaces.python_client(base, key) as client:
        show(
            f"The same through the Python client, {size}",
            rig.milliseconds(lambda: repr(client.escalations()), "suicide"),
        )
    show(f"One by its id, {size}", rig.milliseconds(partial(fetch, f"{base}/v1/escalations/{oldest}", key), oldest))
    acknowledge = partial(answer, "acknowledge", {}, iter(ids))
    show(f"Acknowledging one, {size}", rig.milliseconds(acknowledge, '"status":"acknowledged"'))
    resolve = partial(answer, "resolve", {"disposition": "contacted"}, iter(ids))
    show(f"Resolving one, {size}", rig.milliseconds(resolve, '"status":"resolved"'))

    site.time(f"`escalations list`, {size}", "escalations", "list", "--json", expected=[listed])
    for step, flags in [("acknowledge", []), ("resolve", ["--disposition", "contacted"])]:
        command = ["escalations", step, newest, *flags, "--json"]
        site.time(f"`escalations {step}`, {size}", *command, expected=[f'"status":"{step}d"'])


PARTS = {"escalations": escalations}
