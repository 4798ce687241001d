import { PGlite, type PGliteOptions, protocol } from "@electric-sql/pglite";
import { messageOf } from "../../errors.js";
import type { Row, Statement } from "../backend.js";
import { SeededFS, SyncingFS } from "./filesystems.js";
import { readTemplate } from "./template.js";

const { serialize } = protocol;

const SETTINGS = [
  "fsync=on",
  // PGlite's fdatasync does nothing.
  "wal_sync_method=fsync",
  "shared_buffers=8MB",
  "max_wal_size=32MB",
  "min_wal_size=8MB",
  // Nothing gathers statistics, so a plan made while a table was tiny must stay good for ever.
  "enable_seqscan=off",
  "enable_bitmapscan=off",
  "plan_cache_mode=force_generic_plan",
];
/** PGlite has no background checkpointer or vacuum. This much writing brings on both. */
const TIDY_AFTER_BYTES = 12 * 1024 * 1024;
const VACUUM_AT_CLOSE_BYTES = 256 * 1024;
const STATEMENT_BYTES = 300;
const LONGJMP_STATUS = 100;

/** An error that PostgreSQL reported. `code` is its SQLSTATE. */
export class DatabaseError extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

/** One PGlite instance, spoken to in the wire protocol: a transaction is one call, with prepared statements. */
export class Database {
  readonly #pglite: PGlite;
  readonly #prepared = new Map<string, string>();
  #names = 0;
  #bytesWritten = 0;
  /** Set once PostgreSQL has panicked. Only a fresh instance, which recovers, can go on. */
  #crash: DatabaseError | undefined;

  private constructor(pglite: PGlite, lastComplaint: () => string) {
    this.#pglite = pglite;
    this.#watchForPanic(lastComplaint);
  }

  static onDisk(folder: string): Promise<Database> {
    return Database.#start(new SyncingFS(folder));
  }

  static inMemory(): Promise<Database> {
    return Database.#start(new SeededFS(readTemplate()));
  }

  static async #start(fs: PGliteOptions["fs"]): Promise<Database> {
    let complaint = "";
    const onStderr = (line: string): boolean => {
      if (/\b(PANIC|FATAL):/.test(line)) complaint = line.replace(/^.*?(PANIC|FATAL):\s*/, "");
      return false;
    };
    const defaults = PGlite.defaultStartParams.filter((flag) => flag !== "-F");
    const startParams = [...defaults, ...SETTINGS.flatMap((setting) => ["-c", setting])];
    try {
      const pglite = await keepingExitCode(() => PGlite.create({ fs, startParams, onStderr }));
      return new Database(pglite, () => complaint);
    } catch (error) {
      throw new DatabaseError("start", complaint || messageOf(error));
    }
  }

  get hasCrashed(): boolean {
    return this.#crash !== undefined;
  }

  run(statements: Statement[]): Row[][] {
    const fresh = new Map<string, string>();
    const messages: Uint8Array[] = [];
    for (const { text, values = [] } of statements) {
      let name = this.#prepared.get(text) ?? fresh.get(text);
      if (name === undefined) {
        name = `s${this.#names++}`;
        fresh.set(text, name);
        messages.push(serialize.parse({ name, text }));
      }
      const bound = serialize.bind({ statement: name, values: values.map(toWire) });
      messages.push(bound, serialize.execute());
      if (!text.startsWith("SELECT")) this.#bytesWritten += bound.length + STATEMENT_BYTES;
    }
    const results = this.#send(Buffer.concat([...messages, serialize.sync()]));
    for (const [text, name] of fresh) this.#prepared.set(text, name);
    if (this.#bytesWritten > TIDY_AFTER_BYTES) this.#tidy("VACUUM runs, inbox, checkpoints", "CHECKPOINT");
    return results;
  }

  async close(): Promise<void> {
    if (this.#bytesWritten > VACUUM_AT_CLOSE_BYTES) this.#tidy("VACUUM runs, inbox, checkpoints");
    // After a panic nothing more may be written, so only the files are closed.
    if (this.#crash) await this.#pglite.fs?.closeFs().catch(() => {});
    else await keepingExitCode(() => this.#pglite.close());
  }

  #tidy(...commands: string[]): void {
    this.#bytesWritten = 0;
    try {
      for (const command of commands) this.#send(serialize.query(command));
    } catch {
      // The caller's commit is durable. Whatever stopped this will stop the next one, and be reported then.
    }
  }

  #send(message: Uint8Array): Row[][] {
    if (this.#crash) throw this.#crash;
    const chunks: Uint8Array[] = [];
    // The call does all its work before it returns, and a crash is reported through #crash.
    this.#pglite
      .execProtocolRawStream(message, { syncToFs: false, onRawData: (bytes) => chunks.push(bytes.slice()) })
      .catch(() => {});
    if (this.#crash) throw this.#crash;
    return readResults(Buffer.concat(chunks));
  }

  /** PGlite swallows a panic and runs on, so a commit that failed would look acknowledged. */
  #watchForPanic(lastComplaint: () => string): void {
    const module = this.#pglite.Module;
    const { _PostgresMainLoopOnce: loopOnce, stackRestore } = module;
    module._PostgresMainLoopOnce = (): void => {
      try {
        loopOnce();
      } catch (error) {
        if ((error as { status?: number }).status !== LONGJMP_STATUS) {
          this.#crash = new DatabaseError("panic", lastComplaint() || messageOf(error));
        }
        throw error;
      }
    };
    // PGlite calls this from its catch block, which makes it the way out of its loop.
    module.stackRestore = (pointer: number): number => {
      if (this.#crash) throw this.#crash;
      return stackRestore(pointer);
    };
  }
}

/** Emscripten sets the exit code of the whole process when PostgreSQL's main returns. */
async function keepingExitCode<T>(work: () => Promise<T>): Promise<T> {
  const { exitCode } = process;
  try {
    return await work();
  } finally {
    process.exitCode = exitCode;
  }
}

function toWire(value: string | number | null | Uint8Array): string | null | Uint8Array {
  return typeof value === "number" ? String(value) : value;
}

/** Each message is a type byte, a length that counts itself, and a body. */
function readResults(reply: Buffer): Row[][] {
  const results: Row[][] = [];
  let rows: Row[] = [];
  for (let at = 0; at < reply.length; at += 1 + reply.readInt32BE(at + 1)) {
    const type = String.fromCharCode(reply[at] ?? 0);
    if (type === "D") rows.push(readRow(reply, at + 5));
    if (type === "E") throw readError(reply.toString("utf8", at + 5, at + reply.readInt32BE(at + 1)));
    if (type === "C") {
      results.push(rows);
      rows = [];
    }
  }
  return results;
}

function readRow(reply: Buffer, start: number): Row {
  const row: Row = [];
  for (let left = reply.readInt16BE(start), at = start + 2; left > 0; left--) {
    const length = reply.readInt32BE(at);
    row.push(length < 0 ? null : reply.toString("utf8", at + 4, at + 4 + length));
    at += 4 + Math.max(0, length);
  }
  return row;
}

function readError(body: string): DatabaseError {
  const fields = new Map(body.split("\0").map((field) => [field[0], field.slice(1)]));
  return new DatabaseError(fields.get("C") ?? "", fields.get("M") ?? "");
}
