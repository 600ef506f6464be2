// Joins the scripts and their libraries into dist/, so that the package pins the runtime that calibrations name.
import { createHash } from "node:crypto";
import { copyFileSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { basename } from "node:path";
import { build } from "esbuild";

const pglite = "node_modules/@electric-sql/pglite";
const binaries = [
  "generated/engine_bg.wasm",
  "node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.wasm",
  `${pglite}/dist/pglite.wasm`,
  `${pglite}/dist/pglite.data`,
  `${pglite}/dist/initdb.wasm`,
];

rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");
const digests = {};
for (const path of binaries) {
  copyFileSync(path, `dist/${basename(path)}`);
  digests[basename(path)] = createHash("sha256").update(readFileSync(path)).digest("hex");
}
copyFileSync("generated/types/index.d.ts", "dist/index.d.ts");
copyFileSync("generated/types/types.d.ts", "dist/types.d.ts");
copyFileSync("../../LICENSE", "dist/LICENSE");
copyFileSync(`${pglite}/LICENSE`, "dist/LICENSE.pglite");

await build({
  entryPoints: ["js/index.ts", "js/worker.ts", "js/runtime.ts"],
  outdir: "dist",
  bundle: true,
  format: "esm",
  minify: true,
  external: ["node:*"],
  define: { DIGESTS: JSON.stringify(digests) },
  // PGlite calls eval only to load extensions, and none is loaded.
  logOverride: { "direct-eval": "silent" },
});
