#!/usr/bin/env python3
"""Builds a release: the archive, the wheel and the npm packages, checked, under one signed manifest.

It publishes nothing. It needs Cargo, Node, OpenSSL 3, GNU tar, pip, and what build-guided.sh needs.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

import manifest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
MATURIN = "maturin==1.12.6"


class Refused(Exception):
    """A check failed."""


def step(what: str) -> None:
    print(f"== {what}", file=sys.stderr)


def run(*command: str | Path, cwd: Path = ROOT, env: dict[str, str] | None = None) -> None:
    subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), stdout=sys.stderr, check=True)


def check_source(version: str) -> None:
    if subprocess.check_output(["git", "status", "--porcelain"], cwd=ROOT):
        raise Refused("the checkout has changes; commit them first")
    newest_section = (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1]
    if not newest_section.startswith(version):
        raise Refused(f"the changelog must begin with {version}; raise the version and rename its Unreleased section")
    run(ROOT / ".ci/run")


def check_binary(binary: Path, work: Path) -> None:
    """The crisis packs' own examples, the models' digests, and a first decision, on the very program that ships."""
    env = {"DECIGATE_DIR": str(work / "deployment")}
    for command in ("models pull minilm", "models verify minilm", "init", "rulepack test", "bundle check"):
        run(binary, *command.split(), env=env)


def environment(folder: Path, *requirements: str | Path) -> Path:
    """A new Python environment. Returns its folder of programs."""
    venv.create(folder, with_pip=True)
    run(folder / "bin/pip", "install", "--quiet", "--disable-pip-version-check", *requirements)
    return folder / "bin"


def build_wheel(binary: Path, out: Path, work: Path) -> None:
    maturin = environment(work / "maturin", MATURIN) / "maturin"
    # maturin may move the file, and names the command after it.
    copy = shutil.copy(binary, work / "decigate")
    env = {"CARGO": str(HERE / "built_already.py"), "BUILT_BINARY": str(copy)}
    run(maturin, "build", "--out", out, env=env)


def check_wheel(out: Path, work: Path) -> None:
    """With no program on the PATH, the demo can use only the runtime that the wheel depends on."""
    programs = environment(work / "wheel", *out.glob("*.whl"))
    env = {"PATH": "", "DECIGATE_ASSETS": str(work / "assets"), "DECIGATE_DIR": str(work / "demo")}
    listed = json.loads(subprocess.check_output([programs / "decigate", "models", "list", "--json"]))
    run(
        programs / "decigate", "models", "pull", "minilm", "--from", Path(listed["assets"], "models"), cwd=work, env=env
    )
    run(programs / "decigate", "demo", "--once", cwd=work, env=env)
    run(programs / "python", "-c", "from decigate import Client", cwd=work)


def build_npm_packages(out: Path) -> None:
    client = ROOT / "ops/clients/typescript"
    run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=client)
    for package in (ROOT / "gateway/web", client):
        run("npm", "pack", "--silent", "--pack-destination", out, cwd=package)


def release(key: Path, out: Path, binary: Path | None) -> None:
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    if out.exists():
        raise Refused(f"{out} exists; move it aside, or name another --out")
    manifest.check_key(key)
    if binary is None:
        step("Checking the source")
        check_source(version)
        run(HERE / "build-guided.sh")
        run(ROOT / "gateway/web/build.sh")
        binary = TARGET / "dist/decigate"
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        staged = work / "release"
        step("Checking the program")
        check_binary(binary, work)
        step("The archive")
        run(ROOT / "ops/package.sh", "--binary", binary, "--out", staged)
        step("The wheel")
        build_wheel(binary, staged, work)
        check_wheel(staged, work)
        step("The npm packages")
        build_npm_packages(staged)
        step("The manifest")
        commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
        manifest.sign(staged, key, version, commit)
        shutil.move(staged, out)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--key", type=Path, required=True, help="an Ed25519 private key, in PEM")
    parser.add_argument("--out", type=Path, default=TARGET / "dist/release")
    parser.add_argument("--binary", type=Path, help="package this program, after a .ci/run that has passed")
    args = parser.parse_args()
    try:
        release(args.key.resolve(), args.out.resolve(), args.binary and args.binary.resolve())
    except (Refused, manifest.Invalid, subprocess.CalledProcessError, OSError) as error:
        print(f"no release was made: {error}", file=sys.stderr)
        return 1
    print(args.out)
    return 0


if __name__ == "__main__":
    sys.exit(main())
