"""Every other interface, at a usual size and at ten times that."""

import itertools
import json
from collections.abc import Callable
from functools import partial

import interfaces
import peers
from deployment import Deployment
from rig import Rig, fetch, show
from targets import COMMITTED, Texts


def authoring(rig: Rig, texts: Texts) -> None:
    for share in (10, 1):
        site = Deployment(rig)
        train, test = texts.train[: len(texts.train) // share], texts.test[: len(texts.test) // share]
        labels = site.classifier("intent", "minilm", train)
        site.time(f"`calibrate fit`, {len(train):,} rows", "calibrate", "fit", "intent", labels)
        known = {row["label"] for row in train}
        rows = site.rows("test.jsonl", [row for row in test if row["label"] in known])
        site.time(f"`eval`, {len(test):,} rows", "eval", "intent", rows)
    site.time("`bundle sign`, with that calibration", "bundle", "sign")
    site.time("`decide`", "decide", "intent", texts.states()[0])

    site = Deployment(rig)
    spec = {"id": "long", "long_documents": True, "questions": {"team": peers.QUESTIONS["team"]}}
    (site.dir / "bundle/specs/long.json").write_text(json.dumps(spec))
    key = site.tenants(1)[0]
    site.run("bundle", "sign")
    with site.serve() as (base, _):
        for words in (500, 5000):
            state = " ".join(itertools.islice(itertools.cycle(" ".join(texts.states()).split()), words))
            show(
                f"A document of {words:,} words",
                rig.milliseconds(partial(fetch, f"{base}/v1/decide", key, {"spec": "long", "state": state}), COMMITTED),
            )


def surfaces(rig: Rig, texts: Texts) -> None:
    with peers.mock(rig) as upstream:
        site = Deployment(rig)
        key = site.relay(upstream)[0]
        site.run("bundle", "sign")
        with site.serve() as (base, _):
            one = {"spec": "relay", "state": texts.states()[0]}
            show(
                "`/v1/decide`, a new connection",
                rig.milliseconds(partial(fetch, f"{base}/v1/decide", key, one), COMMITTED),
            )
            show(
                "The same as server-sent events",
                rig.milliseconds(partial(fetch, f"{base}/v1/decide", key, one, "text/event-stream"), COMMITTED),
            )
            with interfaces.mcp(site, key) as tool:
                show("The same over MCP's stdio", rig.milliseconds(partial(tool, "decide_batch", one), COMMITTED))
            for size in (25, 250):
                batch = {"spec": "relay", "states": texts.states()[:size]}
                show(
                    f"A batch of {size}",
                    rig.milliseconds(partial(fetch, f"{base}/v1/decide/batch", key, batch), COMMITTED),
                )
            for records in rig.sizes(20_000):
                while json.loads(fetch(f"{base}/v1/decide/batch", key, batch))["results"][-1]["audit"]["seq"] < records:
                    pass
                for path in ("/v1/audit", "/v1/audit?subject=nobody", "/console/api/overview", "/console/api/matrix"):
                    show(f"`GET {path}`, {records:,} records", rig.milliseconds(partial(fetch, base + path, key)))
                for command in (
                    "audit export --tenant t0 --out",
                    "audit export --tenant t0 --format csv --out",
                    "audit report --html",
                ):
                    site.time(f"`{command}`, {records:,} records", *command.split(), site.dir / "out")
                site.time(f"`policy replay`, {records:,} records", "policy", "replay")


PARTS: dict[str, Callable[[Rig, Texts], None]] = {part.__name__: part for part in (authoring, surfaces)}
