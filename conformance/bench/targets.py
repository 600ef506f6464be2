"""The comparisons that have a target."""

import json
import statistics
import subprocess
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import peers
from deployment import BINARY, Deployment, Row
from postgres import postgres
from rig import HERE, Request, Rig, expect, fetch, show, timed

ANSWERED = '"choice":"cards"'
COMMITTED = '"status":"committed"'


@dataclass
class Texts:
    train: list[Row]
    test: list[Row]
    clinical: list[Row]

    def states(self) -> list[str]:
        return [row["state"] for row in self.test]

    def commonest(self, rows: int) -> list[Row]:
        """Training rows of the six commonest labels, for a fit that is quick and still acts."""
        labels = dict(Counter(row["label"] for row in self.train).most_common(6))
        return [row for row in self.train if row["label"] in labels][:rows]

    def decide(self, keys: Sequence[str], spec: str) -> list[Request]:
        return [(keys[n % len(keys)], {"spec": spec, "state": state}) for n, state in enumerate(self.states())]

    def systemone(self, key: str, model: str) -> list[Request]:
        return [(key, {"model": model, "state": state, "questions": peers.QUESTIONS}) for state in self.states()]


def gate(rig: Rig, texts: Texts) -> None:
    site, sets = Deployment(rig), {"short": texts.test[:1000], "clinical": texts.clinical}
    theirs = peers.presidio_milliseconds([[row["state"] for row in rows] for rows in sets.values()])

    def on_one_core(rows: Sequence[Row]) -> float:
        command = ["taskset", "-c", "0", *site.command("gate", "scan", site.rows("rows.jsonl", rows))]
        return statistics.median(timed(command, env=site.env)[0] for _ in range(rig.trials))

    for (name, rows), presidio in zip(sets.items(), theirs, strict=True):
        ours = (on_one_core(rows) - on_one_core(rows[:1])) / (len(rows) - 1) * 1000
        show(f"The whole gate, a {name} message", f"{ours:.2f} ms; Presidio {presidio:.2f} ms")


def packs(_: Rig, texts: Texts) -> None:
    lines = "\n".join(state.replace("\n", " ") for state in texts.states())
    for line in subprocess.check_output([BINARY.parent / "examples/scan_speed"], input=lines, text=True).splitlines():
        show(*line.split(": "))


def tenants(rig: Rig, texts: Texts) -> None:
    with peers.mock(rig) as upstream:
        for count, each in [(1, 10), (1000, 10)]:
            site = Deployment(rig)
            keys = site.relay(upstream, count)
            site.policies(count, each)
            seconds, _ = timed(site.command("bundle", "sign"), env=site.env)
            name = f"{count:,} tenants, {count * each + 10:,} policies"
            show(f"{name}: `bundle sign`", f"{seconds:.2f} s")
            with site.serve() as (base, _):
                for active in sorted({1, count}):
                    requests = texts.decide(keys[:active], "relay")
                    expect(f"{base}/v1/decide", requests[-1], ANSWERED)
                    show(f"{name}, traffic from {active:,}", rig.load(f"{base}/v1/decide", requests, 64))


def adapter(rig: Rig, texts: Texts) -> None:
    with peers.mock(rig) as upstream:
        site = Deployment(rig)
        site.run("backends", "adapter", "llm-labels")
        site.clinic("systemone", f'kind = "systemone"\nurl = "{upstream}/one"')
        wasm = 'kind = "wasm"\nadapter = "adapters/llm-labels.wasm"\nconfig = { server = "llama.cpp" }'
        site.clinic("wasm", f'{wasm}\nurl = "{upstream}/v1/chat/completions"')
        kinds = ["systemone", "wasm"]
        for kind in kinds:
            site.spec(kind, kind, {"team": peers.QUESTIONS["team"]})
        keys = site.tenants(1, kinds)
        site.run("bundle", "sign")
        with site.serve() as (base, _):
            for kind in kinds:
                requests = texts.decide(keys, kind)
                expect(f"{base}/v1/decide", requests[0], ANSWERED)
                show(f"One question to a `{kind}` backend", rig.load(f"{base}/v1/decide", requests, 64))


def verify(rig: Rig, texts: Texts) -> None:
    with peers.mock(rig) as upstream:
        site = Deployment(rig)
        keys = site.relay(upstream)
        site.run("bundle", "sign")
        with site.serve() as (base, _):
            requests = texts.decide(keys, "relay")
            while json.loads(fetch(f"{base}/v1/decide", *requests[0]))["audit"]["seq"] < 1_000_000:
                Rig(rig.folder, 1, 1).load(f"{base}/v1/decide", requests, 64)
    file = site.dir / "export.jsonl"
    records = json.loads(site.run("audit", "export", "--tenant", "t0", "--out", file, "--json"))["records"]
    for name, command in [
        ("`sha256sum`", ["sha256sum", str(file)]),
        ("`audit verify`", site.command("audit", "verify", file)),
    ]:
        seconds, memory = statistics.median_low(timed(command, env=site.env) for _ in range(rig.trials))
        show(f"{name}, {records:,} records, {file.stat().st_size >> 20} MiB", f"{seconds:.2f} s, {memory:.0f} MiB")


def stores(rig: Rig, texts: Texts) -> None:
    shim = rig.folder / "faults.so"
    subprocess.check_call(["cc", "-shared", "-fPIC", "-O2", "-o", shim, *(HERE / "../faults").glob("*.c"), "-ldl"])
    with peers.mock(rig) as upstream:
        site = Deployment(rig)
        requests = texts.decide(site.relay(upstream), "relay")
        site.run("bundle", "sign")
        with site.serve({"LD_PRELOAD": str(shim), "FAULT_SYNC_MICROS": "2000"}) as (base, _):
            for connections in (64, 1):
                show(
                    f"2 ms added to each sync, {connections} connections",
                    rig.load(f"{base}/v1/decide", requests, connections),
                )
        with postgres() as url:
            site = Deployment(rig, {"DECIGATE_AUDIT_URL": url})
            requests = texts.decide(site.relay(upstream), "relay")
            site.run("bundle", "sign")
            with site.serve() as (first, _):
                expect(f"{first}/v1/decide", requests[0], ANSWERED)
                show("Postgres, one gateway", rig.load(f"{first}/v1/decide", requests, 64))
                with site.serve() as (second, _):
                    both = [f"{first}/v1/decide", f"{second}/v1/decide"]
                    show("Postgres, two gateways", rig.load(both, requests, 64))


PARTS: dict[str, Callable[[Rig, Texts], None]] = {
    part.__name__: part for part in (gate, packs, tenants, adapter, verify, stores)
}
