"""Searches and the overview as a store grows. BENCH_RECORDS lists the sizes, with commas between."""

import json
import os
import resource
import statistics
import subprocess
import time

import peers
from deployment import BINARY, Deployment
from rig import Rig, cpu_seconds, fetch, show
from targets import Texts

SIZES = [int(size) for size in os.environ.get("BENCH_RECORDS", "100000,10000000").split(",")]
REPEATS = 41
# `{}` stands for a number that differs each time.
QUESTIONS = {
    "A patient's 20 records": "/v1/audit?subject=patient-{}",
    "One `ref`": "/v1/audit?ref=ticket-{}",
    "The 50 newest escalations": "/v1/audit?outcome=escalate",
    "The 50 newest sampled decisions": "/v1/audit?sampled=true",
    "A kind that no record has": "/v1/audit?kind=label",
    "The 30-day overview": "/console/api/overview?hours=720",
}


def searches(rig: Rig, _: Texts) -> None:
    for size in SIZES:
        site, key = filled(rig, size)
        measure_index(site, size)
        with site.serve() as (base, process):
            require_exact(base, key, size)
            wait_until_idle(process.pid)
            for what, path in QUESTIONS.items():
                show(f"{what}, of {size:,} records", cost(base + path, key, process.pid))


def filled(rig: Rig, size: int) -> tuple[Deployment, str]:
    site = Deployment(rig)
    with peers.mock(rig) as upstream:
        key = site.relay(upstream)[0]
        site.run("bundle", "sign")
        site.run("decide", "relay", "My parcel is late", "--key", key)
    subprocess.run([BINARY.parent / "examples/fill_store", site.dir, "t0", str(size)], env=site.env, check=True)
    return site, key


def measure_index(site: Deployment, size: int) -> None:
    """Building it from the store takes more than keeping it does, since it has to read each commit back."""

    def used() -> tuple[float, int]:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        site_bytes = sum(file.stat().st_size for file in site.dir.glob("audit.db*"))
        return children.ru_utime + children.ru_stime, site_bytes

    site.run("audit", "checkpoints")
    before = used()
    site.run("audit", "index")
    after = used()
    seconds, added = ((new - old) / (size / 2) for old, new in zip(before, after, strict=True))
    show(f"`audit index`, {size:,} records", f"{seconds * 1e6:.1f} µs of CPU and {added:.0f} bytes for a decision")


def require_exact(base: str, key: str, size: int) -> None:
    records = json.loads(fetch(f"{base}/v1/audit?subject=patient-7", key))["records"]
    counted = sum(json.loads(fetch(f"{base}/console/api/overview?hours=720", key))["report"]["decisions"].values())
    if (len(records), counted) != (20, size // 2 + 1):
        raise RuntimeError(f"found {len(records)} records of a patient, and counted {counted} decisions")


def cost(url: str, key: str, pid: int) -> str:
    """The median time of a request, and the gateway's mean CPU time for one."""
    times = []
    before = cpu_seconds(pid)
    for number in range(REPEATS):
        started = time.perf_counter()
        fetch(url.format(number * 97), key)
        times.append(time.perf_counter() - started)
    cpu = (cpu_seconds(pid) - before) / REPEATS
    return f"{statistics.median(times) * 1000:.1f} ms, {cpu * 1000:.1f} ms of CPU"


def wait_until_idle(pid: int) -> None:
    """After a start, a gateway reads its past escalations in the background."""
    before = -1.0
    while cpu_seconds(pid) - before > 0.05:
        before = cpu_seconds(pid)
        time.sleep(0.5)


PARTS = {"searches": searches}
