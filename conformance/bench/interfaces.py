"""The ways in which users call the gateway, other than plain HTTP."""

import itertools
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from deployment import Deployment, Row
from rig import HERE, fetch, require, running

if TYPE_CHECKING:
    from decigate import Client

CONNECT = "/decigate.systemone.v1.SystemOneService/DecideSpec"
# Takes a spec and a state, and gives the reply.
Decide = Callable[[str, str], str | bytes]


@contextmanager
def mcp(site: Deployment, key: str) -> Iterator[Callable[[str, Row], bytes]]:
    """Yields a function that calls a tool over standard input and output."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running(site.command("mcp"), None, env=site.env | {"DECIGATE_KEY": key}, **pipes) as process:
        ids = itertools.count()

        def send(message: Row) -> None:
            assert process.stdin
            process.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
            process.stdin.flush()

        def call(method: str, params: Row) -> bytes:
            assert process.stdout
            send({"id": next(ids), "method": method, "params": params})
            return process.stdout.readline()

        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        require(call("initialize", hello), '"result"')
        send({"method": "notifications/initialized"})
        yield lambda tool, arguments: call("tools/call", {"name": tool, "arguments": arguments})


def python_client(base: str, key: str) -> "Client":
    """The checkout's client. It is imported late, since it needs httpx and some parts need only Python."""
    sys.path.append(str(HERE / "../../ops/clients/python"))
    from decigate import Client

    return Client(base, key, retries=0)


@contextmanager
def deciders(site: Deployment, base: str, key: str) -> Iterator[dict[str, tuple[Decide, str]]]:
    """Each way to decide, with a text that its reply holds only if the decision was recorded."""
    with mcp(site, key) as tool, python_client(base, key) as client:

        def connect(spec: str, state: str) -> bytes:
            return fetch(base + CONNECT, key, {"spec": spec, "state": state})

        def agent(spec: str, state: str) -> bytes:
            return tool("decide_batch", {"spec": spec, "state": state})

        def python(spec: str, state: str) -> str:
            return repr(client.decide(spec, state))

        def command(spec: str, state: str) -> str:
            return site.run("decide", spec, state, "--key", key, "--json")

        yield {
            "Connect": (connect, '"receipt"'),
            "MCP": (agent, '"committed"'),
            "the Python client": (python, "receipt=Receipt("),
            "`decide`, with its start": (command, '"committed"'),
        }
