import type { Scenario, Turn } from "../scenario.js";

/** A scenario that was written by hand, and the statuses of its runs when nothing crashes. */
export type Fixed = Scenario & { ends: string };

export const calls = (...names: string[]): Turn => ({ calls: names });
export const times = <T>(count: number, item: T): T[] =>
  Array.from({ length: count }, () => structuredClone(item));
export const verified: Scenario = { workspace: true, verifyFailures: 0 };
