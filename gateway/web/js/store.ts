// The device's records and settings, in PGlite. src/browser.rs calls this, and takes each result as JSON text.
import { PGlite } from "@electric-sql/pglite";
import { Disk } from "./disk.js";
import { ownFile } from "./downloads.js";
import { takeLock } from "./lock.js";
import { Outdated, Saves } from "./saves.js";

const TABLES = `
  CREATE TABLE records (seq bigint PRIMARY KEY, line text NOT NULL, checkpoint text NOT NULL);
  CREATE TABLE settings (name text PRIMARY KEY, value text NOT NULL);`;
/** A small log, so that the disk is small. */
const SMALL = ["min_wal_size=2MB", "max_wal_size=2MB", "wal_recycle=off", "shared_buffers=4MB"];

interface Open {
  postgres: PGlite;
  disk: Disk;
  saves: Saves;
}

export class Store {
  #name: string;
  #open?: Promise<Open>;
  #modules?: Promise<[WebAssembly.Module, WebAssembly.Module, ArrayBuffer]>;
  #turn: Promise<unknown> = Promise.resolve();
  #locked = Promise.resolve();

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
    const { saves } = await this.#opened();
    if (await saves.isOutdated().catch(() => true)) this.#forget();
  }

  async last() {
    const [row] = await this.#read("SELECT * FROM records ORDER BY seq DESC LIMIT 1");
    return JSON.stringify(row ?? null);
  }

  async after(seq: number, limit: number) {
    return JSON.stringify(await this.#read("SELECT * FROM records WHERE seq > $1 ORDER BY seq LIMIT $2", seq, limit));
  }

  async append(seq: number, line: string, checkpoint: string) {
    // One simple query is a single call into Postgres, where one with parameters is six.
    const values = `${seq}, ${literal(line)}, ${literal(checkpoint)}`;
    const rows = await this.#write(`INSERT INTO records VALUES (${values}) ON CONFLICT DO NOTHING`);
    if (rows !== 1) throw new Error("another tab has written that record");
    return "null";
  }

  async get(name: string) {
    const [row] = await this.#read("SELECT value FROM settings WHERE name = $1", name);
    return JSON.stringify(row?.value ?? null);
  }

  async set(name: string, value: string) {
    await this.#write(`${insertSetting(name, value)} ON CONFLICT (name) DO UPDATE SET value = excluded.value`);
    return "null";
  }

  async setOnce(name: string, value: string) {
    if ((await this.get(name)) === "null") await this.#write(`${insertSetting(name, value)} ON CONFLICT DO NOTHING`);
    return this.get(name);
  }

  async #read(sql: string, ...parameters: unknown[]) {
    const { postgres } = await this.#opened();
    return (await postgres.query<Record<string, unknown>>(sql, parameters)).rows;
  }

  /** Gives the rows written, once they are durable. A later start may run the statement again, so none may fail. */
  async #write(statement: string, mayRetry = true): Promise<number> {
    const { postgres, disk, saves } = await this.#opened();
    const run = async () => (await postgres.exec(statement))[0].affectedRows ?? 0;
    try {
      if (saves.needsPages) {
        const rows = await run();
        await postgres.exec("CHECKPOINT");
        await saves.addPages(disk.takeChanges());
        return rows;
      }
      // The browser syncs the statement while Postgres runs it.
      const [, rows] = await Promise.all([saves.addStatement(statement), run()]);
      return rows;
    } catch (error) {
      // Only what was saved has happened.
      this.#forget();
      if (error instanceof Outdated && mayRetry) return this.#write(statement, false);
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
    const close = ({ postgres, saves }: Open) => (saves.release(), postgres.close());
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
    const { saves, image, statements } = await Saves.load(this.#name);
    try {
      const disk = new Disk(image);
      const postgres = await PGlite.create({
        fs: disk,
        pgliteWasmModule,
        initdbWasmModule,
        fsBundle: new Blob([data]),
        initDbStartParams: ["--wal-segsize=1"],
        startParams: [...PGlite.defaultStartParams, ...SMALL.flatMap((setting) => ["-c", setting])],
      });
      // The first write saves the tables with it.
      await postgres.exec(saves.isEmpty ? TABLES : statements.join(";"));
      return { postgres, disk, saves };
    } catch (error) {
      saves.release();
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
