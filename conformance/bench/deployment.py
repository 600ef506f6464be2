"""A Decigate deployment with every safeguard on, set up as a user would."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from peers import QUESTIONS
from rig import CACHE, Command, Rig, running, show, timed

BINARY = Path(os.environ["DECIGATE_BIN"]).resolve()
ASSETS = Path(os.environ.get("DECIGATE_ASSETS", CACHE / "assets"))
Row = dict[str, Any]


class Deployment:
    def __init__(self, rig: Rig, env: dict[str, str] | None = None) -> None:
        self.dir = Path(tempfile.mkdtemp(dir=rig.folder))
        self.env = os.environ | {"DECIGATE_DIR": str(self.dir)} | (env or {})
        self.run("init")

    @staticmethod
    def with_minilm(rig: Rig) -> "Deployment":
        site = Deployment(rig, {"DECIGATE_ASSETS": str(ASSETS)})
        site.run("models", "pull", "minilm")
        return site

    def run(self, *args: str | Path) -> str:
        done = subprocess.run(self.command(*args), env=self.env, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(f"decigate {args}: {done.stdout}{done.stderr}")
        return done.stdout

    def time(self, what: str, *args: str | Path, expected: Sequence[str] = ()) -> None:
        """Shows the time and memory of a command, whose output must hold each expected text."""
        seconds, memory = timed(self.command(*args), *expected, env=self.env)
        show(what, f"{seconds:.2f} s, {memory:.0f} MiB")

    def command(self, *args: str | Path) -> Command:
        return [BINARY, *args]

    def append(self, path: str, text: str) -> None:
        with (self.dir / path).open("a") as file:
            file.write(text)

    def rows(self, name: str, rows: Sequence[Row]) -> Path:
        (self.dir / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return self.dir / name

    def spec(self, spec_id: str, backend: str, questions: Row, **settings: object) -> None:
        spec = {
            "id": spec_id,
            "stage": "act",
            "localities": ["device", "clinic"],
            "backends": [backend],
            "questions": questions,
        }
        (self.dir / f"bundle/specs/{spec_id}.json").write_text(json.dumps(spec | settings))

    def tenants(self, count: int, grants: Sequence[str] = ()) -> list[str]:
        """Adds tenants t0, t1, ... with a caller each, and returns the keys."""
        self.declare_tenants(count, grants)
        flags = ["--data-class", "internal", "--role", "host", "--role", "auditor"]
        return [self.run("caller", "add", f"t{number}", "app", *flags).strip() for number in range(count)]

    def declare_tenants(self, count: int, grants: Sequence[str]) -> None:
        for number in range(count):
            self.append(
                "bundle/tenants.toml", f"[tenant.t{number}]\nadvisory = true\ndestinations = {json.dumps(grants)}\n"
            )

    def relay(self, upstream: str, tenants: int = 1) -> list[str]:
        """A `clinic` backend, and the spec `relay` with three questions for it. Returns the callers' keys."""
        self.clinic("clinic", f'kind = "systemone"\nurl = "{upstream}"')
        self.spec("relay", "clinic", dict(QUESTIONS))
        return self.tenants(tenants, ["clinic"])

    def clinic(self, name: str, settings: str) -> None:
        self.append("bundle/backends.toml", f'[backend.{name}]\nlocality = "clinic"\nmodel = "mock"\n{settings}\n')

    def policies(self, tenants: int, each: int) -> None:
        """Gives each tenant policies of its own, with conditions to evaluate."""
        self.append(
            "bundle/policies/tenants.cedar",
            "".join(
                f'@id("t{tenant}-{number}")\n'
                f'forbid (principal in Tenant::"t{tenant}", action == Action::"send", resource)\n'
                f'when {{ context.spec.tags.contains("tag{number}") }}\n'
                'when { context.data_class == DataClass::"personal" };\n'
                for tenant in range(tenants)
                for number in range(each)
            ),
        )

    def classifier(self, spec_id: str, backend: str, train: Sequence[Row], **settings: object) -> Path:
        """A choice over the labels in `train`, acting on all of them. Returns the file to fit it on."""
        labels = sorted({row["label"] for row in train})
        intent = {"type": "choice", "criteria": dict.fromkeys(labels), "act": labels}
        self.spec(spec_id, backend, {"intent": intent}, **settings)
        return self.rows(f"{spec_id}.jsonl", [{"state": row["state"], "label": row["label"]} for row in train])

    @contextmanager
    def serve(self, env: dict[str, str] | None = None) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
        command = self.command("serve", "--listen", "127.0.0.1:0")
        with running(command, env=self.env | (env or {}), stdout=subprocess.PIPE) as process:
            ready = process.stdout.readline() if process.stdout else b""
            yield f"http://127.0.0.1:{int(ready.removeprefix(b'READY:'))}", process
