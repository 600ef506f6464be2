#!/usr/bin/env bash
# Usage: package.sh [--binary FILE] [--out FOLDER]
# Makes an archive that runs with no network, and prints its path. It packs every model that is installed here.
# With no --binary it builds one with the dist profile. It needs Cargo, GNU tar, and Python 3.11 with pip.
set -euo pipefail
umask 022

root=$(cd "$(dirname "$0")/.." && pwd)
target=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")
binary='' out=$target/package
while [ $# -gt 0 ]; do
  case $1 in
    --binary) binary=${2:?--binary needs a file} ;;
    --out) out=${2:?--out needs a folder} ;;
    *) echo "usage: package.sh [--binary FILE] [--out FOLDER]" >&2 && exit 2 ;;
  esac
  shift 2
done
if [ -z "$binary" ]; then
  # Cargo looks for .cargo/config.toml from where it runs, and not from the manifest.
  (cd "$root" && cargo build --profile dist --locked --target-dir "$target" --package decigate)
  binary=$target/dist/decigate
fi
binary=$(realpath -e "$binary")

name=$("$binary" --version | tr ' ' -)-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
stage=$work/$name
mkdir -p "$out" "$stage"/{bin,completions,licences,ops}
install -m 755 "$binary" "$stage/bin/decigate"
cp "$root/LICENSE" "$stage/"
cp -r "$root/docs" "$stage/"
cp -r "$root/ops/systemd" "$root/ops/monitoring" "$root/ops/finetune" "$stage/ops/"
"$binary" completions bash >"$stage/completions/decigate.bash"
"$binary" completions zsh >"$stage/completions/_decigate"
"$binary" completions fish >"$stage/completions/decigate.fish"

echo "Packing the runtime and the models" >&2
"$binary" models pull minilm >/dev/null
"$binary" models list --json >"$work/models.json"
python3 -c '
import json, sys
listed = json.load(sys.stdin)
print(listed["assets"], *(model["name"] for model in listed["models"] if model["status"] == "installed"), sep="\n")
' <"$work/models.json" >"$work/installed"
{ read -r cache && mapfile -t models; } <"$work/installed"
# `pull` takes only pinned files, and checks each, so nothing else in the cache is shipped.
DECIGATE_ASSETS=$stage/assets "$binary" models pull --from "$cache" "${models[@]}" >/dev/null
find "$stage/assets" -name .lock -delete

echo "Writing the notices and the SBOM" >&2
python3 "$root/ops/inventory.py" "$stage" "$work/models.json"

echo "Compressing" >&2
(cd "$stage" && find . -type f -printf '%P\0' | LC_ALL=C sort -z | xargs -0 sha256sum) >"$work/SHA256SUMS"
mv "$work/SHA256SUMS" "$stage/"
tar --create --gzip --file "$out/$name.tar.gz" --sort=name --owner=0 --group=0 --numeric-owner --mode=u+w,go-w,a+rX \
  -C "$work" "$name"
(cd "$out" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
realpath "$out/$name.tar.gz"
