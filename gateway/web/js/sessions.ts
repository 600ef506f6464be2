// Copies of the model in workers of their own, so that a message and its clauses are read side by side.
// Each text still runs alone on one thread, so its numbers do not depend on which copy takes it.
import { Caller } from "./calls.js";
import type { ModelCalls } from "./messages.js";

/** The engine's own script runs the model when it is started under this name. */
export const MODEL_WORKER = "decigate-model";
/** Each holds its own weights. */
const MOST_COPIES = 2;

type Copy = Caller<ModelCalls>;

export class Sessions {
  #waiting: ((copy: Copy) => void)[] = [];

  private constructor(
    readonly version: string,
    private readonly idle: Copy[],
  ) {}

  static async load(runtime: ArrayBuffer, graph: Uint8Array): Promise<Sessions> {
    const copies = Array.from({ length: Math.min(navigator.hardwareConcurrency, MOST_COPIES) }, start);
    try {
      const [version] = await Promise.all(copies.map((copy) => copy.call("load", runtime, graph)));
      return new Sessions(version, copies);
    } catch (error) {
      for (const copy of copies) copy.end("the model did not load");
      throw error;
    }
  }

  /** The hidden states of each stage. */
  async run(ids: Uint32Array): Promise<Float32Array[]> {
    const copy = this.idle.pop() ?? (await new Promise<Copy>((resolve) => this.#waiting.push(resolve)));
    try {
      return await copy.call("run", ids);
    } finally {
      const next = this.#waiting.shift();
      if (next) next(copy);
      else this.idle.push(copy);
    }
  }

  /** Ends the workers. No run may be under way. */
  end() {
    for (const copy of this.idle) copy.end("the model was let go");
  }
}

function start(): Copy {
  const worker = new Worker(location.href, { type: "module", name: MODEL_WORKER });
  const copy: Copy = new Caller(worker, (message) => copy.end(message ?? "the model's worker did not start"));
  return copy;
}
