// The device's records and settings, in PGlite. src/browser.rs calls this, and takes each result as JSON text.
import { PGlite } from "@electric-sql/pglite";
import { Disk, Outdated } from "./disk.js";
import { ownFile } from "./downloads.js";
import { takeLock } from "./lock.js";

const TABLES = `
  CREATE TABLE records (seq bigint PRIMARY KEY, line text NOT NULL, checkpoint text NOT NULL);
  CREATE TABLE settings (name text PRIMARY KEY, value text NOT NULL);`;
/** A small log, so that the disk is small and a start has little to replay. */
const SMALL = ["min_wal_size=2MB", "max_wal_size=2MB", "wal_recycle=off", "shared_buffers=4MB"];
/** Commits between checkpoints. With no background process, Postgres makes none by the clock. */
const CHECKPOINT_EVERY = 256;

interface Open {
  postgres: PGlite;
  disk: Disk;
}

export class Store {
  #name: string;
  #open?: Promise<Open>;
  #modules?: Promise<[WebAssembly.Module, WebAssembly.Module, ArrayBuffer]>;
  #turn: Promise<unknown> = Promise.resolve();
  #locked = Promise.resolve();
  #commits = 0;

  constructor(name: string) {
    this.#name = `decigate/${name}`;
  }

  /** Runs one piece of work at a time. Its use of the database also waits for the other tabs that share it. */
  inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#turn.then(async () => {
      const lock = takeLock(this.#name);
      this.#locked = lock.taken;
      try {
        return await work();
      } finally {
        lock.release();
      }
    });
    this.#turn = done.catch(() => {});
    return done;
  }

  /** Opens the database, or opens it again if another tab has written to it. */
  async catchUp(): Promise<void> {
    const { disk } = await this.#opened();
    if (await disk.isOutdated().catch(() => true)) this.#forget();
  }

  async last() {
    const [row] = await this.#read("SELECT * FROM records ORDER BY seq DESC LIMIT 1");
    return JSON.stringify(row ?? null);
  }

  async after(seq: number, limit: number) {
    return JSON.stringify(await this.#read("SELECT * FROM records WHERE seq > $1 ORDER BY seq LIMIT $2", seq, limit));
  }

  append(seq: number, line: string, checkpoint: string) {
    // One simple query is a single call into Postgres, where one with parameters is six.
    return this.#write(`INSERT INTO records VALUES (${seq}, ${literal(line)}, ${literal(checkpoint)})`);
  }

  async get(name: string) {
    const [row] = await this.#read("SELECT value FROM settings WHERE name = $1", name);
    return JSON.stringify(row?.value ?? null);
  }

  set(name: string, value: string) {
    return this.#write(`${insertSetting(name, value)} ON CONFLICT (name) DO UPDATE SET value = excluded.value`);
  }

  async setOnce(name: string, value: string) {
    if ((await this.get(name)) === "null") await this.#write(`${insertSetting(name, value)} ON CONFLICT DO NOTHING`);
    return this.get(name);
  }

  async #read(sql: string, ...parameters: unknown[]) {
    const { postgres } = await this.#opened();
    return (await postgres.query<Record<string, unknown>>(sql, parameters)).rows;
  }

  async #write(sql: string, mayRetry = true): Promise<string> {
    const { postgres, disk } = await this.#opened();
    await postgres.exec(sql);
    try {
      if (this.#commits++ % CHECKPOINT_EVERY === CHECKPOINT_EVERY - 1) await postgres.exec("CHECKPOINT");
      await disk.save();
      return "null";
    } catch (error) {
      // What was not saved did not happen.
      this.#forget();
      if (error instanceof Outdated && mayRetry) return this.#write(sql, false);
      throw error;
    }
  }

  async #opened(): Promise<Open> {
    await this.#locked;
    this.#open ??= this.#start().catch((error) => {
      this.#open = undefined;
      throw error;
    });
    return this.#open;
  }

  #forget() {
    const close = ({ postgres, disk }: Open) => (disk.release(), postgres.close());
    // What Postgres writes as it shuts down stays in memory, and is dropped.
    this.#open?.then(close).catch(() => {});
    this.#open = undefined;
  }

  async #start(): Promise<Open> {
    // These are kept, so that opening it again in the course of a decision needs no request.
    this.#modules ??= Promise.all([
      ownFile(new URL("./pglite.wasm", import.meta.url), "pglite.wasm").then(WebAssembly.compile),
      ownFile(new URL("./initdb.wasm", import.meta.url), "initdb.wasm").then(WebAssembly.compile),
      ownFile(new URL("./pglite.data", import.meta.url), "pglite.data"),
    ]);
    const [pgliteWasmModule, initdbWasmModule, data] = await this.#modules.catch((error) => {
      this.#modules = undefined;
      throw error;
    });
    const disk = await Disk.load(this.#name);
    try {
      const postgres = await PGlite.create({
        fs: disk,
        pgliteWasmModule,
        initdbWasmModule,
        fsBundle: new Blob([data]),
        initDbStartParams: ["--wal-segsize=1"],
        startParams: [...PGlite.defaultStartParams, ...SMALL.flatMap((setting) => ["-c", setting])],
      });
      // The first write saves the tables with it.
      if (disk.isEmpty) await postgres.exec(TABLES);
      return { postgres, disk };
    } catch (error) {
      disk.release();
      throw error;
    }
  }
}

function insertSetting(name: string, value: string): string {
  return `INSERT INTO settings VALUES (${literal(name)}, ${literal(value)})`;
}

/** Postgres reads a backslash in a string as itself, so only a quote needs escaping. */
function literal(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}
