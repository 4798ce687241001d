import { decode } from "../events/stored.js";
import type { RunState } from "../state/fold.js";
import { findEvent } from "../store/events.js";
import { takenOver } from "../store/store.js";
import type { Journal } from "./journal.js";
import { isElsewhere } from "./placement.js";
import type { Runtime } from "./runtime.js";

/**
 * While any worker lives, the workers drive a run that was queued for them, that one of them has
 * driven, or whose files are not here. A run that a person drives in their own folder stays with them.
 */
export async function isForWorkers(runtime: Runtime, id: string, state: RunState): Promise<boolean> {
  const { store, dispatch } = runtime;
  const { fleet } = store.backend;
  if (dispatch || !fleet) return dispatch !== undefined;
  const claim = await findEvent(store, id, "run.claimed", '{"worker":true');
  // A fork's log starts with its parent's, whose claims say nothing of the fork.
  const hadWorker = (claim?.seq ?? 0) > (state.run.forkedFrom?.seq ?? 0);
  const isTheirs = state.run.epoch === 0 || isElsewhere(runtime, state) || hadWorker;
  return isTheirs && fleet.hasWorkers();
}

/** The run's work is durable by now, so a failure only leaves it to the workers' sweep. */
export async function handOver({ dispatch, store }: Runtime, id: string): Promise<void> {
  await (dispatch ?? store.backend.fleet?.enqueue)?.(id).catch(() => {});
}

/** Calls `onLost` when one of a driver's holds has passed to someone else, even for a while. Returns what ends the watch. */
export function watchHolds(
  { store }: Runtime,
  journal: Journal,
  slot: string | undefined,
  onLost: (error: unknown) => void,
): (() => void) | undefined {
  const { stream } = journal;
  const wasClaimedSince = async (): Promise<boolean> => {
    const latest = await findEvent(store, stream, "run.claimed", "{");
    const event = latest && decode(latest);
    return event?.type === "run.claimed" && event.data.epoch > journal.state.run.epoch;
  };
  return store.backend.fleet?.onLapse(({ name, regained }) => {
    if (name !== stream && name !== slot) return;
    if (!regained) onLost(takenOver(stream));
    else if (name === stream) wasClaimedSince().then((lost) => lost && onLost(takenOver(stream)), onLost);
  });
}
