/** Decides when a run may work: after its turn in its kind's lines, and alone if it may be what crashes the process. */
import pLimit, { type LimitFunction } from "p-limit";
import type { Store } from "../store/store.js";
import { Watch } from "../store/watch.js";
import type { Driver } from "./driver.js";
import { STALLS_TO_PARK, STALLS_TO_SUSPECT } from "./fold.js";
import type { Journal } from "./journal.js";
import type { Admitted, Blocked } from "./kind.js";

export const ADMITTED: Admitted = { release: async () => {} };

/** Any run of a dead process may have killed it. So one that was there for several crashes is a suspect, and goes on alone. */
function isSuspect({ state, stallsBefore, effects }: Journal): boolean {
  return Math.min(stallsBefore, state.stalls) >= STALLS_TO_SUSPECT && effects.length > 0;
}

export function keepsCrashing(journal: Journal): boolean {
  return isSuspect(journal) && journal.stallsBefore >= STALLS_TO_PARK;
}

/** Such a run is claimed only once it has its turn, so that the wait is not driven time. */
export function needsAdmission(journal: Journal): boolean {
  const { kind, state, effects } = journal;
  return effects.length > 0 && (kind.hooks?.standsInLine?.(state) === true || isSuspect(journal));
}

/** A suspect that is held up lets the next one in, since that may be the very run it waits for. */
function bars({ journal, isHeldUp }: Driver): boolean {
  return isSuspect(journal) && !isHeldUp;
}

export class Admission {
  readonly #lines = new Map<string, LimitFunction>();
  /** The one suspect that this process works on, until that run gets somewhere. */
  #suspect: Driver | undefined;
  #asleep = 0;

  constructor(private readonly store: Store) {}

  /** Whether the first run of each line has found its way blocked, and waits for news. */
  get isSettled(): boolean {
    return this.#asleep === this.#lines.size;
  }

  async ask(driver: Driver): Promise<Admitted | Blocked> {
    const { journal } = driver;
    const answer = (await journal.kind.hooks?.admit?.(journal.state)) ?? ADMITTED;
    if ("line" in answer || !isSuspect(journal)) return answer;
    const other = this.#suspect;
    if (other && bars(other)) {
      await answer.release();
      const isBlocked = async (): Promise<boolean> => this.#suspect === other && bars(other);
      return { line: "$suspects", streams: [other.journal.stream], isBlocked };
    }
    this.#suspect = driver;
    const release = (): Promise<void> => {
      if (this.#suspect === driver) this.#suspect = undefined;
      return answer.release();
    };
    return { ...answer, release };
  }

  /** Runs `attempt` once the way looks clear, and before the next in line looks. Undefined: the signal aborted first. */
  whenClear<Result>(
    blocked: Blocked,
    signal: AbortSignal,
    attempt: () => Promise<Result>,
  ): Promise<Result | undefined> {
    const inLine = this.#lines.get(blocked.line) ?? pLimit(1);
    this.#lines.set(blocked.line, inLine);
    return new Promise((resolve, reject) => {
      const leave = (): void => resolve(undefined);
      signal.addEventListener("abort", leave);
      const turn = async (): Promise<Result | undefined> => {
        try {
          signal.removeEventListener("abort", leave);
          await this.#untilClear(blocked, signal);
          return signal.aborted ? undefined : await attempt();
        } finally {
          if (inLine.pendingCount === 0) this.#lines.delete(blocked.line);
        }
      };
      inLine(turn).then(resolve, reject);
    });
  }

  async #untilClear({ line, streams, isBlocked }: Blocked, signal: AbortSignal): Promise<void> {
    // A run ahead appends all the time, which says nothing of its turn.
    const watch = new Watch(
      this.store,
      streams,
      ({ kind, stream }) => kind !== "appended" || stream.startsWith("$"),
    );
    try {
      while (!signal.aborted && (await isBlocked())) {
        this.#asleep += 1;
        await watch.until({ run: line, isGoing: isBlocked }, signal);
        this.#asleep -= 1;
      }
    } finally {
      watch.stop();
    }
  }
}
