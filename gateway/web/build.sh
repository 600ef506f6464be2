#!/usr/bin/env bash
# Builds the npm package into dist/. It needs Rust with the wasm32-unknown-unknown target, Node, and Python 3.11 with pip.
# With --module it stops once it has compiled the WebAssembly module.
# WEB_BINDINGS may name this crate's example web-bindings, if that has been built already.
set -euo pipefail
cd "$(dirname "$0")"

cargo build --locked --profile web --target wasm32-unknown-unknown \
  --config 'target.wasm32-unknown-unknown.rustflags=["-Ctarget-feature=+simd128"]'
[ "${1:-}" != --module ] || exit 0
module=${CARGO_TARGET_DIR:-../../target}/wasm32-unknown-unknown/web/decigate_web.wasm
if [ -n "${WEB_BINDINGS:-}" ]; then
  "$WEB_BINDINGS" "$module" generated
else
  cargo run --locked --example web-bindings -- "$module" generated
fi

if ! cmp -s package-lock.json node_modules/installed; then
  npm ci --ignore-scripts --no-audit --no-fund
  cp package-lock.json node_modules/installed
fi
node_modules/.bin/tsc
node bundle.mjs
python3 -B ../../ops/web_notices.py dist
