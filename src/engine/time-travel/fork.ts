import { RefoldError } from "../../errors.js";
import type { Settings } from "../../events/settings.js";
import type { RunState } from "../../state/fold.js";
import type { Runtime } from "../runtime.js";
import type { Started } from "../start.js";

export interface ForkOptions {
  at?: number;
}

export async function forkRun(_runtime: Runtime, _id: string, _options: ForkOptions): Promise<Started> {
  throw new RefoldError("invalid_input", "Runs cannot be forked yet.");
}

/** Goes on with a run that ran out of steps, as a fork in the same folder. */
export async function continueAsFork(
  runtime: Runtime,
  state: RunState,
  _changes: Partial<Settings>,
): Promise<Started> {
  return forkRun(runtime, state.run.id, {});
}
