// What the store keeps in IndexedDB: the pages of PGlite's disk as they once were, and each statement since.
//
// Each save is one transaction, so it is whole or absent whenever a tab is closed. PGlite's own IndexedDB disk
// rewrites whole files at each commit, and its OPFS one can lose its directory if it is cut off.

const STORES = ["files", "pages", "saves"];
/** The most that a start has to run again. */
const MAX_STATEMENTS = 256;
/** Storage that hangs must not hold an escalation up for good. */
const TIMEOUT_MS = 20_000;

/** A file or a folder. Its pages are saved under its id, so a rename does not move them. */
export interface Entry {
  id: number;
  path: string;
  mode: number;
  size: number;
}

export interface Page {
  file: number;
  number: number;
  /** A page that has none holds zeros. */
  bytes?: Uint8Array;
}

export interface Image {
  entries: Entry[];
  pages: Page[];
}

export interface Changes extends Image {
  removedFiles: number[];
}

/** Another tab has saved since this one loaded. */
export class Outdated extends Error {}

export class Saves {
  private constructor(
    private readonly database: IDBDatabase,
    /** How many saves there have been. */
    private count: number,
    /** How many of the last were statements. */
    private statements: number,
  ) {}

  /** Gives the disk, and the statements to run on it, in order. */
  static async load(name: string): Promise<{ saves: Saves; image: Image; statements: string[] }> {
    const database = await open(name);
    const reading = database.transaction(STORES);
    const readLastSaves = async () => {
      const saves = reading.objectStore("saves");
      const count = Number((await result(saves.openKeyCursor(null, "prev")))?.key ?? 0);
      const last = await result<unknown[]>(saves.getAll(IDBKeyRange.lowerBound(count - MAX_STATEMENTS, true)));
      return { count, statements: last.filter((save) => typeof save === "string") };
    };
    const [entries, keys, contents, { count, statements }] = await Promise.all([
      result<Entry[]>(reading.objectStore("files").getAll()),
      result(reading.objectStore("pages").getAllKeys()),
      result<Uint8Array[]>(reading.objectStore("pages").getAll()),
      readLastSaves(),
    ]);
    const pages = (keys as [number, number][]).map(([file, number], at) => ({ file, number, bytes: contents[at] }));
    return { saves: new Saves(database, count, statements.length), image: { entries, pages }, statements };
  }

  get isEmpty(): boolean {
    return this.count === 0;
  }

  /** Whether the next save must be of pages. */
  get needsPages(): boolean {
    return this.isEmpty || this.statements >= MAX_STATEMENTS;
  }

  async isOutdated(): Promise<boolean> {
    const saves = this.database.transaction("saves").objectStore("saves");
    return (await result(saves.count(this.count + 1))) > 0;
  }

  async addStatement(statement: string): Promise<void> {
    await this.#commit(this.#begin(["saves"]), statement);
    this.statements += 1;
  }

  /** The pages must hold the work of every statement so far. */
  async addPages({ entries, pages, removedFiles }: Changes): Promise<void> {
    const saving = this.#begin(STORES);
    for (const entry of entries) saving.objectStore("files").put(entry);
    for (const { file, number, bytes } of pages) {
      if (bytes) saving.objectStore("pages").put(bytes, [file, number]);
      else saving.objectStore("pages").delete([file, number]);
    }
    for (const file of this.isEmpty ? [] : removedFiles) {
      saving.objectStore("files").delete(file);
      saving.objectStore("pages").delete(IDBKeyRange.bound([file], [file, Infinity]));
    }
    // Their numbers stay taken, for a tab that has not heard of them.
    for (let back = 0; back < this.statements; back++) saving.objectStore("saves").put(null, this.count - back);
    await this.#commit(saving, null);
    this.statements = 0;
  }

  release() {
    this.database.close();
  }

  #begin(stores: string[]): IDBTransaction {
    return this.database.transaction(stores, "readwrite", { durability: "strict" });
  }

  /** Returns once the transaction is durable. */
  async #commit(saving: IDBTransaction, statement: string | null): Promise<void> {
    // Each save takes the next number. If another tab has taken it, the whole transaction fails.
    saving.objectStore("saves").add(statement, this.count + 1);
    // Otherwise it would first wait for the reply to each request.
    saving.commit();
    await inTime((resolve, reject) => {
      saving.oncomplete = resolve;
      saving.onabort = () => reject(whyAborted(saving));
    });
    this.count += 1;
  }
}

async function open(name: string): Promise<IDBDatabase> {
  const opening = indexedDB.open(name);
  opening.onupgradeneeded = () => {
    opening.result.createObjectStore("files", { keyPath: "id" });
    opening.result.createObjectStore("pages");
    opening.result.createObjectStore("saves");
  };
  const database = await result(opening);
  // Whoever deletes the store need not wait for this tab, whose next save then fails.
  database.onversionchange = () => database.close();
  return database;
}

function whyAborted({ error }: IDBTransaction): Error {
  if (error?.name === "ConstraintError") return new Outdated("another tab is writing");
  return error ?? new Error("the save was cut off");
}

function result<T>(request: IDBRequest<T>): Promise<T> {
  return inTime((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

function inTime<T>(start: (resolve: (value: T) => void, reject: (error: unknown) => void) => void): Promise<T> {
  let timer: ReturnType<typeof setTimeout>;
  return new Promise<T>((resolve, reject) => {
    timer = setTimeout(() => reject(new Error("IndexedDB did not answer")), TIMEOUT_MS);
    start(resolve, reject);
  }).finally(() => clearTimeout(timer));
}
