import { RefoldError } from "../errors.js";
import { type Replayed, type ReplayOptions, replay } from "../state/replay.js";
import type { RunStatus, RunSummary } from "../state/result.js";
import { readCheckpoint } from "../store/checkpoints.js";
import { readContent } from "../store/content.js";
import { readPages } from "../store/events.js";
import { idsStartingWith, readRun, readRuns } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { isRunId, loadRun, noSuchRun } from "./load.js";

/** Filters, and the page to give. */
export interface ListOptions {
  /** Only runs with this status. */
  status?: RunStatus;
  /** Part of the id, or of the task's first 1,500 characters, in any case. */
  search?: string;
  /** The default is 50. */
  limit?: number;
  /** The id of the last run on the page before. */
  after?: string;
}

export async function expectRun(store: Store, id: string): Promise<RunSummary> {
  const summary = isRunId(id) ? await readRun(store, id) : undefined;
  if (!summary) throw noSuchRun(id);
  return summary;
}

/** Whether a run has a driver is not in the store, so what is `running` there may be `interrupted`. */
export async function unlessInterrupted<Read extends { status: RunStatus }>(
  { backend }: Store,
  id: string,
  read: () => Promise<Read>,
): Promise<Read> {
  // Asked before and after, so that a run which ends or is taken up meanwhile is not called interrupted.
  const wasDriven = isRunId(id) && (await backend.isHeld(id));
  const run = await read();
  const abandoned = run.status === "running" && !wasDriven && !(await backend.isHeld(id));
  return abandoned ? { ...run, status: "interrupted" } : run;
}

/** Newest first. */
export async function listRuns(
  store: Store,
  { status, search, limit = 50, after }: ListOptions,
): Promise<RunSummary[]> {
  if (!Number.isInteger(limit) || limit < 1)
    throw new RefoldError("invalid_input", "limit must be a whole number from 1 up.");
  const filter = {
    status: status === "interrupted" ? "running" : status,
    open: status && OPEN.includes(status),
    search,
    limit,
  };
  const found: RunSummary[] = [];
  for (let last = after === undefined ? undefined : await expectRun(store, after); found.length < limit; ) {
    const page = await readRuns(store, { ...filter, after: last });
    for (const run of page) {
      const readAgain = async (): Promise<RunSummary> => (await readRun(store, run.id)) ?? run;
      const shown = run.status === "running" ? await unlessInterrupted(store, run.id, readAgain) : run;
      if (!status || shown.status === status) found.push(shown);
    }
    if (page.length < limit) break;
    last = page.at(-1);
  }
  return found.slice(0, limit);
}

const OPEN: RunStatus[] = ["queued", "running", "interrupted", "waiting"];

async function isSubAgent(store: Store, { id }: RunSummary): Promise<boolean> {
  const parent = (await loadRun(store, id).catch(() => undefined))?.state.ties.parent?.run;
  return parent !== undefined && (await readRun(store, parent)) !== undefined;
}

/** An id as people type it: whole, a unique prefix, or `last`, which is the newest that no other run started. */
export async function resolveId(store: Store, typed: string): Promise<string> {
  if (typed === "last") {
    let [newest] = await readRuns(store, { limit: 1 });
    while (newest && (await isSubAgent(store, newest)))
      [newest] = await readRuns(store, { limit: 1, after: newest });
    if (!newest)
      throw new RefoldError(
        "run_not_found",
        'This store has no runs yet. Start one with `refold run "task"`.',
      );
    return newest.id;
  }
  const [first, ...others] = isRunId(typed) ? await idsStartingWith(store, typed, 4) : [];
  if (first === undefined) throw noSuchRun(typed);
  if (first === typed || others.length === 0) return first;
  throw new RefoldError(
    "ambiguous_id",
    `More than one run starts with ${typed}: ${[first, ...others].join(", ")}. Type more of the id.`,
  );
}

export async function replayRun(
  store: Store,
  id: string,
  options: Omit<ReplayOptions, "checkpoint"> = {},
): Promise<Replayed> {
  await expectRun(store, id);
  const checkpoint = await readCheckpoint(store, id);
  return replay(readPages(store, id), (digest) => readContent(store, digest), { ...options, checkpoint });
}
