import { PGlite } from "@electric-sql/pglite";
import { messageOf } from "../../base/errors.js";
import { onlyReads, type Row, type Statement } from "../backend.js";
import { isDamage } from "../troubles.js";
import { SeededFS, SyncingFS } from "./filesystems.js";
import { Housekeeping } from "./housekeeping.js";
import { readTemplate } from "./template.js";
import { enterPostgres, postgresModule } from "./wasm.js";
import { DatabaseError, endsReady, Messages, readResults } from "./wire.js";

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
const LONGJMP_STATUS = 100;

/** Only raw messages are sent, so the catalogue of types that PGlite reads at each start is not needed. */
class RawPGlite extends PGlite {
  override async _initArrayTypes(): Promise<void> {}
}

/** One PGlite instance, spoken to in the wire protocol: a transaction is one call, with prepared statements. */
export class Database {
  readonly #pglite: PGlite;
  readonly #disk: SyncingFS | undefined;
  readonly #prepared = new Map<string, string>();
  readonly #housekeeping = new Housekeeping((command) => this.#send(new Messages().query(command))[0] ?? []);
  #schema = "public";
  #names = 0;
  #hasMetDamage = false;
  /** Set once PostgreSQL has panicked. Only a fresh instance, which recovers, can go on. */
  #crash: DatabaseError | undefined;

  private constructor(pglite: PGlite, lastComplaint: () => string) {
    this.#pglite = pglite;
    this.#disk = pglite.fs instanceof SyncingFS ? pglite.fs : undefined;
    this.#watchForPanic(lastComplaint);
  }

  static onDisk(folder: string): Promise<Database> {
    return Database.#start(new SyncingFS(folder));
  }

  static inMemory(): Promise<Database> {
    return Database.#start(new SeededFS(readTemplate()));
  }

  static async #start(fs: SyncingFS | SeededFS): Promise<Database> {
    let complaint = "";
    const onStderr = (line: string): boolean => {
      if (/\b(PANIC|FATAL):/.test(line)) complaint ||= line.replace(/^.*?(PANIC|FATAL):\s*/, "");
      return false;
    };
    const defaults = PGlite.defaultStartParams.filter((flag) => flag !== "-F");
    const startParams = [...defaults, ...SETTINGS.flatMap((setting) => ["-c", setting])];
    try {
      const pglite = new RawPGlite({ fs, startParams, onStderr, pgliteWasmModule: postgresModule() });
      await inPostgres(() => pglite.waitReady);
      if (complaint) throw new Error(complaint);
      return new Database(pglite, () => complaint);
    } catch (cause) {
      const error = stopped(complaint, cause);
      if (fs instanceof SyncingFS) fs.abandon({ undo: isDamage(error) });
      throw error;
    }
  }

  get hasCrashed(): boolean {
    return this.#crash !== undefined;
  }

  /** Its files are not the ones that it opened. It writes nothing from then on. */
  get isReplaced(): boolean {
    return this.#disk?.guard.isReplaced ?? false;
  }

  /** Statements mean this schema's tables from now on. PostgreSQL plans the prepared ones again. */
  use(schema: string): void {
    if (schema !== this.#schema) this.#send(new Messages().query(`SET search_path = ${schema}`));
    this.#schema = schema;
  }

  run(statements: Statement[]): Row[][] {
    const fresh = new Map<string, string>();
    const messages = new Messages();
    for (const { text, values = [] } of statements) {
      let name = this.#prepared.get(text) ?? fresh.get(text);
      if (name === undefined) {
        name = `s${this.#names++}`;
        fresh.set(text, name);
        messages.parse(name, text);
      }
      messages.execute(name, values);
    }
    const message = messages.sync();
    const writes = !onlyReads(statements);
    if (writes) this.#housekeeping.beforeWrite();
    const results = this.#send(message);
    for (const [text, name] of fresh) this.#prepared.set(text, name);
    if (writes) {
      this.#disk?.undo.forget();
      this.#housekeeping.afterWrite(statements, message.length);
    }
    return results;
  }

  async close(): Promise<void> {
    if (this.isReplaced) return this.#disk?.abandon({ undo: false });
    const undo = this.#hasMetDamage && this.#disk?.undo.isPossible === true;
    if (!undo) this.#housekeeping.beforeClose();
    // After a panic nothing more may be written, so only the files are closed.
    if (!this.#crash && !undo) await inPostgres(() => this.#pglite.close()).catch(() => {});
    this.#disk?.abandon({ undo });
  }

  #send(message: Uint8Array): Row[][] {
    if (this.#crash) throw this.#crash;
    const chunks: Uint8Array[] = [];
    const leave = enterPostgres();
    // The call does all its work before it returns, and a crash is reported through #crash.
    this.#pglite
      .execProtocolRawStream(message, { syncToFs: false, onRawData: (bytes) => chunks.push(bytes.slice()) })
      .catch(() => {});
    leave();
    const reply = Buffer.concat(chunks);
    try {
      if (this.#crash) throw this.#crash;
      if (endsReady(reply)) return readResults(reply);
      this.#crash = stopped("", "PostgreSQL broke off its reply");
      readResults(reply);
      throw this.#crash;
    } catch (error) {
      this.#hasMetDamage ||= isDamage(error);
      throw error;
    }
  }

  /** PGlite swallows a panic and runs on, so a commit that failed would look acknowledged. */
  #watchForPanic(lastComplaint: () => string): void {
    const module = this.#pglite.Module;
    const { _PostgresMainLoopOnce: loopOnce, stackRestore } = module;
    module._PostgresMainLoopOnce = (): void => {
      try {
        loopOnce();
      } catch (error) {
        if ((error as { status?: number }).status !== LONGJMP_STATUS)
          this.#crash = stopped(lastComplaint(), error);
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

/** `panic`: PostgreSQL gave up, and said why. `abort`: it could not run, which says nothing about its files. */
function stopped(complaint: string, cause: unknown): DatabaseError {
  return complaint ? new DatabaseError("panic", complaint) : new DatabaseError("abort", messageOf(cause));
}

function inPostgres<T>(work: () => Promise<T>): Promise<T> {
  const leave = enterPostgres();
  return work().finally(leave);
}
