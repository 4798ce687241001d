import { setMaxListeners } from "node:events";
import { codeOf, RefoldError } from "../errors.js";
import { accepts } from "../state/fold.js";
import { deadline, pending } from "../state/next.js";
import { Stop } from "../tools/tool.js";
import { EFFECTS } from "./effects/index.js";
import { gatherFromChildren, mayHaveNews } from "./gather.js";
import type { Journal } from "./journal.js";
import { Mailbox } from "./mailbox.js";
import type { Runtime } from "./runtime.js";
import { Toolbox } from "./tools/toolbox.js";

/** Reads that run together all listen to one signal. */
function newController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** Works one run until it ends or waits. It knows nothing of phases or tools: the machines name each effect. */
export class Driver {
  readonly #mailbox: Mailbox;
  readonly #toolbox: Toolbox;
  #current = newController();
  #performing: string | undefined;
  #interrupted = false;
  #failure: { error: unknown } | undefined;
  #cancelTimer: (() => void) | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly journal: Journal,
  ) {
    this.#toolbox = new Toolbox(runtime, journal);
    this.#mailbox = new Mailbox(runtime, journal, (change) => this.#intervene(change));
  }

  async drive(): Promise<void> {
    this.#mailbox.watch((error) => this.fail(error));
    try {
      do {
        for (let effect = this.#next(); effect; effect = this.#next()) await this.#perform(effect);
        await this.journal.commit("resting");
        await this.#mailbox.read();
      } while (this.#next());
    } finally {
      this.#cancelTimer?.();
      await this.#mailbox.close();
    }
  }

  /** Stops the work in hand, and leaves the run resumable. */
  interrupt(why: "interrupted" | "lost" = "interrupted"): void {
    this.#interrupted = true;
    this.#current.abort(new Stop(why));
  }

  /** Lets the work in hand end, and starts no more. */
  windDown(): void {
    this.#interrupted = true;
  }

  /** Drops the work in hand, and makes `drive` throw. */
  fail(error: unknown): void {
    this.#failure ??= { error };
    this.interrupt("lost");
  }

  #next(): string | undefined {
    if (this.#failure) throw this.#failure.error;
    if (this.#interrupted || !pending(this.journal.state).effect) return undefined;
    this.#watchDeadline();
    return pending(this.journal.state).effect;
  }

  async #perform(name: string): Promise<void> {
    const effect = EFFECTS[name];
    if (!effect)
      throw new RefoldError(
        "effect_unknown",
        `The run's machines ask for ${name}. Upgrade refold to resume it.`,
      );
    if (this.#current.signal.aborted) this.#current = newController();
    const { runtime, journal } = this;
    const { signal } = this.#current;
    const { seq } = journal.state;
    this.#performing = name;
    try {
      const work = { runtime, journal, toolbox: this.#toolbox, signal };
      // The run may move on meanwhile, so the effect is then looked up again.
      if (mayHaveNews(work)) return await gatherFromChildren(work);
      await effect(work);
    } catch (error) {
      // An effect that was overtaken gives up, or finds that its event no longer fits or its engine is closing.
      const isOvertaken = ["transition_refused", "engine_closed"].includes(codeOf(error) ?? "");
      if (signal.aborted && (error === signal.reason || isOvertaken)) return;
      this.interrupt("lost");
      throw error;
    }
    if (journal.state.seq === seq && !signal.aborted) throw new Error(`The effect ${name} recorded nothing.`);
  }

  /** Records something from outside while an effect may be at work, and stops that effect if it is now pointless. */
  #intervene(change: () => void): void {
    const before = this.journal.state;
    change();
    const after = this.journal.state;
    const { effect } = pending(after);
    if (
      (effect !== pending(before).effect && effect !== this.#performing) ||
      after.run.stop !== before.run.stop
    ) {
      this.#current.abort(new Stop("cancelled"));
    }
  }

  #watchDeadline(): void {
    this.#cancelTimer?.();
    const due = deadline(this.journal.state);
    if (!due) return;
    const leftMs = due.atDrivenMs - this.journal.drivenMs;
    const timedOut = { type: "run.timedOut", data: { seconds: due.seconds } } as const;
    if (leftMs > 0) this.#cancelTimer = this.runtime.clock.after(leftMs, () => this.#watchDeadline());
    else if (accepts(this.journal.state, timedOut)) this.#intervene(() => this.journal.recordAll([timedOut]));
  }
}
