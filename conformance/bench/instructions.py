"""The instructions that the engine takes for one decision. Unlike a time, a count is the same on a busy machine."""

import json
import re
import subprocess

from deployment import BINARY
from rig import HERE, Command, Rig, show
from targets import Texts

KEPT = HERE / "instructions.json"
# Always the demo's texts, whatever `--test` is, so that the kept counts stay comparable.
DEMO = HERE / "../../gateway/demo/support.queue.v1.jsonl"
KINDS = ("relay", "tripwire", "email")
# The difference between two runs leaves out the start.
FEW, MANY = 100, 600
TOLERANCE = 0.05


def counted(command: Command, lines: str) -> int:
    callgrind = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null"]
    done = subprocess.run([*callgrind, *command], input=lines, capture_output=True, text=True, check=False)
    collected = re.search(r"Collected : (\d+)", done.stderr)
    if done.returncode != 0 or collected is None:
        raise RuntimeError(f"{command} failed: {done.stderr}")
    return int(collected[1])


def instructions(rig: Rig, _: Texts) -> None:
    lines = "".join(json.loads(row)["state"].replace("\n", " ") + "\n" for row in DEMO.read_text().splitlines())
    counts = {}
    for kind in KINDS:
        few, many = (counted([BINARY.parent / "examples/decisions", kind, str(count)], lines) for count in (FEW, MANY))
        counts[kind] = round((many - few) / (MANY - FEW))
        if counts[kind] <= 0:
            raise RuntimeError(f"more `{kind}` decisions took no more instructions")
    if rig.keep_counts:
        KEPT.write_text(json.dumps(counts, indent=2) + "\n")
    if not KEPT.exists():
        raise SystemExit(f"There is no {KEPT.name} to compare {counts} with. Write it with --keep-counts.")

    kept = json.loads(KEPT.read_text())
    for kind, count in counts.items():
        show(f"Instructions for one `{kind}` decision", f"{count:,}, {count / kept[kind] - 1:+.1%} on the kept count")
    slower = [kind for kind, count in counts.items() if count > kept[kind] * (1 + TOLERANCE)]
    if slower:
        raise SystemExit(f"Over {TOLERANCE:.0%} more instructions: {', '.join(slower)}. If meant, use --keep-counts.")


PARTS = {"instructions": instructions}
