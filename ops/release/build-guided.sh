#!/usr/bin/env bash
# Builds target/dist/decigate with profile-guided optimisation, trained on the benchmark with the demo's texts.
# It needs what conformance/bench/run needs, and an llvm-profdata of the LLVM that `rustc -vV` names.
set -euo pipefail
cd "$(dirname "$0")/../.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
work=$target/guided

command -v llvm-profdata >/dev/null || { echo "Install llvm-profdata first (conda-forge: llvm-tools)." >&2; exit 2; }
rm -rf "$work"
mkdir -p "$work"

# Only Decigate's own crates get the flag, so the rest are built once. The wrapper keeps its path, because the path
# goes into the names of functions, by which the profile finds them.
build_with() {
  printf '#!/usr/bin/env bash\nexec "$@" %q\n' "$1" >"$work/rustc"
  chmod +x "$work/rustc"
  cargo clean --quiet --profile dist --workspace
  RUSTC_WORKSPACE_WRAPPER=$work/rustc cargo build --profile dist --locked --bin decigate
}

build_with "-Cprofile-generate=$work/counts"
DECIGATE_BIN=$target/dist/decigate conformance/bench/run threads acts emails scans surfaces records bundles \
  --seconds 1 --trials 1 --shrink 4 >&2
llvm-profdata merge --output "$work/profile" "$work/counts"
build_with "-Cprofile-use=$work/profile"
