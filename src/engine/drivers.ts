import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { RefoldError } from "../errors.js";
import { hasEnded, pending } from "../state/next.js";
import type { Release } from "../store/backend.js";
import { unanswered } from "../store/inbox.js";
import { type Admission, standsInLine, tryAdmit } from "./admission.js";
import { relayToParent } from "./agents/children.js";
import { Driver } from "./driver.js";
import { Journal } from "./journal.js";
import { loadRun } from "./load.js";
import { takeItem } from "./mailbox.js";
import { nextNotice } from "./notices.js";
import { decide, type Request } from "./requests.js";
import type { Runtime } from "./runtime.js";
import { adaptToEngine, checkDrivable } from "./settings.js";

/** This engine's spell of work on a run. `done` rejects with whatever broke it off. */
export interface Shift {
  /** `blocked`: the run's turn had not come, and this engine does not wait in line. */
  done: Promise<"blocked" | undefined>;
}

export interface Errand {
  request?: Request;
  /** An inbox item that the caller posted, and waits on. */
  item?: string;
  /** `none` only delivers. `stop` drives a run that is being cancelled, which needs no model or tool. */
  work: "all" | "stop" | "none";
}

const IDLE: Shift = { done: Promise.resolve(undefined) };
const IN_LINE_POLL_MS = 100;

/** The runs that this engine drives. A run has one driver at a time, among all processes. */
export class Drivers {
  readonly #shifts = new Map<string, Shift>();
  readonly #drivers = new Set<Driver>();
  readonly #holding = new Set<Promise<unknown>>();
  #closed = false;

  constructor(private readonly runtime: () => Runtime) {}

  shiftOf(id: string): Shift | undefined {
    return this.#shifts.get(id);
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
      const hasNews = drafts.length > 0 || mail.length > 0;
      const hasWork = work !== "none" && pending(journal.state).effect !== undefined;
      if (work === "all" && !hasEnded(journal.state)) checkDrivable(runtime, journal.state);

      // Nothing follows a run's last event, not even for mail that has to be turned away.
      const claims = !hasEnded(journal.state) && (hasNews || (hasWork && !standsInLine(journal.state)));
      if (claims) claim(journal);
      journal.recordAll(drafts);
      for (const posted of mail) takeItem(runtime, journal, posted);
      if (claims && work === "all") adaptToEngine(runtime, journal);
      await journal.commit();
      // A crash may have cut its children short too. This is done while the run is held, so no one sees it idle.
      if (work === "all") for (const child of journal.state.ties.children) await this.wake(child.run);
      return work !== "none" && (hasNews || hasWork) ? journal : undefined;
    });
  }

  /** Gets a run going on behalf of another. One that this engine cannot drive is left for an engine that can. */
  async wake(id: string): Promise<void> {
    await this.take(id, { work: "all" }).catch((error) => {
      if (!(error instanceof RefoldError)) throw error;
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

  /** Resolves once this engine drives nothing, not even the runs that its runs have woken. */
  async idle(): Promise<void> {
    while (this.#holding.size + this.#shifts.size > 0) {
      await Promise.allSettled([...this.#holding, ...[...this.#shifts.values()].map((shift) => shift.done)]);
    }
  }

  /** Interrupts every run, and waits until each has come to rest. */
  close(why: "interrupted" | "lost" = "interrupted"): Promise<void> {
    this.#closed = true;
    for (const driver of this.#drivers) driver.interrupt(why);
    return this.idle();
  }

  async #hold(id: string, prepare: () => Promise<Journal | undefined>): Promise<Shift | undefined> {
    const release = await this.#tryHold(id);
    if (!release) return undefined;
    const journal = await prepare().catch(async (error) => {
      await release();
      throw error;
    });
    const { dispatch } = this.runtime();
    if (!journal || this.#closed || dispatch) {
      await release();
      if (journal) await dispatch?.(id);
      return IDLE;
    }

    const shift: Shift = {
      done: this.#work(journal).finally(async () => {
        await release().finally(() => this.#shifts.get(id) === shift && this.#shifts.delete(id));
      }),
    };
    // Whoever asks for the run's result hears of a failure. Nobody has to ask.
    shift.done.catch(() => {});
    this.#shifts.set(id, shift);
    return shift;
  }

  async #work(journal: Journal): Promise<"blocked" | undefined> {
    const runtime = this.runtime();
    const inLine = standsInLine(journal.state) && pending(journal.state).effect !== undefined;
    const slot = inLine ? await this.#waitInLine(journal) : undefined;
    if (typeof slot === "string") return slot === "busy" && !this.#closed ? "blocked" : undefined;

    const driver = new Driver(runtime, journal);
    const stopRelaying = relayToParent(runtime, journal.state);
    this.#drivers.add(driver);
    try {
      if (this.#closed) return undefined;
      // Claimed only now, so that time in line is not driven time.
      if (inLine) claim(journal);
      if (inLine && !journal.state.run.stop) adaptToEngine(runtime, journal);
      await driver.drive();
      return undefined;
    } finally {
      this.#drivers.delete(driver);
      await stopRelaying();
      await slot?.();
    }
  }

  /** A run in line still reads its mail, so it can be added to or cancelled. */
  async #waitInLine(journal: Journal): Promise<Admission> {
    const runtime = this.runtime();
    while (true) {
      const mail = await unanswered(runtime.store, journal.stream);
      if (mail.length > 0) claim(journal);
      for (const item of mail) takeItem(runtime, journal, item);
      await journal.commit();
      const admission = await tryAdmit(runtime, journal.state);
      if (admission !== "busy" || !runtime.waitsInLine || this.#closed) return admission;
      await nextNotice(
        runtime.store,
        IN_LINE_POLL_MS,
        ({ kind, stream }) => kind === "released" || (kind === "posted" && stream === journal.stream),
      );
    }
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
