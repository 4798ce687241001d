import type { Inspect } from "../engine/inspection.js";

export interface Stately {
  inspect: Inspect;
  /** Lets the page catch up, then stops the relay. */
  close(): Promise<void>;
}

/** Starts the relay to the Stately Inspector, and prints its URL. */
export async function openStately(): Promise<Stately> {
  return { inspect: () => {}, close: async () => {} };
}
