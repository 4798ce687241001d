/** An evaluation that is cancelled or fails never reaches the state that removes its scratch folder. */

import { tmpdir } from "node:os";
import { join } from "node:path";
import { SCRATCH } from "../../agent/learning/trial-folder.js";
import { liveChildren } from "../../runs/pause.js";
import type { Started } from "../../runs/requests.js";
import { sha256 } from "../../store/chain.js";
import { readRun } from "../../store/runs.js";
import { removeAll } from "../../workspace/aside.js";
import { realPath } from "../../workspace/paths.js";
import { handleOf, type MachineRun } from "../machine-run.js";
import type { Core } from "../runtime.js";
import { EVALUATION } from "./plan.js";

/** The path is never stored, since it gets deleted and a log can come from an import. */
export function scratchOf(salt: string, id: string): string {
  return join(realPath(tmpdir()), SCRATCH + sha256(`${salt} ${id}`).slice(0, 12));
}

/** Removes the folder if the run has been cancelled or has failed, and no attempt still works in it. */
export async function tidyEvaluation(core: Core, { id, active }: Started): Promise<void> {
  if ((await readRun(core.store, id))?.machine?.id !== EVALUATION) return;
  // Whoever waits for the run's result is told of an error.
  await active?.done.catch(() => {});
  const { status, snapshot } = await (handleOf(core, { id }) as MachineRun).show();
  if ((status !== "cancelled" && status !== "failed") || (await liveChildren(core, id)).length > 0) return;
  // The process that drove the run and the one that cancelled it may both be removing the folder.
  await removeAll(scratchOf((snapshot.context as { salt: string }).salt, id)).catch(() => {});
}
