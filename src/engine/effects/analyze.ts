import type { Work } from "./effect.js";

/** Lets the skills' and tools' records take in a finalized run. It may run again after a crash. */
export async function noteOutcome(_work: Work): Promise<void> {}

/** Starts the analysis phase. */
export async function analyze({ journal }: Work): Promise<void> {
  journal.record("phase.ended", { status: "incomplete", error: null });
}
