import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { RefoldError } from "../errors.js";
import { pending } from "../state/next.js";
import type { Release } from "../store/backend.js";
import { unanswered } from "../store/inbox.js";
import { Driver } from "./driver.js";
import { Journal } from "./journal.js";
import { loadRun } from "./load.js";
import { takeItem } from "./mailbox.js";
import { decide, type Request } from "./requests.js";
import type { Runtime } from "./runtime.js";
import { adaptToEngine } from "./settings.js";

/** This engine's spell of work on a run. `done` rejects with whatever broke it off. */
export interface Shift {
  done: Promise<void>;
}

export interface Errand {
  request?: Request;
  /** An inbox item that the caller posted, and waits on. */
  item?: string;
  /** `none` only delivers. `stop` drives a run that is being cancelled, which needs no model or tool. */
  work: "all" | "stop" | "none";
}

const IDLE: Shift = { done: Promise.resolve() };

/** The runs that this engine drives. A run has one driver at a time, among all processes. */
export class Drivers {
  readonly #active = new Map<string, Shift & { driver: Driver }>();
  readonly #holding = new Set<Promise<unknown>>();
  #closed = false;

  constructor(private readonly runtime: () => Runtime) {}

  shiftOf(id: string): Shift | undefined {
    return this.#active.get(id);
  }

  /** Undefined: someone else drives the run. Otherwise the errand is durable by the time this resolves. */
  take(id: string, { request, item, work }: Errand): Promise<Shift | undefined> {
    const runtime = this.runtime();
    return this.holding(id, async () => {
      const journal = new Journal(runtime, id, await loadRun(runtime.store, id));
      const mail = (await unanswered(runtime.store, id)).filter(
        (mail) => work !== "none" || mail.id === item,
      );
      const drafts = request ? decide(runtime, journal.state, request) : [];
      const hasWork = work !== "none" && pending(journal.state).effect !== undefined;
      if (drafts.length === 0 && mail.length === 0 && !hasWork) return undefined;

      // Nothing follows a run's last event, not even for mail that has to be turned away.
      if (pending(journal.state).effect || pending(journal.state).waitsFor) claim(journal);
      journal.recordAll(drafts);
      for (const posted of mail) takeItem(runtime, journal, posted);
      if (work === "all") adaptToEngine(runtime, journal);
      await journal.commit();
      return work === "none" ? undefined : journal;
    });
  }

  /**
   * Runs `prepare` while holding the run, and goes on to drive the journal that it returns, if any.
   * Undefined: someone else holds the run.
   */
  holding(id: string, prepare: () => Promise<Journal | undefined>): Promise<Shift | undefined> {
    if (this.#closed)
      return Promise.reject(new RefoldError("engine_closed", "The engine is closed. Open another one."));
    const held = this.#hold(id, prepare);
    const settled: Promise<unknown> = held.catch(() => {}).then(() => this.#holding.delete(settled));
    this.#holding.add(settled);
    return held;
  }

  /** Interrupts every run, and waits until each has come to rest. */
  async close(why: "interrupted" | "lost" = "interrupted"): Promise<void> {
    this.#closed = true;
    for (const { driver } of this.#active.values()) driver.interrupt(why);
    await Promise.all(this.#holding);
    await Promise.allSettled([...this.#active.values()].map((shift) => shift.done));
  }

  async #hold(id: string, prepare: () => Promise<Journal | undefined>): Promise<Shift | undefined> {
    const release = await this.#tryHold(id);
    if (!release) return undefined;
    const journal = await prepare().catch(async (error) => {
      await release();
      throw error;
    });
    if (!journal || this.#closed) return release().then(() => IDLE);

    const driver = new Driver(this.runtime(), journal);
    const done = driver.drive().finally(() => {
      this.#active.delete(id);
      return release();
    });
    // Whoever asks for the run's result hears of a failure. Nobody has to ask.
    done.catch(() => {});
    this.#active.set(id, { driver, done });
    return { done };
  }

  async #tryHold(id: string): Promise<Release | undefined> {
    const { store } = this.runtime();
    // Someone who only looks whether the run is held can make one try fail.
    do {
      const release = await store.backend.tryHold(id);
      if (release) return () => release().then(() => store.announce({ kind: "released", stream: id }));
    } while (!(await store.backend.isHeld(id)));
    return undefined;
  }
}

/** The claim takes the next seq, which is what fences off any earlier driver. */
export function claim(journal: Journal): void {
  const epoch = journal.state.run.epoch + 1;
  journal.record("run.claimed", { epoch, driver: randomUUID(), host: hostname(), pid: process.pid });
}
