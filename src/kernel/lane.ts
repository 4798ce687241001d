/** One lane, and the turns in it. */

import type { Clock } from "../base/clock.js";
import {
  type Asker,
  changeLane,
  isInLine,
  type LaneChanges,
  type LaneLimits,
  type LaneNews,
  leaving,
  steppingAside,
} from "../store/lanes.js";
import type { Store } from "../store/store.js";
import { Watch } from "../store/watch.js";
import { metrics } from "./metrics.js";
import { whileIdle } from "./places.js";

/** How soon a dead process's turns are freed, and a lost notice is made up for. */
const POLL_MS = 500;

export interface Host {
  store: Store;
  clock: Clock;
  /** Gets a sleeping run to read its mail. */
  wake(run: string): void;
  /** The name of a hold that lasts as long as this kernel does. */
  holder(): Promise<string>;
  isClosed(): boolean;
}

type Taken = LaneNews["taken"][number];

/** A turn in a lane, for a run or a call. It can be asked for again after each release. */
export class Turn {
  #position: string | undefined;
  #hasBegun = false;

  constructor(
    private readonly lane: Lane,
    private readonly asker: Asker,
  ) {}

  /** Whether a turn that is taken keeps others out until it is released, and does not only count against a rate. */
  get isHeld(): boolean {
    return Number.isFinite(this.lane.limits.concurrency);
  }

  /** Joins the line, and says whether the turn has come. If not, a run that `sleeps` gets the request `laneCalled` when it does. */
  async ask({ sleeps = false } = {}): Promise<boolean> {
    this.release();
    [this.#position, this.#hasBegun] = [await this.lane.ask({ ...this.asker, sleeps }), false];
    return this.#position !== undefined;
  }

  /** Waits until the turn has come, and frees the worker meanwhile. Its position in line outlasts a crash or a shutdown. */
  async wait(signal: AbortSignal): Promise<void> {
    const { store } = this.lane.host;
    const stream = streamOf(this.asker.run);
    const watch = new Watch(store, [stream]);
    try {
      while (!signal.aborted && !(await this.ask()))
        await whileIdle(
          signal,
          watch.until({ run: stream, isGoing: () => isInLine(store, this.asker) }, signal),
        );
    } finally {
      watch.stop();
    }
    // After a crash nothing can be stored, and the others find out that this process is gone.
    if (signal.aborted && signal.reason.why !== "lost") {
      await store.query((signal.reason.why === "cancelled" ? leaving : steppingAside)(this.asker));
      this.lane.update();
    }
    signal.throwIfAborted();
  }

  /** The rate counts from here. Call it once the work has started, so that the count is never early. */
  begin(): void {
    if (this.#position !== undefined) this.lane.note("begun", this.#position);
    this.#hasBegun = true;
  }

  release(): void {
    if (this.#position !== undefined) this.lane.note(this.#hasBegun ? "ended" : "unused", this.#position);
    this.#position = undefined;
  }
}

/** Where a run that waits in a process hears that one of its turns has been called. */
export function streamOf(run: string): string {
  return `$turn ${run}`;
}

function noChanges(): LaneChanges & {
  answers: { resolve(taken: Taken): void; reject(error: unknown): void }[];
} {
  return { asks: [], begun: [], ended: [], unused: [], lost: [], answers: [] };
}

/** Stores a lane's changes in order, many to a transaction, and keeps its line moving for as long as it has one. */
export class Lane {
  hasLine = false;
  /** Settles once all changes so far are stored. */
  updating: Promise<void> | undefined;
  #changes = noChanges();
  #hasNews = false;
  #holders: string[] = [];
  /** The positions that have been told of their call. */
  #told = new Set<string>();
  #poll: NodeJS.Timeout | undefined;
  #cancelAlarm: (() => void) | undefined;

  constructor(
    readonly host: Host,
    private readonly name: string,
    readonly limits: LaneLimits,
  ) {}

  /** Returns the position of the turn, if it has been taken. */
  async ask(asker: LaneChanges["asks"][number]): Promise<string | undefined> {
    const taken = await new Promise<Taken>((resolve, reject) => {
      this.#changes.asks.push(asker);
      this.#changes.answers.push({ resolve, reject });
      this.update();
    });
    if (taken) metrics()?.laneWait(this.name, this.host.clock.now() - taken.joinedAt);
    return taken?.position;
  }

  note(what: "begun" | "ended" | "unused", position: string): void {
    this.#changes[what].push(position);
    this.update();
  }

  /** Has the store take the changes so far, and call whoever is next. */
  update(): void {
    this.#hasNews = true;
    this.updating ??= (async (): Promise<void> => {
      while (this.#hasNews) {
        await new Promise(setImmediate);
        await this.#updateNow();
      }
      this.updating = undefined;
    })();
  }

  stop(): void {
    clearTimeout(this.#poll);
    this.#cancelAlarm?.();
    [this.#poll, this.#cancelAlarm] = [undefined, undefined];
  }

  async #updateNow(): Promise<void> {
    const { store, clock } = this.host;
    const changes = this.#changes;
    [this.#changes, this.#hasNews] = [noChanges(), false];
    try {
      const holder = await this.host.holder();
      const news = await changeLane(store, this.name, changes, { ...this.limits, holder, now: clock.now() });
      const strangers = news.hasLine
        ? news.holders.filter((one) => one !== holder && !this.#holders.includes(one))
        : [];
      [this.hasLine, this.#holders] = [
        news.hasLine,
        news.hasLine ? news.holders.filter((one) => one !== holder) : [],
      ];
      for (const [index, { resolve }] of changes.answers.entries()) resolve(news.taken[index]);
      this.#tell(news.called);
      this.#watch(news.hasLine, news.opensAt);
      // After a restart, the turns of the process before are freed without a wait for the poll.
      await this.#lookForLost(strangers);
    } catch (error) {
      for (const { reject } of changes.answers) reject(error);
      // A turn that is never released would stay taken for as long as this process lives.
      for (const what of ["begun", "ended", "unused"] as const) this.#changes[what].push(...changes[what]);
      this.#watch(true);
    }
  }

  #tell(called: LaneNews["called"]): void {
    for (const { position, run, sleeps } of called) {
      if (this.#told.has(position)) continue;
      if (!sleeps) this.host.store.announce({ kind: "posted", stream: streamOf(run) });
      else this.host.wake(run);
    }
    this.#told = new Set(called.map(({ position }) => position));
  }

  /** Neither timer keeps the process alive. Whoever waits for a result does. */
  #watch(isNeeded: boolean, opensAt?: number): void {
    const { clock } = this.host;
    if (!isNeeded || this.host.isClosed()) {
      this.stop();
      return;
    }
    // A stream of changes must not keep putting the poll off.
    this.#poll ??= setTimeout(() => void this.#look(), POLL_MS).unref();
    this.#cancelAlarm?.();
    this.#cancelAlarm =
      opensAt === undefined
        ? undefined
        : clock.after(opensAt - clock.now(), () => this.update(), { isBackground: true });
  }

  async #lookForLost(holders: string[]): Promise<void> {
    for (const holder of holders) {
      if (await this.host.store.backend.isHeld(holder).catch(() => true)) continue;
      this.#changes.lost.push(holder);
      this.#hasNews = true;
    }
  }

  async #look(): Promise<void> {
    this.#poll = undefined;
    await this.#lookForLost(this.#holders);
    if (!this.host.isClosed()) this.update();
  }
}
