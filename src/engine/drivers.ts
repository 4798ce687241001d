import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { codeOf, RefoldError } from "../errors.js";
import { hasEnded, pending } from "../state/next.js";
import type { RunResult } from "../state/result.js";
import type { Release } from "../store/backend.js";
import { unanswered } from "../store/inbox.js";
import { type Admission, standsInLine, tryAdmit } from "./admission.js";
import { relayToParent } from "./agents/children.js";
import { lostChildren } from "./agents/family.js";
import { isSuspect, keepsCrashing, noteRelease, Probation, park } from "./crash-loops.js";
import { adaptToEngine, checkDrivable } from "./drivable.js";
import { Driver } from "./driver.js";
import { handOver, isForWorkers, watchHolds } from "./handover.js";
import { Journal } from "./journal.js";
import { loadRun } from "./load.js";
import { passBudgetOn, takeItem } from "./mailbox.js";
import { nextNotice } from "./notices.js";
import { traced } from "./observers/telemetry.js";
import { bringWorkspace, checkMovable } from "./relocate.js";
import { decide, isMessage, type Request } from "./requests.js";
import type { Runtime } from "./runtime.js";
import { enqueue } from "./sessions/queue.js";
import { stopStoring } from "./storing.js";

/** This engine's spell of work on a run. `done` rejects with whatever broke it off. */
export interface Shift {
  /** `blocked`: the run's turn had not come, and this engine does not wait in line. */
  done: Promise<"blocked" | undefined>;
  /** Set once the run's end is durable, if this shift saw all its calls. */
  result?: RunResult;
}

export interface Errand {
  request?: Request;
  /** An inbox item that the caller posted, and waits on. */
  item?: string;
  /** `none` only delivers. `stop` drives a run that is being cancelled, which needs no model or tool. */
  work: "all" | "stop" | "none";
  /** It is a worker's own job, which is not handed to the queue again. */
  here?: boolean;
}

/** What to do with a held run: drive this journal, leave it to the workers, or nothing. */
type Prepared = Journal | "workers" | undefined;

const IDLE: Shift = { done: Promise.resolve(undefined) };
const IN_LINE_POLL_MS = 100;

/** The runs that this engine drives. A run has one driver at a time, among all processes. */
export class Drivers {
  readonly #shifts = new Map<string, Shift>();
  readonly #drivers = new Set<Driver>();
  readonly #holding = new Set<Promise<unknown>>();
  readonly #probation = new Probation();
  #closed = false;

  constructor(private readonly runtime: () => Runtime) {}

  shiftOf(id: string): Shift | undefined {
    return this.#shifts.get(id);
  }

  /** Undefined: someone else drives the run. Otherwise the errand is durable by the time this resolves. */
  take(id: string, { request, item, work, here }: Errand): Promise<Shift | undefined> {
    const runtime = this.runtime();
    return this.#track(id, async () => {
      const journal = new Journal(runtime, id, await loadRun(runtime.store, id));
      // A crash can fall between a run's first commit and its place in the queue.
      const { ties, run } = journal.state;
      if (ties.session && run.epoch === 0) await enqueue(runtime, ties.session, id);
      const mail = (await unanswered(runtime.store, id)).filter(
        (mail) => work !== "none" || mail.id === item || isMessage(mail.item),
      );
      const drafts = request ? decide(runtime, journal.state, request) : [];
      if (work === "all")
        drafts.push(...(await lostChildren(runtime.store, journal.state, runtime.clock.now())));
      const isAttended = request !== undefined && !(request.kind === "resume" && request.unattended);
      if (work === "all" && !isAttended && mail.length === 0 && keepsCrashing(journal)) return park(journal);
      const hasNews = drafts.length > 0 || mail.length > 0;
      const hasWork = work !== "none" && pending(journal.state).effect !== undefined;
      const isAway = work !== "none" && !here && (await isForWorkers(runtime, id, journal.state));
      const drives = work === "all" && !isAway;
      const changes = request?.kind === "resume" ? request.changes : {};
      if (drives && !hasEnded(journal.state)) checkDrivable(runtime, journal.state, changes);
      if (drives) await checkMovable(runtime, journal.state);

      // Nothing follows a run's last event, not even for mail that has to be turned away.
      const claims =
        !hasEnded(journal.state) && (hasNews || (hasWork && !isAway && !mustBeAdmitted(journal)));
      if (claims) claim(journal, here);
      // A message that is only delivered must not overtake those that a crash left in the inbox.
      if (work !== "none") journal.recordAll(drafts);
      for (const posted of mail) takeItem(runtime, journal, posted);
      if (work === "none") journal.recordAll(drafts);
      if (request) passBudgetOn(runtime, journal, request);
      if (claims && drives) adaptToEngine(runtime, journal);
      await journal.commit();
      // A crash may have cut its children short too. This is done while the run is held, so no one sees it idle.
      if (work === "all") for (const child of journal.state.ties.children) await this.wake(child.run);
      if (work === "none" || !(hasNews || hasWork)) return undefined;
      return isAway ? "workers" : journal;
    });
  }

  /** Gets a run going on behalf of another. One that this engine cannot drive is left for an engine that can. */
  async wake(id: string): Promise<void> {
    const runtime = this.runtime();
    if (runtime.dispatch) return handOver(runtime, id);
    await this.take(id, { work: "all" }).catch((error) => {
      if (!(error instanceof RefoldError)) throw error;
    });
  }

  /**
   * Runs `prepare` while holding the run, and goes on to drive the journal that it returns, if any.
   * Undefined: someone else holds the run.
   */
  holding(id: string, prepare: () => Promise<Prepared>): Promise<Shift | undefined> {
    return this.#track(id, async () => {
      const prepared = await prepare();
      return prepared && this.runtime().dispatch ? "workers" : prepared;
    });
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

  /** Each run stops once the model turn or call in hand has its result, so that nothing is left unknown. */
  windDown(): void {
    for (const driver of this.#drivers) driver.windDown();
  }

  #track(id: string, prepare: () => Promise<Prepared>): Promise<Shift | undefined> {
    if (this.#closed)
      return Promise.reject(new RefoldError("engine_closed", "The engine is closed. Open another one."));
    const held = this.#hold(id, prepare);
    const settled: Promise<unknown> = held.catch(() => {}).then(() => this.#holding.delete(settled));
    this.#holding.add(settled);
    return held;
  }

  async #hold(id: string, prepare: () => Promise<Prepared>): Promise<Shift | undefined> {
    const release = await this.#tryHold(id);
    if (!release) return undefined;
    const journal = await prepare().catch(async (error) => {
      await release();
      throw error;
    });
    if (!journal || journal === "workers" || this.#closed) {
      await release();
      if (journal === "workers") await handOver(this.runtime(), id);
      return IDLE;
    }

    const shift: Shift = {
      done: this.#work(journal)
        .then((blocked) => {
          shift.result = journal.result;
          return blocked;
        })
        .finally(() => release().finally(() => this.#shifts.get(id) === shift && this.#shifts.delete(id))),
    };
    // Whoever asks for the run's result hears of a failure. Nobody has to ask.
    shift.done.catch(() => {});
    this.#shifts.set(id, shift);
    return shift;
  }

  async #work(journal: Journal): Promise<"blocked" | undefined> {
    const runtime = this.runtime();
    const inLine = mustBeAdmitted(journal) && pending(journal.state).effect !== undefined;
    const slot = inLine ? await this.#waitInLine(journal) : undefined;
    if (typeof slot === "string") return slot === "busy" && !this.#closed ? "blocked" : undefined;

    const driver = new Driver(runtime, journal);
    const stopRelaying = relayToParent(runtime, journal.state);
    const stopWatching = watchHolds(runtime, journal, slot?.name, (error) => driver.fail(error));
    this.#drivers.add(driver);
    try {
      if (this.#closed) return undefined;
      // Claimed only now, so that time in line is not driven time.
      if (inLine) claim(journal, !runtime.waitsInLine);
      if (inLine && !journal.state.run.stop) adaptToEngine(runtime, journal);
      await bringWorkspace(runtime, journal);
      await traced(runtime, journal, () => driver.drive());
      await noteRelease(journal);
      return undefined;
    } catch (error) {
      // A driver that has been replaced appends nothing.
      if (codeOf(error) !== "conflict") await noteRelease(journal);
      throw error;
    } finally {
      this.#drivers.delete(driver);
      stopWatching?.();
      await stopRelaying();
      await slot?.release();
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
      const admission = await this.#probation.admit(journal, () => tryAdmit(runtime, journal.state));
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
      if (!release) continue;
      return async () => {
        await stopStoring(store, id);
        await release();
        store.announce({ kind: "released", stream: id });
      };
    } while (!(await store.backend.isHeld(id)));
    return undefined;
  }
}

function mustBeAdmitted(journal: Journal): boolean {
  return standsInLine(journal.state) || isSuspect(journal);
}

/** The claim takes the next seq, which is what fences off any earlier driver. */
export function claim(journal: Journal, byWorker = false): void {
  const epoch = journal.state.run.epoch + 1;
  // `worker` comes first, since a worker's claim is found by how its JSON starts.
  journal.record("run.claimed", {
    worker: byWorker || undefined,
    epoch,
    driver: randomUUID(),
    host: hostname(),
    pid: process.pid,
  });
}
