import type { Work } from "./effect.js";

export async function evolve({ journal }: Work): Promise<void> {
  journal.record("run.ended", {});
}
