// PGlite's disk: files in memory, and a note of what has changed in them.
import { BaseFilesystem, ERRNO_CODES, type FsStats } from "@electric-sql/pglite/basefs";
import type { Changes, Entry, Image } from "./saves.js";

const PAGE = 8192;
const FOLDER = 0o40000;
const FILE = 0o100000;
/** The template databases, which are never opened again. They are most of a new cluster. */
const TEMPLATES = /^\/base\/[14]\//;

interface File extends Entry {
  /** One that is absent holds zeros. */
  pages: Map<number, Uint8Array>;
}

export class Disk extends BaseFilesystem {
  #files = new Map<string, File>();
  #descriptors = new Map<number, File>();
  #lastDescriptor = 0;
  #lastId = 0;
  #changedFiles = new Set<File>();
  #changedPages = new Map<File, Set<number>>();

  constructor({ entries, pages }: Image) {
    super("/");
    const byId = new Map<number, File>();
    for (const entry of entries) {
      const file = { ...entry, pages: new Map() };
      byId.set(file.id, file);
      this.#files.set(file.path, file);
      this.#lastId = Math.max(this.#lastId, file.id);
    }
    for (const { file, number, bytes } of pages) {
      if (bytes) byId.get(file)?.pages.set(number, bytes);
    }
    if (entries.length === 0) this.#create("", FOLDER | 0o700);
  }

  /** What has changed since this was last called. */
  takeChanges(): Changes {
    const changes: Changes = { entries: [], pages: [], removedFiles: [] };
    const isKept = (file: File) => this.#files.get(file.path) === file && !TEMPLATES.test(file.path);
    for (const file of this.#changedFiles) {
      const { id, path, mode, size } = file;
      if (isKept(file)) changes.entries.push({ id, path, mode, size });
      else changes.removedFiles.push(id);
    }
    for (const [file, numbers] of this.#changedPages) {
      for (const number of isKept(file) ? numbers : []) {
        changes.pages.push({ file: file.id, number, bytes: file.pages.get(number) });
      }
    }
    this.#changedFiles.clear();
    this.#changedPages.clear();
    return changes;
  }

  #find(path: string): File {
    return this.#files.get(path) ?? fail(ERRNO_CODES.ENOENT);
  }

  #opened(descriptor: number): File {
    return this.#descriptors.get(descriptor) ?? fail(ERRNO_CODES.EBADF);
  }

  #create(path: string, mode: number) {
    const file = { id: ++this.#lastId, path, mode, size: 0, pages: new Map() };
    this.#files.set(path, file);
    this.#changedFiles.add(file);
  }

  #notePage(file: File, number: number) {
    this.#changedPages.set(file, (this.#changedPages.get(file) ?? new Set<number>()).add(number));
  }

  // What follows is PGlite's interface. A path starts with a slash, and the root's is empty.

  lstat(path: string): FsStats {
    return stats(this.#find(path));
  }

  fstat(descriptor: number): FsStats {
    return stats(this.#opened(descriptor));
  }

  readdir(path: string): string[] {
    const below = [...this.#files.keys()].filter((other) => other.startsWith(`${path}/`));
    return below.map((other) => other.slice(path.length + 1)).filter((name) => !name.includes("/"));
  }

  mkdir(path: string, { mode = 0o700 } = {}) {
    this.#create(path, FOLDER | mode);
  }

  /** It is called only to make an empty file. */
  writeFile(path: string, _empty: string | Uint8Array, { mode = 0o600 } = {}) {
    this.#create(path, FILE | mode);
  }

  chmod(path: string, mode: number) {
    const file = this.#find(path);
    file.mode = mode;
    this.#changedFiles.add(file);
  }

  /** Postgres reads no file's time. */
  utimes() {}

  rename(from: string, to: string) {
    if (this.#files.has(to)) this.unlink(to);
    const moved = [...this.#files.values()].filter(({ path }) => path === from || path.startsWith(`${from}/`));
    for (const file of moved) {
      this.unlink(file.path);
      file.path = to + file.path.slice(from.length);
      this.#files.set(file.path, file);
    }
  }

  unlink(path: string) {
    this.#changedFiles.add(this.#find(path));
    this.#files.delete(path);
  }

  rmdir(path: string) {
    if (this.readdir(path).length > 0) fail(ERRNO_CODES.ENOTEMPTY);
    this.unlink(path);
  }

  truncate(path: string, size: number) {
    const file = this.#find(path);
    for (const [number, page] of file.pages) {
      const kept = size - number * PAGE;
      if (kept >= PAGE) continue;
      if (kept > 0) page.fill(0, kept);
      else file.pages.delete(number);
      this.#notePage(file, number);
    }
    file.size = size;
    this.#changedFiles.add(file);
  }

  open(path: string): number {
    this.#descriptors.set(++this.#lastDescriptor, this.#find(path));
    return this.#lastDescriptor;
  }

  close(descriptor: number) {
    this.#descriptors.delete(descriptor);
  }

  read(descriptor: number, memory: Uint8Array, offset: number, length: number, position: number): number {
    const file = this.#opened(descriptor);
    const count = Math.max(0, Math.min(length, file.size - position));
    const into = new Uint8Array(memory.buffer, memory.byteOffset + offset, count);
    for (const { number, start, part } of inPages(into, position)) {
      const page = file.pages.get(number);
      if (page) part.set(page.subarray(start, start + part.length));
      else part.fill(0);
    }
    return count;
  }

  /** PGlite passes `memory` as an ArrayBuffer, whatever its types say. */
  write(descriptor: number, memory: Uint8Array, offset: number, length: number, position: number): number {
    const file = this.#opened(descriptor);
    const from = new Uint8Array(memory as unknown as ArrayBuffer, offset, length);
    for (const { number, start, part } of inPages(from, position)) {
      if (!file.pages.has(number) && part.every((byte) => byte === 0)) continue;
      const page = file.pages.get(number) ?? new Uint8Array(PAGE);
      page.set(part, start);
      file.pages.set(number, page);
      this.#notePage(file, number);
    }
    if (position + length > file.size) {
      file.size = position + length;
      this.#changedFiles.add(file);
    }
    return length;
  }
}

/** The parts of `bytes` that fall in each page, if they start at `position` in a file. */
function* inPages(bytes: Uint8Array, position: number) {
  for (let done = 0; done < bytes.length; ) {
    const start = (position + done) % PAGE;
    const part = bytes.subarray(done, done + PAGE - start);
    yield { number: Math.floor((position + done) / PAGE), start, part };
    done += part.length;
  }
}

function stats({ id, mode, size }: Entry): FsStats {
  const unused = { dev: 0, nlink: 1, uid: 0, gid: 0, rdev: 0, atime: 0, mtime: 0, ctime: 0 };
  return { ...unused, ino: id, mode, size, blksize: PAGE, blocks: Math.ceil(size / PAGE) };
}

function fail(code: number): never {
  throw Object.assign(new Error(`file error ${code}`), { code });
}
