// Two copies of the model, so that a message and its clauses are read side by side. One is in the engine's own
// worker, which would otherwise only wait. Each text runs alone on one thread, so either copy gives the same numbers.
import { Caller } from "./calls.js";
import type { ModelCalls } from "./messages.js";
import { Session } from "./session.js";

/** The engine's own script runs the second copy when it is started under this name. */
export const MODEL_WORKER = "decigate-model";
/** What a run costs before its first token, in tokens. */
const START_COST = 4;

interface Run {
  ids: Uint32Array;
  resolve(stages: Float32Array[]): void;
  reject(error: unknown): void;
}

export class Sessions {
  #waiting: Run[] = [];
  #turn = Promise.resolve();

  private constructor(
    private readonly own: Session,
    private readonly second?: Caller<ModelCalls>,
  ) {}

  static async load(runtime: ArrayBuffer, graph: Uint8Array): Promise<Sessions> {
    const second = navigator.hardwareConcurrency > 1 ? startWorker() : undefined;
    try {
      const [, own] = await Promise.all([second?.call("load", runtime, graph), Session.load(runtime, graph)]);
      return new Sessions(own, second);
    } catch (error) {
      second?.end("the model did not load");
      throw error;
    }
  }

  get version(): string {
    return this.own.version;
  }

  /** The hidden states of each stage. Texts that are asked for together are shared out together. */
  run(ids: Uint32Array): Promise<Float32Array[]> {
    if (this.#waiting.length === 0) this.#turn = this.#turn.then(() => this.#runWaiting());
    return new Promise((resolve, reject) => this.#waiting.push({ ids, resolve, reject }));
  }

  /** Frees the weights. No run may be under way. */
  end() {
    this.second?.end("the model was let go");
    this.own.release();
  }

  async #runWaiting() {
    const longestFirst = this.#waiting.splice(0).sort((a, b) => b.ids.length - a.ids.length);
    const kept: Run[] = [];
    let keptCost = 0;
    let sentCost = 0;
    for (const run of longestFirst) {
      const cost = START_COST + run.ids.length;
      if (this.second && sentCost < keptCost) {
        sentCost += cost;
        this.second.call("run", run.ids).then(run.resolve, run.reject);
      } else {
        keptCost += cost;
        kept.push(run);
      }
    }
    // These block this thread, so they start only when the other has its work.
    for (const { ids, resolve, reject } of kept) await this.own.run(ids).then(resolve, reject);
  }
}

function startWorker(): Caller<ModelCalls> {
  const worker = new Worker(location.href, { type: "module", name: MODEL_WORKER });
  const caller = new Caller<ModelCalls>(worker, (message) => caller.end(message ?? "the model's worker did not start"));
  return caller;
}
