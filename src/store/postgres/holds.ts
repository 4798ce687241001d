import { setTimeout as sleep } from "node:timers/promises";
import { type Backend, type Holds, type Lapse, type Release, type Statement, sql } from "../backend.js";
import { sha256 } from "../chain.js";
import type { Server } from "./server.js";
import { Session } from "./session.js";

/** After a restart nothing is held. Everyone gets this long to take back what they had. */
const GRACE_MS = 1000;

const TRY_LOCK = "SELECT pg_try_advisory_lock($1::integer, $2::integer)";
const UNLOCK = "SELECT pg_advisory_unlock($1::integer, $2::integer)";
const IS_LOCKED = `SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND granted
  AND classid = $1 AND objid = $2 AND objsubid = 2
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`;

/** A lock's key is two integers, which here are 31 bits each of the name's digest. */
export function onLock(text: string, name: string): Statement {
  const digest = Buffer.from(sha256(name), "hex");
  return sql(text, digest.readUInt32BE(0) >>> 1, digest.readUInt32BE(4) >>> 1);
}

/** Advisory locks. They go when their session does, so each new session tries to take them back. */
export class AdvisoryHolds implements Holds {
  readonly session: Session;
  readonly #held = new Map<string, symbol>();
  readonly #listeners = new Set<(lapse: Lapse) => void>();
  #wasLost = false;
  #graceEnds = 0;

  constructor(
    private readonly server: Server,
    onLost: () => void,
  ) {
    this.session = new Session(server, {
      restore: (run) => this.#regain(run),
      onLost: () => {
        this.#wasLost = true;
        onLost();
      },
    });
  }

  tryHold(name: string): Promise<Release | undefined> {
    return this.#settled(async (run) => {
      // A session may take its own lock any number of times.
      if (this.#held.has(name) || !(await answers(run, onLock(TRY_LOCK, name)))) return undefined;
      const token = Symbol(name);
      this.#held.set(name, token);
      return () => this.#release(name, token);
    });
  }

  isHeld(name: string): Promise<boolean> {
    return this.#settled(async (run) => this.#held.has(name) || answers(run, onLock(IS_LOCKED, name)));
  }

  onLapse(listener: (lapse: Lapse) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  #settled<T>(work: (run: Backend["run"]) => Promise<T>): Promise<T> {
    return this.server.persist(async () => {
      while (true) {
        // Asked within the turn, since a new session may begin its grace while this waits for one.
        const done = await this.session.use(
          async (run) => performance.now() >= this.#graceEnds && { result: await work(run) },
        );
        if (done) return done.result;
        await sleep(Math.max(0, this.#graceEnds - performance.now()));
      }
    });
  }

  /** It never waits for the server: without a session, the lock is gone already. */
  async #release(name: string, token: symbol): Promise<void> {
    if (this.#held.get(name) !== token) return;
    this.#held.delete(name);
    await this.session.run([onLock(UNLOCK, name)]).catch(() => {});
  }

  async #regain(run: Backend["run"]): Promise<void> {
    if (!this.#wasLost) return;
    const names = [...this.#held.keys()];
    const results = await run(names.map((name) => onLock(TRY_LOCK, name)));
    this.#graceEnds = performance.now() + GRACE_MS;
    for (const [index, name] of names.entries()) {
      const regained = results[index]?.[0]?.[0] === "t";
      if (!regained) this.#held.delete(name);
      for (const listener of this.#listeners) listener({ name, regained });
    }
  }
}

async function answers(run: Backend["run"], question: Statement): Promise<boolean> {
  const [[row] = []] = await run([question]);
  return row?.[0] === "t";
}
