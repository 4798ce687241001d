import { codeOf } from "../base/errors.js";
import type { Release } from "../store/backend.js";
import { findEvent } from "../store/events.js";
import { type Store, takenOver } from "../store/store.js";
import { ADMITTED, Admission, needsAdmission } from "./admission.js";
import { Driver } from "./driver.js";
import type { Journal } from "./journal.js";
import type { Admitted, Blocked, ChildResult, Performer } from "./kind.js";
import { Places } from "./places.js";

/** This process's work on a run. */
export interface ActiveRun {
  /** Rejects with whatever broke the work off. It gives what the run waits behind, if the driver left for that. */
  done: Promise<Blocked | undefined>;
  /** Resolves once the run has had its turn, or has been denied it. */
  admitted?: Promise<unknown>;
  /** Resolves when the run first needs no place, though its driver stays. */
  idle?: Promise<undefined>;
  /** The journal's `total`, once the run's end is durable. */
  total?: unknown;
}

interface Host {
  store: Store;
  /** A worker leaves a run whose turn has not come, and remembers only its id. */
  isWorker: boolean;
  tellParent(parent: string, result: ChildResult): Promise<void>;
  /** Runs just before the run's lock is released. `isSound`: the store has all that the journal has. */
  onLeave(journal: Journal, isSound: boolean): void;
  /** Runs once the lock is free. */
  onRest(journal: Journal): void;
}

/** The drivers of this process. Each waits for its run's turn, works, and lets the run go. */
export class Drivers {
  readonly places = new Places();
  readonly admission: Admission;
  readonly #byRun = new Map<string, { driver: Driver; active: ActiveRun }>();
  /** What `close` or `pauseAll` does to each driver, also to one that is only about to start. */
  readonly #forAll: ((driver: Driver) => void)[] = [];

  constructor(private readonly host: Host) {
    this.admission = new Admission(host.store);
  }

  get(id: string): { driver: Driver; active: ActiveRun } | undefined {
    return this.#byRun.get(id);
  }

  get all(): { driver: Driver; active: ActiveRun }[] {
    return [...this.#byRun.values()];
  }

  /** Takes over the run's lock. */
  start(journal: Journal, unlock: Release): ActiveRun {
    const { stream } = journal;
    let noteIdle = (): void => {};
    const idle = new Promise<undefined>((resolve) => {
      noteIdle = (): void => resolve(undefined);
    });
    const driver = new Driver(journal, this.places, () => {
      noteIdle();
      this.host.store.announce({ kind: "idle", stream });
    });
    for (const act of this.#forAll) act(driver);
    const admission = this.#admit(driver);
    const run = async (): ActiveRun["done"] => {
      let isSound = false;
      try {
        const blocked = await admission
          .then((answer) => this.#drive(driver, answer))
          .finally(() => driver.leave());
        await this.#noteRelease(journal);
        active.total = journal.total;
        isSound = journal.isDurable;
        return blocked;
      } catch (error) {
        if (codeOf(error) !== "conflict") await this.#noteRelease(journal);
        // A run at rest takes a request with no lock, and this driver had no work to lose.
        else if (journal.wasResting) return undefined;
        throw error;
      } finally {
        this.host.onLeave(journal, isSound);
        await unlock().finally(() => {
          if (this.#byRun.get(stream)?.driver === driver) this.#byRun.delete(stream);
          this.host.onRest(journal);
        });
      }
    };
    const active: ActiveRun = { done: run(), admitted: admission.catch(() => {}), idle };
    // Whoever asks for the run's result hears of a failure. Nobody has to ask.
    active.done.catch(() => {});
    this.#byRun.set(stream, { driver, active });
    return active;
  }

  close(why: "interrupted" | "lost"): void {
    this.#toEach((driver) => driver.interrupt(why));
  }

  windDown(): void {
    for (const { driver } of this.#byRun.values()) driver.windDown();
  }

  /** Pauses each run that has work left. The commit does not wait for that work to stop. */
  pauseAll(by: string): void {
    this.#toEach(({ journal }) => {
      if (journal.effects.every(({ isEndless }) => isEndless)) return;
      journal.record("run.paused", { by });
      journal.commit().catch(() => {});
    });
  }

  #toEach(act: (driver: Driver) => void): void {
    this.#forAll.push(act);
    for (const { driver } of this.#byRun.values()) act(driver);
  }

  async #drive(driver: Driver, admission: Admitted | Blocked): ActiveRun["done"] {
    const { journal } = driver;
    if ("line" in admission) return admission;
    const stopWatching = this.#watchLock(driver);
    try {
      if (driver.isInterrupted) return undefined;
      if (!journal.hasClaimed && journal.effects.length > 0) journal.takeUp({ byWorker: this.host.isWorker });
      await this.#work(driver);
      return undefined;
    } finally {
      stopWatching?.();
      await admission.release();
    }
  }

  async #admit(driver: Driver): Promise<Admitted | Blocked> {
    // An item may have come since the run was loaded, with no one listening yet.
    if (!driver.journal.firstCommit) void driver.mailbox.read();
    if (!needsAdmission(driver.journal)) return ADMITTED;
    const ask = (): Promise<Admitted | Blocked> => this.admission.ask(driver);
    let answer = await ask();
    while ("line" in answer && !answer.isStuck && !this.host.isWorker && !driver.outOfLine.aborted)
      answer = (await driver.inLine(this.admission.whenClear(answer, driver.outOfLine, ask))) ?? answer;
    await driver.mailbox.settled();
    return "line" in answer && !needsAdmission(driver.journal) ? ADMITTED : answer;
  }

  async #work(driver: Driver): Promise<void> {
    const { journal } = driver;
    const performer = await journal.kind.open(journal, (events) => driver.record(events));
    try {
      await driver.drive(this.#reportingToParent(journal, performer));
    } catch (error) {
      await performer.close?.(error);
      throw error;
    }
    await performer.close?.();
  }

  /** Keeps a shutdown or an error from counting as a crash. If the log takes no more, it counts as one. */
  async #noteRelease(journal: Journal): Promise<void> {
    if (journal.hasClaimed && journal.state.stalls > 0 && journal.effects.length > 0)
      journal.record("run.released", {});
    await journal.commit().catch(() => {});
  }

  /** Once a child has its result, the parent gets it before any further effect, and so before the child can end. */
  #reportingToParent(journal: Journal, performer: Performer): Performer {
    const { parent } = journal.state.run;
    if (parent === undefined) return performer;
    let reported: Promise<void> | undefined;
    return {
      perform: async (effect, signal) => {
        const result = journal.kind.result?.(journal.state);
        // A retry takes the result back, and the next one must be reported too.
        reported = result && (reported ?? journal.commit().then(() => this.host.tellParent(parent, result)));
        if (reported) await reported.then(() => signal.throwIfAborted());
        return performer.perform(effect, signal);
      },
    };
  }

  /** Fails the driver when its lock has passed to someone else, even for a while. Returns what ends the watch. */
  #watchLock(driver: Driver): (() => void) | undefined {
    const { store } = this.host;
    const { journal } = driver;
    const { stream } = journal;
    const failIfClaimed = async (): Promise<void> => {
      const latest = await findEvent(store, stream, "run.claimed");
      if (latest && JSON.parse(latest.data).epoch > journal.state.run.epoch) throw takenOver(stream);
    };
    return store.backend.fleet?.onLapse(({ name, regained }) => {
      if (name !== stream) return;
      if (!regained) driver.fail(takenOver(stream));
      else failIfClaimed().catch((error) => driver.fail(error));
    });
  }
}
