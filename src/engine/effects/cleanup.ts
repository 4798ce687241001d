import type { Work } from "./effect.js";

/** What phase 1 did that no cleanup undoes, and that phase 2 might do again. */
export async function irreversibleEffects(_work: Work): Promise<string[]> {
  return [];
}

export async function cleanUp({ journal }: Work): Promise<void> {
  journal.record("workspace.restored", { after: null });
}

/** What phase 2 is told of the attempt before it. */
export async function fallbackBriefing(_work: Work): Promise<string | undefined> {
  return undefined;
}
