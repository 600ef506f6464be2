"""Runs Decigate and its peers side by side, and prints a Markdown table. docs/performance.md gives the method."""

import argparse
import json
import random
import tempfile
from pathlib import Path

import emails
import embedded
import escalations
import floods
import instructions
import labelling
import officers
import relay
import routes
import scale
import scans
import searches
import streams
import targets
import wide
from deployment import Row
from rig import CACHE, HERE, Rig

COMPARISONS = (relay, embedded, instructions, targets)
FEATURES = (wide, emails, scans, escalations, officers, labelling, routes, searches, scale, floods, streams)
PARTS = {name: part for module in COMPARISONS + FEATURES for name, part in module.PARTS.items()}


def read(path: Path) -> list[Row]:
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    random.Random(1).shuffle(rows)
    return rows


def main() -> None:
    demo = HERE / "../../gateway/demo/support.queue.v1.jsonl"
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--train", type=Path, default=demo, help="JSON Lines of state and label, to fit on")
    parser.add_argument("--test", type=Path, default=demo, help="the same, to send; default: the demo's examples")
    parser.add_argument(
        "--clinical",
        type=Path,
        default=HERE / "../../rulepacks/gate/regression.jsonl",
        help="longer texts, for the gate",
    )
    parser.add_argument("--seconds", type=int, default=4, help="for each trial")
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--shrink", type=int, default=1, help="divide the usual sizes by this, to try a part out")
    parser.add_argument("--keep-counts", action="store_true", help="have `instructions` rewrite instructions.json")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    texts = targets.Texts(
        read(args.train), read(args.test), [row for row in read(args.clinical) if isinstance(row["state"], str)]
    )
    print("| Work | Figure |\n|---|---|")
    for name in args.parts or PARTS:
        # In the cache folder, since the temporary one may be in memory, where a sync costs nothing.
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            PARTS[name](Rig(Path(folder), args.seconds, args.trials, args.shrink, args.keep_counts), texts)


if __name__ == "__main__":
    main()
