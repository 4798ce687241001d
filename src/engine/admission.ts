import type { RunState } from "../state/fold.js";
import type { Release } from "../store/backend.js";
import { lastSeq } from "../store/events.js";
import { readRun } from "../store/runs.js";
import type { Store } from "../store/store.js";
import type { Runtime } from "./runtime.js";
import { runAhead } from "./sessions/queue.js";

/** `busy` is worth waiting for. `stuck`: the run ahead waits for a person, and will wake this one when it ends. */
export type Admission = Release | "busy" | "stuck";

const LANE_CAPS: Record<string, number> = { main: 4, subagent: 8 };
const OTHER_LANES_CAP = 1;
const NO_SLOT: Release = async () => {};

/** A run that is stopping or has its outcome waits for no one. */
export function standsInLine({ run, ties }: RunState): boolean {
  return ties.lane !== undefined && !run.stop && !run.outcome;
}

/** Asks for the session's turn, then for a slot in the lane. A slot is a hold, so the cap spans processes. */
export async function tryAdmit(runtime: Runtime, state: RunState): Promise<Admission> {
  if (!standsInLine(state)) return NO_SLOT;
  const ahead = await runAhead(runtime, state);
  if (ahead !== undefined) {
    if (!(await isBusy(runtime.store, ahead))) await runtime.drivers.wake(ahead);
    const moves = (await isBusy(runtime.store, ahead)) || (await runAhead(runtime, state)) !== ahead;
    return moves ? "busy" : "stuck";
  }
  const { lane = "" } = state.ties;
  const cap = runtime.limits.lanes[lane] ?? LANE_CAPS[lane] ?? OTHER_LANES_CAP;
  for (let slot = 0; slot < cap; slot++) {
    const release = await runtime.store.backend.tryHold(`$lane:${lane}:${slot}`);
    if (release) return release;
  }
  return "busy";
}

/** Whether someone is at work on the run, or on a child that it waits for. */
export async function isBusy(store: Store, id: string): Promise<boolean> {
  if (await store.backend.isHeld(id)) return true;
  const seq = await lastSeq(store, id);
  const children = ((await readRun(store, id))?.waitingFor ?? []).flatMap((wait) => wait.runId ?? []);
  for (const child of children) if (await isBusy(store, child)) return true;
  // A child wakes its parent before it lets go, so the parent is looked at last.
  return (await store.backend.isHeld(id)) || (await lastSeq(store, id)) !== seq;
}
