"""Writes the licence notices of what the browser package's WebAssembly holds. gateway/web/build.sh runs it."""

import argparse
import json
from pathlib import Path

from inventory import ROOT, crate_notices, linked_crates, runtime_notices


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder to write in")
    args = parser.parse_args()
    crates, _ = linked_crates("decigate-web", "wasm32-unknown-unknown")
    (args.out / "LICENSE.crates").write_text(crate_notices(crates, "engine_bg.wasm"), encoding="utf-8")
    package = json.loads((ROOT / "gateway/web/package.json").read_bytes())
    (args.out / "LICENSE.onnxruntime").write_bytes(runtime_notices(package["devDependencies"]["onnxruntime-web"]))


if __name__ == "__main__":
    main()
