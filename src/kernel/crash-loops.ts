/**
 * A run whose effect kills the process would do so again at each restart, and take every other run down
 * with it. All runs of a dead process look alike, so those under suspicion go on one at a time.
 */
import { STALLS_TO_PARK, STALLS_TO_SUSPECT } from "./fold.js";
import type { Journal } from "./journal.js";
import type { Admission } from "./kind.js";

export function isSuspect({ state, stallsBefore, effects }: Journal): boolean {
  return Math.min(stallsBefore, state.stalls) >= STALLS_TO_SUSPECT && effects.length > 0;
}

export function keepsCrashing(journal: Journal): boolean {
  return isSuspect(journal) && journal.stallsBefore >= STALLS_TO_PARK;
}

/** Keeps a shutdown or an error from counting as a crash. If the log takes no more, it counts as one. */
export async function noteRelease(journal: Journal): Promise<void> {
  if (journal.state.stalls === 0 || journal.effects.length === 0) return;
  journal.record("run.released", {});
  await journal.commit().catch(() => {});
}

/** The one suspect that this process works on, until that run gets somewhere. */
export class Probation {
  #current: Journal | undefined;

  /** `admission` is what the run's kind has granted. */
  async admit(journal: Journal, admission: Admission): Promise<Admission> {
    if (typeof admission === "string" || !isSuspect(journal)) return admission;
    if (this.#current && isSuspect(this.#current)) {
      await admission.release();
      return "busy";
    }
    this.#current = journal;
    const release = (): Promise<void> => {
      if (this.#current === journal) this.#current = undefined;
      return admission.release();
    };
    return { ...admission, release };
  }
}
