import { isSameJson } from "../nesting.js";
import { type RunSummary, STEP_EVENTS } from "../state/result.js";
import { parseJson } from "../text.js";
import { type Parameter, type Row, type Statement, sql } from "./backend.js";
import type { Store } from "./store.js";

export interface RunFilter {
  status?: string;
  /** Only runs with something left to do. */
  open?: boolean;
  /** Part of the id or the task, in any case. */
  search?: string;
  /** Only runs older than this one. */
  after?: { startedAt: number; id: string };
  limit: number;
}

const SEARCHED_CHARS = 1500;

/** PostgreSQL's text holds neither NUL nor half a surrogate pair. */
function searchable(text: string): string {
  return text.slice(0, SEARCHED_CHARS).toWellFormed().replaceAll("\0", " ").toLowerCase();
}

function changing(summary: RunSummary, seq: number): Parameter[] {
  const wakeAt = summary.waitingFor.find((wait) => wait.until !== undefined)?.until ?? null;
  return [summary.id, summary.status, String(summary.ended), wakeAt, JSON.stringify(summary), seq];
}

/** `seq` is the last event that the summary takes in. */
export function putRun(summary: RunSummary, seq: number, task: string): Statement {
  const text = `INSERT INTO runs (id, status, ended, wake_at, summary, seq, started_at, search) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
    ON CONFLICT (id) DO UPDATE SET status = $2, ended = $3, wake_at = $4, summary = $5, seq = $6, started_at = $7, search = $8`;
  return sql(text, ...changing(summary, seq), summary.startedAt, searchable(`${summary.id} ${task}`));
}

export function updateRun(summary: RunSummary, seq: number): Statement {
  const text = "UPDATE runs SET status = $2, ended = $3, wake_at = $4, summary = $5, seq = $6 WHERE id = $1";
  return sql(text, ...changing(summary, seq));
}

/** Whether the row written for `listed` still reads as `summary`, so that a step need not write it again. */
export function readsAs(listed: RunSummary, summary: RunSummary): boolean {
  return (Object.keys(summary) as (keyof RunSummary)[]).every(
    (field) =>
      isSameJson(listed[field], summary[field]) || (field === "steps" && summary.status === "running"),
  );
}

/** A row's summary, and the steps taken since it was written. */
const LISTED = `summary, CASE WHEN status = 'running' THEN (SELECT count(*) FROM events e
  WHERE e.stream = runs.id AND e.seq > runs.seq AND e.type IN ('${STEP_EVENTS.join("', '")}')) END`;

function toSummary([json, laterSteps]: Row): RunSummary {
  const summary = JSON.parse(json as string) as RunSummary;
  return { ...summary, steps: summary.steps + Number(laterSteps) };
}

/** Whether the run reads as this summary, and is found and ordered as it should be. */
export async function isListedAs(store: Store, summary: RunSummary, task: string): Promise<boolean> {
  const text = `SELECT status, ended::text, wake_at, started_at, search, ${LISTED} FROM runs WHERE id = $1`;
  const [row] = await store.query(sql(text, summary.id));
  if (!row || !parseJson(row[5] ?? "")) return false;
  const [, status, ended, wakeAt] = changing(summary, 0);
  const columns = [status, ended, wakeAt, summary.startedAt, searchable(`${summary.id} ${task}`)];
  return (
    columns.every((value, index) => String(value) === String(row[index])) &&
    JSON.stringify(toSummary(row.slice(5))) === JSON.stringify(summary)
  );
}

export async function readRun(store: Store, id: string): Promise<RunSummary | undefined> {
  const [row] = await store.query(sql(`SELECT ${LISTED} FROM runs WHERE id = $1`, id));
  return row && toSummary(row);
}

/** Newest first. */
export async function readRuns(store: Store, filter: RunFilter): Promise<RunSummary[]> {
  const values: Parameter[] = [];
  const bind = (value: Parameter): string => `$${values.push(value)}`;
  const { status, open, search, after, limit } = filter;
  const conditions = [
    "true",
    open && "NOT ended",
    status && `status = ${bind(status)}`,
    search && `strpos(search, ${bind(searchable(search))}) > 0`,
    after && `(started_at, id) < (${bind(after.startedAt)}, ${bind(after.id)})`,
  ];
  const where = conditions.filter(Boolean).join(" AND ");
  const text = `SELECT ${LISTED} FROM runs WHERE ${where} ORDER BY started_at DESC, id DESC LIMIT ${bind(limit)}`;
  return (await store.query({ text, values })).map(toSummary);
}

export async function idsStartingWith(store: Store, prefix: string, limit: number): Promise<string[]> {
  const text = "SELECT id FROM runs WHERE id >= $1 AND id < $2 ORDER BY id LIMIT $3";
  return (await store.query(sql(text, prefix, `${prefix}\u{10FFFF}`, limit))).map(([id]) => id as string);
}

/** Runs that could go on now: those that do not wait, whose timer is due, or that have mail. Oldest first. */
export async function idsWithWork(store: Store, now: number): Promise<string[]> {
  const text = `SELECT id FROM runs WHERE NOT ended AND ((status <> 'waiting' AND wake_at IS NULL) OR wake_at <= $1
    OR EXISTS (SELECT FROM inbox WHERE stream = runs.id AND answer IS NULL)) ORDER BY started_at, id`;
  return (await store.query(sql(text, now))).map(([id]) => id as string);
}
