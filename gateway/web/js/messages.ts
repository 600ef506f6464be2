// What a page and the workers say to each other.
import type { AuditRecord, Identity, Options, Reply } from "./types.js";

export interface Setup extends Options {
  files: string;
  trust: string;
}

export interface Calls {
  /** Gives the warnings. */
  open(setup: Setup): Promise<string[]>;
  decide(body: string): Promise<Reply>;
  identity(): Promise<Identity>;
  records(after: number, limit: number): Promise<AuditRecord[]>;
  sync(): Promise<number>;
  close(): Promise<void>;
}

/** What the engine's worker asks of a worker that runs the model. */
export interface ModelCalls {
  load(runtime: ArrayBuffer, graph: Uint8Array): Promise<void>;
  run(ids: Uint32Array): Promise<Float32Array[]>;
}
