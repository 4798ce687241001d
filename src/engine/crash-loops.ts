import { pending } from "../state/next.js";
import { CRASHES_TO_PARK, CRASHES_TO_SUSPECT } from "../state/views/crashes.js";
import type { Admission } from "./admission.js";
import type { Journal } from "./journal.js";

/** A run that is stopping calls no code of the user's, so it is never held back. */
export function isSuspect({ state, crashesBefore }: Journal): boolean {
  const crashes = Math.min(crashesBefore, state.crashes.attempts);
  return crashes >= CRASHES_TO_SUSPECT && !state.run.stop && pending(state).effect !== undefined;
}

export function keepsCrashing(journal: Journal): boolean {
  return isSuspect(journal) && journal.crashesBefore >= CRASHES_TO_PARK;
}

export async function park(journal: Journal): Promise<undefined> {
  journal.record("run.parked", { crashes: journal.state.crashes.attempts });
  await journal.commit();
  return undefined;
}

/** Keeps a shutdown or an error from counting as a crash. If the log takes no more, it counts as one. */
export async function noteRelease(journal: Journal): Promise<void> {
  if (journal.state.crashes.attempts === 0 || !pending(journal.state).effect) return;
  journal.record("run.released", {});
  await journal.commit().catch(() => {});
}

/** The one suspect that this process works on, until that run gets somewhere. */
export class Probation {
  #current: Journal | undefined;

  async admit(journal: Journal, admitOtherwise: () => Promise<Admission>): Promise<Admission> {
    const admission = await admitOtherwise();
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
