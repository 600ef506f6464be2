"""Writes an archive's licence notices and its CycloneDX bill of materials. package.sh runs it."""

import argparse
import hashlib
import json
import re
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parents[1]
NOTICE = re.compile(r"(licen[sc]e|copying|copyright|notice|unlicense)([-_].*|\.(md|txt|apache|mit))?", re.IGNORECASE)
PUBLISHERS = {
    "minilm": "https://huggingface.co/Xenova/all-MiniLM-L6-v2, from sentence-transformers/all-MiniLM-L6-v2",
    "e5-small": "https://huggingface.co/intfloat/e5-small-v2",
    "multilingual": "https://huggingface.co/sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "julia-1": "https://huggingface.co/SupersonicLabs/Julia-1-ONNX",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", type=Path, help="the archive's folder, with bin/ and assets/")
    parser.add_argument("models", type=Path, help="the output of `decigate models list --json`")
    args = parser.parse_args()
    stage: Path = args.stage
    models = [model for model in json.loads(args.models.read_bytes())["models"] if model["status"] == "installed"]
    crates, dependencies = linked_crates("decigate", "host-tuple")
    (stage / "licences/crates.txt").write_text(crate_notices(crates, "bin/decigate"), encoding="utf-8")
    (stage / "licences/models.txt").write_text(model_notices(models), encoding="utf-8")

    assets = [runtime(stage), *(model_component(stage, model) for model in models)]
    locked = tomllib.loads((ROOT / "Cargo.lock").read_text(encoding="utf-8"))["package"]
    checksums = {purl(crate): crate.get("checksum") for crate in locked}
    components = [crate_component(crate, checksums[purl(crate)]) for crate in crates]
    program = next(component for component in components if component["name"] == "decigate")
    dependencies[program["bom-ref"]] += [asset["bom-ref"] for asset in assets]
    bom = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"component": program | {"type": "application", "hashes": hashes(stage / "bin/decigate")}},
        "components": [component for component in components if component is not program] + assets,
        "dependencies": [{"ref": ref, "dependsOn": others} for ref, others in sorted(dependencies.items())],
    }
    (stage / "sbom.cdx.json").write_text(json.dumps(bom, indent=1) + "\n", encoding="utf-8")


def linked_crates(package: str, target: str) -> tuple[list[Json], dict[str, list[str]]]:
    """The crates that a package links on a target, and what each depends on."""
    metadata = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={target}"))
    # The metadata also lists what only tests, build scripts or unused features need. The tree does not.
    tree = cargo("tree", f"--package={package}", f"--target={target}", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    crates = {crate["id"]: crate for crate in metadata["packages"] if (crate["name"], f"v{crate['version']}") in linked}
    dependencies = {
        purl(crates[node["id"]]): sorted(purl(crates[other]) for other in node["dependencies"] if other in crates)
        for node in metadata["resolve"]["nodes"]
        if node["id"] in crates
    }
    return sorted(crates.values(), key=purl), dependencies


def cargo(*args: str) -> str:
    return subprocess.check_output(["cargo", *args, "--locked", "--color=never"], cwd=ROOT, encoding="utf-8")


def purl(crate: Json) -> str:
    return f"pkg:cargo/{crate['name']}@{crate['version'].replace('+', '%2B')}"


def crate_component(crate: Json, checksum: str | None) -> Json:
    return {
        "type": "library",
        "bom-ref": purl(crate),
        "purl": purl(crate),
        "name": crate["name"],
        "version": crate["version"],
        # Older crates write a choice of licences with a slash.
        "licenses": [{"expression": re.sub(r"\s*/\s*", " OR ", crate["license"])}],
        "hashes": [{"alg": "SHA-256", "content": checksum}] if checksum else [],
    }


def crate_notices(crates: list[Json], binary: str) -> str:
    """Each crate's licence and authors, then each distinct text once. C code that a crate bundles is covered too."""
    lines = [f"The crates in {binary}, beside Rust's standard library (MIT OR Apache-2.0).", ""]
    users: dict[str, list[str]] = defaultdict(list)
    for crate in (crate for crate in crates if crate["source"]):
        name = f"{crate['name']} {crate['version']}"
        files = [f for f in Path(crate["manifest_path"]).parent.rglob("*") if NOTICE.fullmatch(f.name) and f.is_file()]
        for text in {file.read_text(encoding="utf-8", errors="replace").strip() for file in files}:
            users[text].append(name)
        standard = "" if files else "it ships no notice, so the standard text applies"
        facts = [crate["license"], ", ".join(crate["authors"]), crate["repository"], standard]
        lines.append(f"{name}: {'; '.join(filter(None, facts))}")
    for names, text in sorted((names, text) for text, names in users.items()):
        lines += ["", "=" * 80, ", ".join(names), "=" * 80, text]
    return "\n".join(lines) + "\n"


def runtime_notices(version: str) -> bytes:
    """ONNX Runtime's licence and third-party notices. Only its wheel holds them."""
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-deps"]
        subprocess.check_call([*pip, "--dest", folder, f"onnxruntime=={version}"], stdout=sys.stderr)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            return b"\n".join(wheel.read(f"onnxruntime/{name}") for name in ("LICENSE", "ThirdPartyNotices.txt"))


def runtime(stage: Path) -> Json:
    """Writes ONNX Runtime's notices, and returns its component."""
    [library] = (stage / "assets/runtime").iterdir()
    [version] = re.findall(r"\d+\.\d+\.\d+", library.name)
    (stage / "licences/onnxruntime.txt").write_bytes(runtime_notices(version))
    return {
        "type": "library",
        "bom-ref": "onnxruntime",
        "purl": f"pkg:pypi/onnxruntime@{version}",
        "name": "onnxruntime",
        "version": version,
        "licenses": [{"expression": "MIT"}],
        "hashes": hashes(library),
    }


def model_notices(models: list[Json]) -> str:
    lines = (f"{m['name']}: {m['licence']}; {PUBLISHERS.get(m['name'], 'added by the packager')}\n" for m in models)
    heading = "The models in assets/, unchanged. LICENSE holds the text of Apache-2.0, and crates.txt that of MIT."
    return f"{heading}\n\n{''.join(lines)}"


def model_component(stage: Path, model: Json) -> Json:
    [folder] = (stage / "assets/models").glob(f"{model['name']}-{'[0-9a-f]' * 12}")
    return {
        "type": "machine-learning-model",
        "bom-ref": f"model:{model['name']}",
        "name": model["name"],
        "licenses": [{"license": {"name": model["licence"]}}],
        "components": [
            {"type": "file", "name": file.name, "hashes": hashes(file)} for file in sorted(folder.iterdir())
        ],
    }


def hashes(path: Path) -> list[Json]:
    with path.open("rb") as file:
        return [{"alg": "SHA-256", "content": hashlib.file_digest(file, "sha256").hexdigest()}]


if __name__ == "__main__":
    main()
