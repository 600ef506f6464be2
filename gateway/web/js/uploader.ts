// Sends the engine's uploads. The engine says what may go, and where.
import type { Engine } from "../generated/engine.js";
import type { Store } from "./store.js";

const TIMEOUT_MS = 30_000;
const EVERY_MS = 60_000;

export class Uploader {
  #turn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly engine: Engine,
    private readonly store: Store,
  ) {}

  /** Uploads every record, learns the controls, and says how many records went. Decisions go on meanwhile. */
  sync(): Promise<number> {
    const done = this.#turn.then(() => this.#sendAll());
    this.#turn = done.catch(() => {});
    return done;
  }

  /** What fails is sent the next time, and `sync` says why. */
  syncQuietly = () => void this.sync().catch(() => {});

  keepSyncing() {
    this.syncQuietly();
    setInterval(this.syncQuietly, EVERY_MS);
    addEventListener("online", this.syncQuietly);
  }

  async #sendAll(): Promise<number> {
    let sent = 0;
    let refused: string | undefined;
    for (;;) {
      const next = await this.store.inTurn(() => this.store.catchUp().then(() => this.engine.nextUpload()));
      const upload: { url: string; body: string; records: number } | null = JSON.parse(next);
      if (!upload) return sent;
      if (upload.body === refused) throw new Error("the gateway keeps refusing the upload; try again later");
      const response = await post(upload.url, upload.body);
      const reply = await response.text();
      await this.store.inTurn(() => this.engine.acknowledge(reply));
      if (response.ok) sent += upload.records;
      refused = upload.body;
    }
  }
}

/** Plain text needs no preflight. A redirect would be another destination than the one granted. */
function post(url: string, body: string): Promise<Response> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const request = { method: "POST", body, signal, credentials: "omit", redirect: "error", referrer: "" } as const;
  return fetch(url, request).catch(() => Promise.reject(new Error(`${url} could not be reached; try again later`)));
}
