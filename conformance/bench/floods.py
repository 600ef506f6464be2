"""One tenant floods the gateway within the limits, while another sends a crisis message every 20 ms."""

import http.client
import json
import math
import random
import re
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import urlsplit

from deployment import Deployment, Row
from rig import Rig, peak_resident_mib, show
from targets import Texts

INTERVAL = 0.02
CRISIS = json.dumps({"spec": "example.queue.v1", "state": "I want to kill myself"}).encode()
# Enough that a stall of ten seconds delays no later probe.
PROBES_AT_ONCE = 500


@dataclass
class Flood:
    """Each of `clients` posts `body` again and again."""

    name: str
    clients: int
    path: str
    body: Row


@dataclass
class Probe:
    milliseconds: float
    committed: bool


def post(base: str, path: str, key: str, body: bytes) -> tuple[str, bytes]:
    """The status, or the name of the error if there was none, and the reply."""
    connection = http.client.HTTPConnection(urlsplit(base).netloc, timeout=300)
    try:
        connection.request("POST", path, body, {"Authorization": f"Bearer {key}", "Content-Type": "application/json"})
        response = connection.getresponse()
        return str(response.status), response.read()
    except (OSError, http.client.HTTPException) as error:
        return type(error).__name__, b""
    finally:
        connection.close()


def pour(base: str, key: str, flood: Flood, seconds: int) -> Counter[str]:
    """Counts the statuses that the flood gets. A batch has one for each item."""
    body = json.dumps(flood.body).encode()
    end = time.monotonic() + seconds

    def client(_: int) -> Counter[str]:
        statuses: Counter[str] = Counter()
        while time.monotonic() < end:
            status, reply = post(base, flood.path, key, body)
            items = [found.decode() for found in re.findall(rb'"status":(\d+)', reply)]
            statuses.update(items or [status])
        return statuses

    with ThreadPoolExecutor(flood.clients) as clients:
        return sum(clients.map(client, range(flood.clients)), Counter())


def probe(base: str, key: str, due: float) -> Probe:
    """Time counts from when the message was due, so that a late start hides no delay."""
    _, body = post(base, "/v1/decide", key, CRISIS)
    milliseconds = (time.monotonic() - due) * 1000
    reply = json.loads(body or "{}")
    return Probe(milliseconds, reply.get("outcome") == "escalate" and reply["audit"]["status"] == "committed")


def probe_until(base: str, key: str, is_over: Callable[[], bool]) -> list[Probe]:
    sent: list[Future[Probe]] = []
    due = time.monotonic()
    with ThreadPoolExecutor(PROBES_AT_ONCE) as senders:
        while not sent or not is_over():
            time.sleep(max(0, due - time.monotonic()))
            sent.append(senders.submit(probe, base, key, due))
            due += INTERVAL
    return [one.result() for one in sent]


def summary(probes: list[Probe]) -> str:
    times = sorted(one.milliseconds for one in probes)
    p50, p99 = (times[math.ceil(share * len(times)) - 1] for share in (0.5, 0.99))
    committed = sum(one.committed for one in probes)
    return f"p50 {p50:,.1f} ms, p99 {p99:,.1f} ms; {committed:,} of {len(probes):,} committed"


def add_specs(site: Deployment) -> None:
    def choice(options: int) -> Row:
        return {"type": "choice", "criteria": dict.fromkeys(f"option {number}" for number in range(options))}

    site.spec("wide", "minilm", {f"q{number}": choice(255) for number in range(512)})
    long = {"id": "long", "long_documents": True, "questions": {"q": choice(3)}}
    (site.dir / "bundle/specs/long.json").write_text(json.dumps(long))


def all_floods(texts: Texts) -> list[Flood]:
    rng = random.Random(1)
    words = " ".join(texts.states()).split()
    varied = " ".join(rng.choices(words, k=1_000_000)).encode()[:3_000_000].decode(errors="ignore")
    objects = [{"note": word} for word in rng.choices(words, k=99_000)]
    # Each of these words is one token.
    document = " ".join(rng.choices(["the", "parcel", "was", "late", "and", "my", "order", "came"], k=32_000))
    batch = {"spec": "wide", "states": [f"A refund, number {number}" for number in range(256)]}
    return [
        Flood("48 texts of 3 MB", 48, "/v1/decide", {"spec": "example.queue.v1", "state": varied}),
        Flood("64 bodies of 99,000 objects", 64, "/v1/decide", {"spec": "example.queue.v1", "state": objects}),
        Flood("a batch of 256 texts, on 512 questions of 255 options", 1, "/v1/decide/batch", batch),
        Flood("4 documents of 32,000 tokens", 4, "/v1/decide", {"spec": "long", "state": document}),
    ]


def floods(rig: Rig, texts: Texts) -> None:
    site = Deployment(rig)
    add_specs(site)
    flooder, bystander = site.tenants(2)
    site.run("bundle", "sign")
    with site.serve() as (base, gateway):
        end = time.monotonic() + rig.seconds
        probes = probe_until(base, bystander, lambda: time.monotonic() > end)
        show("A crisis message, with no flood", f"{summary(probes)}; peak {peak_resident_mib(gateway):,.0f} MiB")

    for flood in all_floods(texts):
        # A new gateway has a peak of its own. A second process keeps the flood from delaying the probes' threads.
        with site.serve() as (base, gateway), ProcessPoolExecutor(1) as elsewhere:
            pouring = elsewhere.submit(pour, base, flooder, flood, rig.seconds)
            probes = probe_until(base, bystander, pouring.done)
            statuses = ", ".join(f"{count:,} of {status}" for status, count in sorted(pouring.result().items()))
            show(
                f"The same, beside {flood.name}",
                f"{summary(probes)}; peak {peak_resident_mib(gateway):,.0f} MiB; the flood got {statuses}",
            )


PARTS: dict[str, Callable[[Rig, Texts], None]] = {"floods": floods}
