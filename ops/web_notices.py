"""Writes the licence notices of the crates in the browser package's WebAssembly. gateway/web/build.sh runs it."""

import argparse
from pathlib import Path

from inventory import crate_notices, linked_crates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the file to write")
    args = parser.parse_args()
    crates, _ = linked_crates("decigate-web", "wasm32-unknown-unknown")
    args.out.write_text(crate_notices(crates, "engine_bg.wasm"), encoding="utf-8")


if __name__ == "__main__":
    main()
