import { RefoldError } from "../errors.js";
import { decode } from "../events/stored.js";
import { thaw } from "../state/checkpoint.js";
import { emptyState, fold, type RunState } from "../state/fold.js";
import { chartsOf, noSuchEvent } from "../state/replay.js";
import { readCheckpoint } from "../store/checkpoints.js";
import { readContent } from "../store/content.js";
import { readEvent, readLatest, readPages } from "../store/events.js";
import type { Store } from "../store/store.js";

export interface Loaded {
  state: RunState;
  /** The hash of the last event. */
  hash: string;
  /** The event that the checkpoint stands at, or 0. */
  checkpointSeq: number;
}

/** No space, slash or control character, so that an id is one word in a command and one part of a URL. */
const RUN_ID = /^[\p{L}\p{N}_][\p{L}\p{N}_.:@=+-]{0,127}$/u;

export function isRunId(id: unknown): id is string {
  return typeof id === "string" && RUN_ID.test(id) && id !== "last";
}

export function noSuchRun(id: string): RefoldError {
  return new RefoldError(
    "run_not_found",
    `There is no run ${id} in this store. \`refold list\` shows those there are.`,
  );
}

function lostEvent(id: string, seq: number): RefoldError {
  return new RefoldError(
    "store_damaged",
    `Run ${id} has lost event ${seq}. \`refold doctor\` checks the other runs. Restore this one from a backup, into a new store.`,
  );
}

/** A run's state now, or after event `at`. It reads the checkpoint and the events after it. */
export async function loadRun(store: Store, id: string, at?: number): Promise<Loaded> {
  const first = isRunId(id) ? await readEvent(store, id, 1) : undefined;
  if (!first) throw noSuchRun(id);
  if (at !== undefined && !(Number.isInteger(at) && at >= 1 && at < 2 ** 31)) {
    throw noSuchEvent(at, (await loadRun(store, id)).state.seq);
  }
  const charts = await chartsOf(first, (digest) => readContent(store, digest));
  const latest = await readCheckpoint(store, id);
  const early = latest && latest.seq <= (at ?? latest.seq) ? latest : undefined;
  const thawed =
    early &&
    (await thaw(early.json, charts, first, (count) =>
      readLatest(store, id, "tool.finished", early.seq, count),
    ));
  // Where the checkpoint does not fit the log, a fold from the start finds out why.
  const checkpoint = thawed && early;

  let state = thawed ?? emptyState(charts);
  let hash = checkpoint?.hash ?? "";
  for await (const page of readPages(store, id, { after: state.seq, through: at })) {
    for (const stored of page) {
      if (stored.seq !== state.seq + 1) throw lostEvent(id, state.seq + 1);
      state = fold(state, decode(stored)).state;
      hash = stored.hash;
    }
  }
  if (at !== undefined && state.seq !== at) throw noSuchEvent(at, state.seq);
  return { state, hash, checkpointSeq: checkpoint?.seq ?? 0 };
}
