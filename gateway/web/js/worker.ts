// The Web Worker: it loads the engine, its model and its store, and then answers the page's calls.
import init, { CheckedModel, Engine } from "../generated/engine.js";
import { answer, describe } from "./calls.js";
import { cached, Changing, ownFile } from "./downloads.js";
import type { Calls, Setup } from "./messages.js";
import { modelCalls } from "./model.js";
import { MODEL_WORKER, Sessions } from "./sessions.js";
import { Store } from "./store.js";
import type { Reply } from "./types.js";
import { Uploader } from "./uploader.js";

let engine: Engine;
let store: Store;
let uploader: Uploader;
let syncsAlone = false;

const calls: Calls = {
  async open(setup) {
    const warnings: string[] = [];
    const warn = (what: string) => (error: unknown) => void warnings.push(`${what}: ${describe(error)}`);
    const bundle = new Changing(new URL("bundle.json", setup.files));
    store = new Store(setup.store ?? "default");
    const engineFile = ownFile(new URL("./engine_bg.wasm", import.meta.url), "engine_bg.wasm");
    const started = engineFile.then((file) => init({ module_or_path: file }));
    const load = () => loadModel(setup, started).catch(warn("the model did not load"));
    // Opening the engine uses a model up, so a second try loads its own.
    const loaded = [load()];
    await Promise.all([started, ...loaded, store.catchUp().catch(() => {})]);
    const openWith = async (file: ArrayBuffer) => {
      const { files, session } = (await (loaded.pop() ?? load())) ?? {};
      const random = crypto.getRandomValues(new Uint8Array(32));
      const rules = new Uint8Array(file);
      try {
        return await store.inTurn(() => Engine.open(store, files, session, setup.trust, rules, setup.caller, random));
      } catch (error) {
        // It would keep its weights for as long as the tab is open.
        session?.end();
        throw error;
      }
    };
    engine = await bundle.use(openWith, warn("the served bundle was refused, so the last good one governs"));
    await calls.identity().catch(warn("nothing can be recorded"));
    uploader = new Uploader(engine, store);
    syncsAlone = setup.sync === true;
    if (syncsAlone) {
      await store.inTurn(() => engine.nextUpload()).catch(warn("nothing will sync"));
      uploader.keepSyncing();
    }
    return warnings;
  },

  async decide(body) {
    const reply: Reply = JSON.parse(await store.inTurn(() => engine.decide(body)));
    if (syncsAlone && reply.outcome === "escalate") uploader.syncQuietly();
    return reply;
  },

  async identity() {
    return JSON.parse(await store.inTurn(() => engine.identity()));
  },

  async records(after, limit) {
    const rows = await store.inTurn(() => store.catchUp().then(() => engine.records(after, limit)));
    return JSON.parse(rows).map((row: { line: string }) => JSON.parse(row.line));
  },

  sync: () => uploader.sync(),

  close: () => store.inTurn(async () => {}),
};

async function loadModel(setup: Setup, started: Promise<unknown>) {
  const urls = ["model.onnx", "tokenizer.json"].map((name) => new URL(name, setup.files));
  const name = "ort-wasm-simd-threaded.wasm";
  const [runtime, files] = await Promise.all([
    ownFile(new URL("./ort-wasm-simd-threaded.wasm", import.meta.url), name),
    cached(urls, async ([onnx, tokenizer]) => {
      await started;
      return new CheckedModel(new Uint8Array(onnx), new Uint8Array(tokenizer));
    }),
  ]);
  return { files, session: await Sessions.load(runtime, files.takeGraph()) };
}

if (self.name === MODEL_WORKER) answer(modelCalls);
else answer(calls);
