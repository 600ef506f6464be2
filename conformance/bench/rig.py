"""Processes, load and timing. Every server listens on loopback and is stopped by its own handle."""

import json
import os
import socket
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
CACHE = Path(os.environ["BENCH_CACHE"])
Command = Sequence[str | Path]
# A key, and the body to post with it.
Request = tuple[str, dict[str, Any]]


@dataclass
class Load:
    """Requests a second, and latencies in milliseconds."""

    rate: float
    p50: float
    p99: float

    def __str__(self) -> str:
        return f"{self.rate:,.0f}/s, p50 {self.p50:.2f} ms, p99 {self.p99:.1f} ms"


@dataclass
class Rig:
    """One run's scratch folder and settings."""

    folder: Path
    seconds: int
    trials: int

    def load(self, urls: str | Sequence[str], requests: Sequence[Request], connections: int) -> Load:
        """The median of the trials, after a warm-up. Several URLs share the connections. Any failure is an error."""
        targets = [urls] if isinstance(urls, str) else urls
        file = self.folder / "requests.tsv"
        file.write_text("".join(f"{key}\t{json.dumps(body)}\n" for key, body in requests))

        def trial(seconds: int) -> Load:
            flags = ["-t1", f"-c{connections // len(targets)}", f"-d{seconds}s", "--timeout", "10s"]
            command = ["wrk", *flags, "-s", str(HERE / "rotate.lua")]
            env = os.environ | {"REQUESTS": str(file)}
            running = [subprocess.Popen([*command, url], stdout=subprocess.PIPE, env=env) for url in targets]
            found = [json.loads(process.communicate()[0].splitlines()[-1]) for process in running]
            if any(one["failed"] for one in found):
                raise RuntimeError(f"requests to {targets} failed: {found}")
            return Load(sum(one["rate"] for one in found), *(max(one[key] for one in found) for key in ("p50", "p99")))

        trial(2)
        trials = [trial(self.seconds) for _ in range(self.trials)]
        return Load(*(statistics.median(getattr(one, key) for one in trials) for key in ("rate", "p50", "p99")))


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
    answer = fetch(url, *request).decode()
    if text not in answer.replace('": ', '":'):
        raise RuntimeError(f"{url} answered {answer}")


def resident_mib(process: subprocess.Popen[bytes]) -> float:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def peak_resident_mib(process: subprocess.Popen[bytes]) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def timed(command: Command, **options: Any) -> tuple[float, float]:
    """Seconds, and peak memory in MiB. GNU time measures it, since a child of Python starts with Python's."""
    started = time.perf_counter()
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *command], capture_output=True, text=True, check=False, **options
    )
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed: {done.stderr}")
    return time.perf_counter() - started, int(done.stderr.split()[-1]) / 1024
