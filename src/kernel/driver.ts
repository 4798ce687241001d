import { setMaxListeners } from "node:events";
import { unlessAborted } from "../base/clock.js";
import { codeOf } from "../base/errors.js";
import { needsAdmission } from "./admission.js";
import type { Draft } from "./events.js";
import type { Effect } from "./fold.js";
import { Mailbox } from "./inbox.js";
import type { Journal } from "./journal.js";
import { type Performer, Stop } from "./kind.js";
import { idlers, type Places, type Ticket } from "./places.js";
import { apply, type Envelope, type Findings } from "./requests.js";

interface InFlight extends Effect {
  controller: AbortController;
  /** How many of its waits need no place. */
  idleWaits: number;
  /** In real time. */
  busySince: number;
}

/** A call's own result takes its effect away too, so this is common, and a new error's stack is dear. */
const CANCELLED = new Stop("cancelled");

/** Works one run until it ends or waits: starts each pending effect, takes the run's requests, and fires its timers. */
export class Driver {
  readonly mailbox: Mailbox;
  readonly #inFlight = new Map<string, InFlight>();
  readonly #outOfLine = new AbortController();
  #phase: "in line" | "working" | "leaving" = "in line";
  #place: Ticket | undefined;
  #isIdle = false;
  #isInterrupted = false;
  #failure: { error: unknown } | undefined;
  #cancelTimer: (() => void) | undefined;
  #isFiring = false;
  /** Set while `drive` sleeps. It makes `drive` look again at what is pending. */
  #resume: (() => void) | undefined;

  /** `onIdle` is told when the run stays with this driver and needs no place. */
  constructor(
    readonly journal: Journal,
    private readonly places: Places,
    private readonly onIdle: () => void,
  ) {
    this.mailbox = new Mailbox(
      journal,
      (envelope, findings) => this.#take(envelope, findings),
      (error) => this.fail(error),
    );
  }

  /** Aborts when the run no longer needs a turn, as after a cancel, or when this driver must leave. */
  get outOfLine(): AbortSignal {
    return this.#outOfLine.signal;
  }

  get isLeaving(): boolean {
    return this.#phase === "leaving";
  }

  /** It stays with the run, and needs no place. */
  get isIdle(): boolean {
    return this.#isIdle;
  }

  /** It is idle because an effect waits, as for a child or a lane, and not because it only listens. */
  get isHeldUp(): boolean {
    return this.#isIdle && [...this.#inFlight.values()].some(({ idleWaits }) => idleWaits > 0);
  }

  get isInterrupted(): boolean {
    return this.#isInterrupted;
  }

  /** Whether it only waits: for a timer, a message, a place, or an effect that has taken over `patienceMs`. */
  isSettled(patienceMs: number): boolean {
    const waits = (effect: InFlight): boolean =>
      !isWorking(effect) || performance.now() - effect.busySince > patienceMs;
    const isAsleep = this.#resume !== undefined || (this.#phase === "in line" && this.#isIdle);
    return (
      isAsleep && this.journal.isDurable && !this.mailbox.isBusy && [...this.#inFlight.values()].every(waits)
    );
  }

  /** Marks a wait for the run's turn. */
  async inLine<Result>(wait: Promise<Result>): Promise<Result> {
    this.#isIdle = true;
    return wait.finally(() => {
      this.#isIdle = false;
    });
  }

  async drive(performer: Performer): Promise<void> {
    const { journal, mailbox } = this;
    this.#phase = "working";
    mailbox.startPolling();
    do {
      while (this.#startEffects(performer)) {
        await new Promise<void>((resolve) => {
          this.#resume = resolve;
        });
      }
      if (this.#failure) throw this.#failure.error;
      // A timer that fired from here on could commit after the run has been let go. The scheduler will fire it.
      this.#cancelTimer?.();
      await journal.commit("resting");
      // No one waits for the reply to a parent's note, so no one would repeat a lost notice of it.
      if (journal.state.run.parent !== undefined && !journal.hasEnded) await mailbox.read();
      await mailbox.settled();
    } while (this.#failure || this.#nextEffect());
    void this.leave();
  }

  /** Takes no more requests, and gives up its place. */
  leave(): Promise<void> {
    this.#phase = "leaving";
    this.#cancelTimer?.();
    this.#leavePlace();
    return this.mailbox.close();
  }

  /** False: no effect is in flight, so this driver may not commit again. */
  record(events: Draft[]): boolean {
    if (this.#inFlight.size === 0 || this.#failure) return false;
    this.#intervene(() => this.journal.recordAll(events));
    return true;
  }

  /** Stops the work in hand, and leaves the run resumable. */
  interrupt(why: "interrupted" | "lost" = "interrupted"): void {
    for (const { controller } of this.#inFlight.values()) controller.abort(new Stop(why));
    this.windDown();
  }

  /** Lets the work in hand end, and starts no more. An effect that only waits is stopped. */
  windDown(): void {
    this.#isInterrupted = true;
    this.#outOfLine.abort();
    this.#stopWaiting();
    this.#wake();
  }

  /** Drops the work in hand, and makes `drive` throw. */
  fail(error: unknown): void {
    this.#failure ??= { error };
    this.interrupt("lost");
  }

  #wake(): void {
    this.#resume?.();
    this.#resume = undefined;
  }

  #take(envelope: Envelope, findings: Findings): void {
    const { journal } = this;
    if (this.#phase === "working") {
      this.#intervene(() => {
        journal.fireTimers(envelope.request.postedAt);
        apply(journal, envelope, findings);
      });
      return;
    }
    // The claim keeps the time in line from counting as driven.
    apply(journal, envelope, findings, () => journal.hasClaimed || journal.claim({ drives: false }));
    if (!needsAdmission(journal)) this.#outOfLine.abort();
  }

  /** Says whether the driver has anything to wait for. */
  #startEffects(performer: Performer): boolean {
    if (!this.#isInterrupted && this.journal.effects.length > 0) this.#watchTimer();
    const hasOlderEffects = this.#inFlight.size > 0;
    let effect = this.#nextEffect();
    // Asked again after each start, since an effect may record events before its first wait.
    for (; effect && (effect.isEndless || this.#takePlace().isGranted); effect = this.#nextEffect())
      void this.#perform(performer, effect);
    if (!effect && this.#inFlight.size === 0) return false;
    // A new effect commits what came before it, and an older one may not for long. The delay lets the run's end join in.
    if (hasOlderEffects || effect) setImmediate(() => this.#phase === "working" && this.#commit());
    this.#noteIdle(!effect && ![...this.#inFlight.values()].some(isWorking));
    return true;
  }

  #nextEffect(): Effect | undefined {
    return this.#isInterrupted ? undefined : this.journal.effects.find(({ key }) => !this.#inFlight.has(key));
  }

  #commit(then?: () => void): void {
    if (!this.#failure) this.journal.commit().then(then, (error) => this.fail(error));
  }

  async #perform(performer: Performer, effect: Effect): Promise<void> {
    const { journal } = this;
    const { seq } = journal.state;
    const inFlight = {
      controller: new AbortController(),
      idleWaits: 0,
      busySince: performance.now(),
      ...effect,
    };
    const { signal } = inFlight.controller;
    // Work that an effect does side by side all listens to its one signal.
    setMaxListeners(0, signal);
    idlers.set(signal, (wait) => this.#idle(inFlight, wait));
    this.#inFlight.set(effect.key, inFlight);
    try {
      const events = await performer.perform(effect, signal);
      if (events && !signal.aborted) this.#intervene(() => journal.recordAll(events), effect.key);
      if (journal.state.seq === seq && !signal.aborted)
        throw new Error(`The effect ${effect.name} recorded nothing.`);
    } catch (error) {
      // An aborted effect gives up, or finds that its event no longer fits or that its engine is closing.
      const isOvertaken =
        signal.aborted && ["transition_refused", "engine_closed"].includes(codeOf(error) ?? "");
      if (!(error instanceof Stop) && !isOvertaken) this.fail(error);
    } finally {
      this.#inFlight.delete(effect.key);
      this.#wake();
    }
  }

  /** Records something while effects may be at work, and aborts those that it has made pointless. */
  #intervene(change: () => void, ownKey?: string): void {
    const { journal } = this;
    // A pause does not count here, since it lets the work in hand finish.
    const names = (): Map<string, string> =>
      new Map(journal.kind.pending(journal.state).map(({ key, name }) => [key, name]));
    const before = names();
    change();
    const after = names();
    for (const [key, { name, controller }] of this.#inFlight) {
      const [was, is] = [before.get(key), after.get(key)];
      // An effect may itself have moved the run on, and then it is left to finish.
      if (key !== ownKey && is !== was && is !== name) controller.abort(CANCELLED);
    }
    this.#stopWaiting();
    this.#wake();
  }

  /** During a pause or a shutdown, a listener or a backoff would keep the driver for nothing. */
  #stopWaiting(): void {
    if (!this.#isInterrupted && !this.journal.state.pause) return;
    for (const effect of this.#inFlight.values())
      if (!isWorking(effect)) effect.controller.abort(new Stop("interrupted"));
  }

  #takePlace(): Ticket {
    if (this.#place) return this.#place;
    const place = this.places.take();
    if (!place.isGranted) void place.granted.then(() => this.#wake());
    this.#place = place;
    return place;
  }

  #leavePlace(): void {
    this.#place?.release();
    this.#place = undefined;
  }

  #noteIdle(isIdle: boolean): void {
    if (isIdle) this.#leavePlace();
    if (isIdle && !this.#isIdle) this.#commit(this.onIdle);
    this.#isIdle = isIdle;
  }

  async #idle<Result>(effect: InFlight, wait: Promise<Result>): Promise<Result> {
    effect.idleWaits += 1;
    this.#stopWaiting();
    this.#wake();
    try {
      return await wait;
    } finally {
      effect.idleWaits -= 1;
      effect.busySince = performance.now();
      this.#isIdle = false;
      // An aborted effect goes on without a place, since it only has to stop.
      await unlessAborted(this.#takePlace().granted, effect.controller.signal).catch(() => {});
    }
  }

  #watchTimer(): void {
    const { journal } = this;
    this.#cancelTimer?.();
    if (this.#isFiring || journal.state.pause) return;
    try {
      const timer = journal.kind.timer?.(journal);
      if (!timer) return;
      const leftMs = timer.at - journal.clock.now();
      if (leftMs > 0) this.#cancelTimer = journal.clock.after(leftMs, () => this.#watchTimer());
      else if (timer.events.length > 0) {
        this.#intervene(() => journal.fireTimers());
        // The next waits for this commit, or a loop of zero delays would never yield.
        this.#isFiring = true;
        this.#commit(() => {
          this.#isFiring = false;
          this.#wake();
        });
      }
    } catch (error) {
      this.fail(error);
    }
  }
}

function isWorking({ isEndless, idleWaits }: InFlight): boolean {
  return !isEndless && idleWaits === 0;
}
