import { Caller } from "./calls.js";
import type { Calls } from "./messages.js";
import type { AuditRecord, DecideRequest, Identity, Options, Reply } from "./types.js";

export type * from "./types.js";

/** Decides on this device, in a Web Worker. */
export class DecisionProvider {
  #engine = new Caller<Calls>(new Worker(new URL("./worker.js", import.meta.url), { type: "module" }), (message) =>
    this.#end(message ?? "worker.js did not load"),
  );
  #warnings: string[] = [];

  /** Rejects only if there are no rules to trust. Anything else that fails is in `warnings`. */
  static async open(options: Options): Promise<DecisionProvider> {
    const provider = new DecisionProvider();
    const files = new URL(String(options.files).replace(/\/?$/, "/"), document.baseURI).href;
    const trust = typeof options.trust === "string" ? options.trust : JSON.stringify(options.trust);
    try {
      provider.#warnings = await provider.#engine.call("open", { ...options, files, trust });
    } catch (error) {
      provider.#end("it did not open");
      throw error;
    }
    return provider;
  }

  private constructor() {}

  /** What failed as it opened, such as the model or the storage. It then still escalates, and does not act. */
  get warnings(): readonly string[] {
    return this.#warnings;
  }

  /** Gives the reply of `/v1/decide`, once its record is stored. A refusal is a reply too. */
  async decide(request: DecideRequest): Promise<Reply> {
    return this.#engine.call("decide", JSON.stringify(request) ?? "");
  }

  identity(): Promise<Identity> {
    return this.#engine.call("identity");
  }

  /** This device's records, oldest first. */
  records({ after = 0, limit = 100 } = {}): Promise<AuditRecord[]> {
    return this.#engine.call("records", after, limit);
  }

  /** Uploads the records that the gateway lacks, and says how many. It needs the bundle's grant. */
  sync(): Promise<number> {
    return this.#engine.call("sync");
  }

  /** Waits for the decisions under way, and ends the workers. */
  async close(): Promise<void> {
    await this.#engine.call("close").finally(() => this.#end("it was closed"));
  }

  #end(cause: string) {
    this.#engine.end(`the provider has ended (${cause}); open another`);
  }
}
