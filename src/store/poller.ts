/** Notices can be lost, and a driver that dies sends none. One poller for each store looks on behalf of all who follow runs. */
import { sql } from "./backend.js";
import type { Store } from "./store.js";

const POLL_MS = 250;
/** Runs take turns, so that a poll costs the same however many are followed. */
const HEADS_A_POLL = 200;
const DRIVERS_A_POLL = 5;
/** A notice is seldom lost, so only one poll in this many looks for new events. */
const HEADS_EVERY = 4;

const HEADS = `SELECT id, (SELECT max(seq) FROM events WHERE stream = id COLLATE "C")
  FROM unnest(string_to_array($1, ' ')) AS id`;

/** What a follower waits for. */
export interface Interest {
  run: string;
  /** An event after this one, or the run's deletion. */
  after?: number;
  /** That this turns false. It is asked of one follower for all those of the run. */
  isGoing?: () => Promise<boolean>;
}

interface Follower extends Interest {
  wake(): void;
}

/** Followers by run, with the run that has gone longest without a look first. */
class Queue {
  readonly runs = new Map<string, Set<Follower>>();

  add(follower: Follower): void {
    this.runs.set(follower.run, (this.runs.get(follower.run) ?? new Set()).add(follower));
  }

  delete(follower: Follower): void {
    const followers = this.runs.get(follower.run);
    if (followers?.delete(follower) && followers.size === 0) this.runs.delete(follower.run);
  }

  next(count: number): Map<string, Follower[]> {
    const taken = new Map<string, Follower[]>();
    for (const [run, followers] of this.runs) {
      if (taken.size === count || taken.has(run)) break;
      taken.set(run, [...followers]);
      this.runs.delete(run);
      this.runs.set(run, followers);
    }
    return taken;
  }
}

/** Where a look fails, the followers are woken too, so that each meets the error itself. */
export class Poller {
  readonly #heads = new Queue();
  readonly #drivers = new Queue();
  #timer: NodeJS.Timeout | undefined;
  #isPolling = false;
  #polls = 0;

  constructor(private readonly store: Store) {}

  /** Calls `wake` when a poll finds what the follower waits for. Returns what stops that. */
  add(follower: Follower): () => void {
    if (follower.after !== undefined) this.#heads.add(follower);
    if (follower.isGoing) this.#drivers.add(follower);
    this.#schedule();
    return () => {
      this.#heads.delete(follower);
      this.#drivers.delete(follower);
      this.#schedule();
    };
  }

  /** The timer keeps the process alive, so it runs only while someone waits. */
  #schedule(): void {
    if (this.#heads.runs.size + this.#drivers.runs.size === 0) {
      clearTimeout(this.#timer);
      this.#timer = undefined;
    } else if (!this.#isPolling) this.#timer ??= setTimeout(() => this.#poll(), POLL_MS);
  }

  async #poll(): Promise<void> {
    [this.#timer, this.#isPolling] = [undefined, true];
    if (++this.#polls % HEADS_EVERY === 0) await this.#pollHeads();
    for (const followers of this.#drivers.next(DRIVERS_A_POLL).values()) {
      if (!(await followers[0]?.isGoing?.().catch(() => false))) for (const { wake } of followers) wake();
    }
    this.#isPolling = false;
    this.#schedule();
  }

  async #pollHeads(): Promise<void> {
    const runs = this.#heads.next(HEADS_A_POLL);
    if (runs.size === 0) return;
    const rows = await this.store.query(sql(HEADS, [...runs.keys()].join(" "))).catch(() => []);
    const heads = new Map(rows.map(([run, seq]) => [run, Number(seq)]));
    for (const { run, after = 0, wake } of [...runs.values()].flat()) {
      const head = heads.get(run);
      if (!head || head > after) wake();
    }
  }
}
