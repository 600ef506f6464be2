// Run by conformance/bench/browser. Usage: device_bench.mjs FOLDER FILE..., where FOLDER holds the prepared example.
import { copyFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { brotliCompressSync, constants, gzipSync } from "node:zlib";
import { launch, serve } from "./visitor.mjs";

const [dir, ...files] = process.argv.slice(2);
const WARM_UP = 30;
const STARTS = 5;
const MOST_TEXTS = 1000;
const trust = readFileSync(join(dir, "trust.json"), "utf8");
const quantile = (times, share) => times.toSorted((a, b) => a - b)[Math.floor(share * (times.length - 1))];
const mean = (times) => times.reduce((sum, time) => sum + time) / times.length;
const rounded = (all) =>
  Object.fromEntries(Object.entries(all).map(([name, value]) => [name, Number(value.toFixed(2))]));

/** Spread over the whole file, since its rows may be sorted by class. */
function readTexts(file) {
  const rows = readFileSync(file, "utf8").trim().split("\n");
  const step = Math.ceil(rows.length / MOST_TEXTS);
  return rows.filter((_, index) => index % step === 0).map((row) => JSON.parse(row).state);
}

function reportSizes() {
  const sizes = {};
  const total = { MB: 0, gzip: 0, brotli: 0 };
  const quick = { params: { [constants.BROTLI_PARAM_QUALITY]: 6 } };
  for (const folder of ["site/decigate", "site/files"]) {
    for (const name of readdirSync(join(dir, folder)).filter((name) => !/^(LICENSE|runtime\.js)|\.d\.ts$/.test(name))) {
      const file = readFileSync(join(dir, folder, name));
      const forms = { MB: file, gzip: gzipSync(file), brotli: brotliCompressSync(file, quick) };
      sizes[name] = {};
      for (const [form, { length }] of Object.entries(forms)) {
        sizes[name][form] = Number((length / 1e6).toFixed(2));
        total[form] = Number((total[form] + length / 1e6).toFixed(2));
      }
    }
  }
  console.table({ ...sizes, total });
}

/** The same two files, laid out as transformers.js wants them. */
function layOutModel() {
  const folder = join(dir, "models/minilm");
  mkdirSync(join(folder, "onnx"), { recursive: true });
  copyFileSync(join(dir, "site/files/model.onnx"), join(folder, "onnx/model_quantized.onnx"));
  copyFileSync(join(dir, "site/files/tokenizer.json"), join(folder, "tokenizer.json"));
  writeFileSync(join(folder, "config.json"), JSON.stringify({ model_type: "bert" }));
  writeFileSync(join(folder, "tokenizer_config.json"), JSON.stringify({ tokenizer_class: "BertTokenizer" }));
}

async function openOurs(trust) {
  const { DecisionProvider } = await import("/site/decigate/index.js");
  const provider = await DecisionProvider.open({ files: "/site/files", trust, caller: "page" });
  globalThis.once = async (state) => {
    const reply = await provider.decide({ spec: "support.queue.v1", state });
    const isDecided = reply.results.queue.answer || reply.outcome === "escalate";
    if (reply.audit.status !== "committed" || !isDecided) throw new Error(JSON.stringify(reply));
  };
  const opened = performance.now();
  await globalThis.once("I was charged twice");
  return { opened, answered: performance.now() };
}

/** `build` is the suffix of the runtime's files: the library's default is `.asyncify`, and the plain one is faster. */
async function openTheirs(build) {
  const { env, pipeline } = await import("/transformers/dist/transformers.min.js");
  Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, localModelPath: "/models/" });
  const files = `${location.origin}/runtime/dist/ort-wasm-simd-threaded${build}`;
  env.backends.onnx.wasm.wasmPaths = { mjs: `${files}.mjs`, wasm: `${files}.wasm` };
  const embed = await pipeline("feature-extraction", "minilm", { dtype: "q8", device: "wasm" });
  globalThis.once = (text) => embed(text, { pooling: "mean", normalize: true });
}

async function timeEach(texts) {
  const times = [];
  for (const text of texts) {
    const started = performance.now();
    await globalThis.once(text);
    times.push(performance.now() - started);
  }
  return times;
}

async function compare(pages, file) {
  const texts = readTexts(file);
  const times = Object.fromEntries(Object.keys(pages).map((name) => [name, []]));
  for (const page of Object.values(pages)) await page.evaluate(timeEach, texts.slice(0, WARM_UP));
  // In turns, so that a change in the machine's load falls on all alike.
  for (let start = 0; start < texts.length; start += 10) {
    for (const [name, page] of Object.entries(pages)) {
      times[name].push(...(await page.evaluate(timeEach, texts.slice(start, start + 10))));
    }
  }
  const [own] = Object.values(times);
  const figures = (all) => ({
    "p50 ms": quantile(all, 0.5),
    "p95 ms": quantile(all, 0.95),
    "mean ms": mean(all),
    "Decigate / this, p50": quantile(own, 0.5) / quantile(all, 0.5),
    "Decigate / this, mean": mean(own) / mean(all),
  });
  console.log(`${texts.length} texts of ${file}:`);
  console.table(Object.fromEntries(Object.entries(times).map(([name, all]) => [name, rounded(figures(all))])));
}

reportSizes();
layOutModel();
const site = await serve(dir);
let browser;
async function tab(open, argument) {
  const page = await browser.newPage();
  await page.goto(`${site.url}/blank`);
  return [page, await page.evaluate(open, argument)];
}

browser = await launch(join(dir, "profile"));
const [ours, first] = await tab(openOurs, trust);
const pages = {
  "Decigate, a whole decision": ours,
  "transformers.js, an embedding": (await tab(openTheirs, ".asyncify"))[0],
  "the same, on the plain runtime": (await tab(openTheirs, ""))[0],
};
for (const file of files) await compare(pages, file);
await browser.close();

const starts = { "first visit": rounded(first) };
for (let start = 1; start <= STARTS; start++) {
  browser = await launch(join(dir, "profile"));
  starts[`from cache, new browser ${start}`] = rounded((await tab(openOurs, trust))[1]);
  await browser.close();
}
console.log("Milliseconds from the page's start until the provider had opened, and had answered once:");
console.table(starts);
