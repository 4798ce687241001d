import { isStoreFailure, RefoldError } from "../base/errors.js";
import { expectKeys } from "../base/options.js";
import { isRunId, noSuchRun } from "../kernel/ids.js";
import { parentOf } from "../kernel/load.js";
import type { Reader, Statement } from "../store/backend.js";
import {
  completeRun,
  countUnlisted,
  idsStartingWith,
  idsWithoutState,
  type ListedRun,
  readRun,
} from "../store/runs.js";
import { type Page, type RunFilter, readRuns } from "../store/selection.js";
import type { Store } from "../store/store.js";
import type { RunRow, RunSummary } from "./result.js";
import { kindNamed, type Runtime } from "./runtime.js";
import { filterOf, type Selection, selection } from "./selection.js";
import { enteredAt } from "./states.js";

/** A selection, and the page to give. */
export interface ListOptions extends Selection {
  /** The most runs to give. The default is 50. */
  limit?: number;
  /** The id of the last run on the page before. */
  after?: string;
}

const PAGE = 500;
const OPEN = ["queued", "running", "interrupted", "waiting"];
const FROM_SCHEMA_3 = ["machine", "version", "states", "enteredBefore", "waitingFor", "error"] as const;

/** What counts as a step: an agent's turn, or an event that goes into a machine. */
const STEP_EVENTS = [
  "model.replied",
  "attempt.requested",
  "machine.started",
  "machine.migrated",
  "step.retried",
  "event.sent",
  "timer.fired",
  "actor.done",
  "actor.failed",
  "actor.updated",
  "actor.sent",
];

/** The row of a run at work is not written for each step, so readers count the later ones. */
export async function unlistedSteps(store: Store, { id, status }: ListedRun): Promise<number> {
  return status === "running" ? countUnlisted(store, id, STEP_EVENTS) : 0;
}

export async function expectRun(store: Reader, id: string): Promise<RunRow> {
  const row = isRunId(id) ? await readRun(store, id) : undefined;
  if (!row) throw noSuchRun(id);
  return row as RunRow;
}

/** A row of schema 2 lacks the run's state, so it is made anew from the log. A damaged log leaves it with no state. */
async function fromLog({ kernel }: Runtime, row: RunRow): Promise<{ row: RunRow; seq: number | null }> {
  try {
    const { kind, state } = await kernel.load(row.id);
    return { row: kind.summary(state) as RunRow, seq: state.seq };
  } catch (error) {
    if (!(error instanceof RefoldError) || isStoreFailure(error)) throw error;
    return { row: { ...row, value: {}, entered: {} }, seq: null };
  }
}

/** Makes every row of schema 2 anew, once, so that a query can select by its state. */
export async function completeRows(runtime: Runtime): Promise<void> {
  const { store } = runtime;
  for (
    let ids = await idsWithoutState(store, PAGE);
    ids.length > 0;
    ids = await idsWithoutState(store, PAGE)
  ) {
    const statements: Statement[] = [];
    for (const stored of await readRuns(store, { ids, limit: PAGE })) {
      const { row, seq } = await fromLog(runtime, stored as RunRow);
      statements.push(completeRun(row, seq));
    }
    if (statements.length > 0) await store.backend.run(statements);
  }
}

/** A run's line as it is now: with all its steps, its driver or lack of one, and what this engine's code makes of it. */
export async function summaryNow(runtime: Runtime, stored: RunRow, states?: string[]): Promise<RunSummary> {
  const { store } = runtime;
  const complete = async (row: RunRow): Promise<RunRow> =>
    row.entered
      ? { ...row, steps: row.steps + (await unlistedSteps(store, row)) }
      : (await fromLog(runtime, row)).row;
  const readAgain = async (): Promise<RunRow> =>
    complete(((await readRun(store, stored.id)) as RunRow | undefined) ?? stored);
  const row = await (needsDriver(stored) ? unlessInterrupted(store, stored.id, readAgain) : complete(stored));
  const { entered, machine, ...rest } = row;
  const waits = machine ? await (await kindNamed(runtime, "machine")).unlistedWaits?.(row) : [];
  return {
    ...rest,
    ...(machine && { machine: { id: machine.id, version: machine.version, state: machine.state } }),
    waitingFor: [...(waits ?? []), ...row.waitingFor],
    enteredAt: enteredAt(entered, states) || row.startedAt,
  };
}

/** Every run that fits, newest first, in pages of up to `limit`. */
export async function* pagesOf(
  runtime: Runtime,
  filter: RunFilter,
  { after, limit = PAGE }: Partial<Page> = {},
): AsyncGenerator<RunSummary[]> {
  const { status, waitingFor, states } = filter;
  if (FROM_SCHEMA_3.some((field) => filter[field] !== undefined)) await completeRows(runtime);
  // The store knows neither who drives a run, nor what this engine's code makes of it.
  const stored: RunFilter = {
    ...filter,
    ...(status && OPEN.includes(status) && { open: filter.open ?? true }),
    ...(status === "interrupted" && { status: undefined, needsDriver: true }),
    ...(waitingFor === "code" && { waitingFor: undefined, open: filter.open ?? true }),
  };
  const fits = (run: RunSummary): boolean =>
    (!status || run.status === status) &&
    (!waitingFor || run.waitingFor.some(({ kind }) => kind === waitingFor));
  for (let last = after; ; ) {
    const rows = (await readRuns(runtime.store, { ...stored, after: last, limit })) as RunRow[];
    yield (await Promise.all(rows.map((row) => summaryNow(runtime, row, states)))).filter(fits);
    if (rows.length < limit) return;
    last = rows.at(-1);
  }
}

/** Newest first. */
export async function listRuns(runtime: Runtime, options: ListOptions = {}): Promise<RunSummary[]> {
  const {
    limit = 50,
    after,
    ...selected
  } = expectKeys(options, [...selection.keyof().options, "limit", "after"]);
  if (!Number.isInteger(limit) || limit < 1)
    throw new RefoldError("invalid_input", "limit must be a whole number from 1 up.");
  const filter = filterOf(selected);
  const page = { limit, after: after === undefined ? undefined : await expectRun(runtime.store, after) };
  const found: RunSummary[] = [];
  for await (const runs of pagesOf(runtime, filter, page)) {
    for (const run of runs) found.push(run);
    if (found.length >= limit) break;
  }
  return found.slice(0, limit);
}

function needsDriver({ status, waitingFor }: Pick<RunSummary, "status" | "waitingFor">): boolean {
  return status === "running" || waitingFor.some(({ kind }) => kind === "listener");
}

/** Whether a run has a driver is not in the store, so what is `running` there may be `interrupted`. */
export async function unlessInterrupted<Read extends Pick<RunSummary, "status" | "waitingFor">>(
  { backend }: Store,
  id: string,
  read: () => Promise<Read>,
): Promise<Read> {
  // Asked before and after, so that a run which ends or is taken up meanwhile is not called interrupted.
  const wasDriven = isRunId(id) && (await backend.isHeld(id));
  const run = await read();
  const abandoned = needsDriver(run) && !wasDriven && !(await backend.isHeld(id));
  return abandoned ? { ...run, status: "interrupted" } : run;
}

/** An id as people type it: whole, a unique prefix, or `last`, which is the newest that no other run started. */
export async function resolveId(store: Store, typed: string): Promise<string> {
  if (typed === "last") {
    let [newest] = await readRuns(store, { limit: 1 });
    while (newest && (await parentOf(store, newest.id)) !== undefined)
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
