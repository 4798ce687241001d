import type { Work } from "./effect.js";

/** Asks the outside harness for its next attempt, or gives up. */
export function delegate({ journal }: Work): void {
  journal.record("turn.abandoned", {
    error: { code: "harness_failed", message: "Outside harnesses are not built yet." },
  });
}
