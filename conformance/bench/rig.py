"""Processes, load and timing. Every server listens on loopback and is stopped by its own handle."""

import json
import os
import socket
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
CACHE = Path(os.environ["BENCH_CACHE"])
WARM_UP_SECONDS = 1
Command = Sequence[str | Path]
# A key, and the body to post with it.
Request = tuple[str, dict[str, Any]]


@dataclass
class Load:
    """Requests a second, latencies in milliseconds, and the server's CPU microseconds for a request."""

    rate: float
    p50: float
    p99: float
    cpu: float

    @staticmethod
    def median(trials: Sequence["Load"]) -> "Load":
        return Load(*(statistics.median(figures) for figures in zip(*map(astuple, trials), strict=True)))

    def __str__(self) -> str:
        cpu = f", {self.cpu:,.0f} µs of CPU each" if self.cpu else ""
        return f"{self.rate:,.0f}/s, p50 {self.p50:.2f} ms, p99 {self.p99:.1f} ms{cpu}"


@dataclass
class Target:
    """What to load. Several URLs share the connections. With a `server`, its CPU time is measured."""

    urls: str | Sequence[str]
    requests: Sequence[Request]
    connections: int
    server: subprocess.Popen[bytes] | None = None

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.server.pid) if self.server else 0

    def settle(self) -> None:
        """Requests that wrk abandons are still decided, which would slow the next trial."""
        before = -1.0
        while self.cpu_seconds() > before:
            before = self.cpu_seconds()
            time.sleep(0.1)


@dataclass
class Rig:
    """One run's scratch folder and settings."""

    folder: Path
    seconds: int
    trials: int
    shrink: int = 1
    keep_counts: bool = False

    def sizes(self, usual: int) -> tuple[int, int]:
        """A usual size, and ten times it."""
        small = max(1, usual // self.shrink)
        return small, small * 10

    def load(self, urls: str | Sequence[str], requests: Sequence[Request], connections: int) -> Load:
        return self.in_turns([Target(urls, requests, connections)])[0]

    def in_turns(self, targets: Sequence[Target]) -> list[Load]:
        """The median of each one's trials, after a warm-up. They take turns, so a busy spell falls on all."""
        for target in targets:
            self.trial(target, WARM_UP_SECONDS)
        rounds = [[self.trial(target, self.seconds) for target in targets] for _ in range(self.trials)]
        return [Load.median(trials) for trials in zip(*rounds, strict=True)]

    def trial(self, target: Target, seconds: int) -> Load:
        """Any failed request is an error."""
        urls = [target.urls] if isinstance(target.urls, str) else target.urls
        file = self.folder / "requests.tsv"
        file.write_text("".join(f"{key}\t{json.dumps(body)}\n" for key, body in target.requests))
        flags = ["-t1", f"-c{target.connections // len(urls)}", f"-d{seconds}s", "--timeout", "10s"]
        command = ["wrk", *flags, "-s", str(HERE / "rotate.lua")]
        env = os.environ | {"REQUESTS": str(file)}

        cpu_before = target.cpu_seconds()
        running = [subprocess.Popen([*command, url], stdout=subprocess.PIPE, env=env) for url in urls]
        found = [json.loads(process.communicate()[0].splitlines()[-1]) for process in running]
        cpu = target.cpu_seconds() - cpu_before
        target.settle()
        if any(one["failed"] or not one["answered"] for one in found):
            raise RuntimeError(f"requests to {urls} failed: {found}")
        return Load(
            rate=sum(one["rate"] for one in found),
            p50=max(one["p50"] for one in found),
            p99=max(one["p99"] for one in found),
            cpu=cpu / sum(one["answered"] for one in found) * 1e6,
        )

    def repeats(self) -> int:
        return 2 * self.trials + 1

    def milliseconds(self, work: Callable[[], str | bytes], *expected: str) -> str:
        """The median time of a call. Every answer must hold each expected text."""
        times = []
        for _ in range(self.repeats()):
            started = time.perf_counter()
            answer = work()
            times.append(time.perf_counter() - started)
            require(answer, *expected)
        return f"{statistics.median(times) * 1000:,.1f} ms"


def show(what: str, figure: object) -> None:
    """Prints one row of a Markdown table."""
    print(f"| {what} | {figure} |", flush=True)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(command: Command, port: int | None = None, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a server for the length of the block, first waiting until it accepts connections on `port`."""
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **(quiet | options)) as process:
        try:
            while port is not None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if process.poll() is not None:
                    raise RuntimeError(f"{command[0]} did not start")
                time.sleep(0.05)
            yield process
        finally:
            process.terminate()


def fetch(url: str, key: str, body: object = None, accept: str = "application/json") -> bytes:
    """A GET, or with a body a POST."""
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json", "Accept": accept}
    request = urllib.request.Request(url, None if body is None else json.dumps(body).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return bytes(response.read())


def expect(url: str, request: Request, text: str) -> None:
    """A server is loaded only once it has been seen to do the work."""
    require(fetch(url, *request), text)


def require(answer: str | bytes, *expected: str) -> None:
    text = answer.decode() if isinstance(answer, bytes) else answer
    for part in expected:
        if part not in text.replace('": ', '":'):
            raise RuntimeError(f"expected {part} in {text[:2000]}")


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_mib(process: subprocess.Popen[bytes]) -> float:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def peak_resident_mib(process: subprocess.Popen[bytes]) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def timed(command: Command, *expected: str, **options: Any) -> tuple[float, float]:
    """Seconds, and peak memory in MiB. GNU time measures it, since a child of Python starts with Python's."""
    started = time.perf_counter()
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *command], capture_output=True, text=True, check=False, **options
    )
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed: {done.stderr}")
    require(done.stdout, *expected)
    return time.perf_counter() - started, int(done.stderr.split()[-1]) / 1024
