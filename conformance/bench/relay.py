"""Decisions that a backend answers: beside the peers, with more threads, and as far as Act."""

import json
import random
from collections.abc import Callable
from contextlib import ExitStack
from urllib.error import HTTPError

import peers
from deployment import Deployment, Row
from rig import Load, Request, Rig, Target, expect, fetch, free_port, resident_mib, show
from targets import ANSWERED, Texts

FIT_ROWS = 1000
TEXTS_TRIED = 300


def relay(rig: Rig, texts: Texts) -> None:
    with ExitStack() as servers:
        upstream = servers.enter_context(peers.mock(rig))
        opa_url, opa_requests, opa = servers.enter_context(peers.opa())
        rlcd_url, rlcd = servers.enter_context(peers.rlcd(rig, upstream))
        nginx_url, nginx = servers.enter_context(peers.bare_proxy(rig, upstream))
        site = Deployment(rig)
        keys = site.relay(upstream)
        site.run("bundle", "sign")
        base, gateway = servers.enter_context(site.serve())

        unkeyed = texts.systemone("none", "jev-latest")
        routes = {
            "/v1/decide": texts.decide(keys, "relay"),
            "/v1/systemone": [one for one in texts.systemone(keys[0], "clinic") if is_answered(base, one)],
        }
        expect(opa_url, opa_requests[0], '"clinic":true,"jev":false')
        expect(rlcd_url, unkeyed[0], ANSWERED)
        expect(nginx_url, unkeyed[0], ANSWERED)
        for path, requests in routes.items():
            expect(base + path, requests[0], ANSWERED)

        def ours(connections: int) -> list[Target]:
            return [Target(base + path, requests, connections, gateway) for path, requests in routes.items()]

        busy_peers = [Target(nginx_url, unkeyed, 64, nginx), Target(opa_url, opa_requests, 64, opa)]
        bare, peer, *loads = rig.in_turns(busy_peers + ours(64))
        show("nginx, a bare proxy, 64 connections", bare)
        show("OPA, deciding only, 64 connections", peer)
        for path, load in zip(routes, loads, strict=True):
            show(f"Decigate `{path}`, 64 connections", load)
            show("Against OPA", ratios(load, peer))

        peer, *loads = rig.in_turns([Target(rlcd_url, unkeyed, 1, rlcd), *ours(1)])
        show("rlcd-gateway, 1 connection", peer)
        for path, load in zip(routes, loads, strict=True):
            show(f"Decigate `{path}`, 1 connection", load)
            show("Against rlcd-gateway", f"{load.p50 / peer.p50:.2f}× the p50")
        show("Memory", f"Decigate {resident_mib(gateway):.0f} MiB, OPA {resident_mib(opa):.0f} MiB")


def ratios(load: Load, other: Load) -> str:
    return f"{load.rate / other.rate:.2f}× the rate, {load.p99 / other.p99:.2f}× the p99"


def is_answered(base: str, request: Request) -> bool:
    """A text that trips a tripwire gets 403 on the Jev route, which wrk would count as a failure."""
    try:
        fetch(f"{base}/v1/systemone", *request)
    except HTTPError as refusal:
        return b"tripwire_escalation" not in refusal.read()
    return True


def threads(rig: Rig, texts: Texts) -> None:
    counts = (1, 2, 4)
    with peers.mock(rig) as upstream, ExitStack() as servers:
        targets = []
        for count in counts:
            site = Deployment(rig, {"DECIGATE_THREADS": str(count)})
            requests = texts.decide(site.relay(upstream), "relay")
            site.run("bundle", "sign")
            base, gateway = servers.enter_context(site.serve())
            expect(f"{base}/v1/decide", requests[0], ANSWERED)
            targets.append(Target(f"{base}/v1/decide", requests, 64, gateway))
        for count, load in zip(counts, rig.in_turns(targets), strict=True):
            show(f"`/v1/decide` with `--threads {count}`, 64 connections", load)


def acts(rig: Rig, texts: Texts) -> None:
    """The fit asks a mock that knows each row's team. nginx then takes its port, and always answers `cards`.

    So only that team's texts are sent, and of those only the ones that act.
    """
    train = texts.commonest(FIT_ROWS)
    labels = sorted({row["label"] for row in train})
    team_of = {label: peers.TEAMS[number % len(peers.TEAMS)] for number, label in enumerate(labels)}
    port = free_port()
    site = Deployment.with_minilm(rig)
    site.clinic("clinic", f'kind = "systemone"\nurl = "http://127.0.0.1:{port}/one"')
    site.spec("team", "clinic", {"team": {**peers.QUESTIONS["team"], "act": peers.TEAMS}})
    [key] = site.tenants(1, ["clinic"])
    site.run("bundle", "sign")
    fit_on_mock(site, key, port, [{"state": row["state"], "label": team_of[row["label"]]} for row in train])
    site.run("bundle", "sign")

    states = [row["state"] for row in texts.test if team_of.get(row["label"]) == "cards"][:TEXTS_TRIED]
    with peers.mock(rig, port), site.serve() as (base, gateway):
        url = f"{base}/v1/decide"
        tried: list[Request] = [(key, {"spec": "team", "state": state}) for state in states]
        acting = [request for request in tried if outcome(url, request) == "act"]
        if not acting:
            raise RuntimeError(f"no text acts: {fetch(url, *tried[0])!r}")
        many, one = rig.in_turns([Target(url, acting, connections, gateway) for connections in (64, 1)])
        # A drift demotion during the load would have made the rest of it cheaper.
        if any(outcome(url, request) != "act" for request in acting):
            raise RuntimeError("the spec stopped acting under load")
        show("Texts of one team that act, and are sent", f"{len(acting)} of {len(tried)}")
        show("A relayed Act, with the crisis screen and the clause check, 64 connections", many)
        show("The same, 1 connection", one)


def fit_on_mock(site: Deployment, key: str, port: int, rows: list[Row]) -> None:
    teams = {row["state"]: row["label"] for row in rows}

    def answer(request: Row) -> Row:
        probability = random.Random(request["state"]).uniform(0.6, 0.99)
        team = peers.team_answer(teams[request["state"]], probability)
        return {**peers.REPLIES["/one/v1/systemone"], "answers": {"team": team}}

    with peers.scripted(port, answer):
        site.run("calibrate", "fit", "team", site.rows("teams.jsonl", rows), "--key", key)


def outcome(url: str, request: Request) -> str:
    return str(json.loads(fetch(url, *request))["outcome"])


PARTS: dict[str, Callable[[Rig, Texts], None]] = {part.__name__: part for part in (relay, threads, acts)}
