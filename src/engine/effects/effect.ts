import type { Journal } from "../journal.js";
import type { Runtime } from "../runtime.js";
import type { Toolbox } from "../tools/toolbox.js";

export interface Work {
  runtime: Runtime;
  journal: Journal;
  toolbox: Toolbox;
  /** Aborts, with a `Stop`, when the run has moved on or the engine is closing. */
  signal: AbortSignal;
}

/**
 * What a state asks for. An effect records at least one event. It commits before it does anything
 * that the world can see or that takes long, and it must cope with being run again after a crash.
 */
export type Effect = (work: Work) => void | Promise<void>;
