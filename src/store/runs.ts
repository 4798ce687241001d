import type { RunSummary } from "../state/result.js";
import { type Parameter, type Statement, sql } from "./backend.js";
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

function changing(summary: RunSummary): Parameter[] {
  const wakeAt = summary.waitingFor.find((wait) => wait.until !== undefined)?.until ?? null;
  return [summary.id, summary.status, String(summary.ended), wakeAt, JSON.stringify(summary)];
}

export function putRun(summary: RunSummary, task: string): Statement {
  const text = `INSERT INTO runs (id, status, ended, wake_at, summary, started_at, search) VALUES ($1, $2, $3, $4, $5, $6, $7)
    ON CONFLICT (id) DO UPDATE SET status = $2, ended = $3, wake_at = $4, summary = $5, started_at = $6, search = $7`;
  return sql(text, ...changing(summary), summary.startedAt, searchable(`${summary.id} ${task}`));
}

export function updateRun(summary: RunSummary): Statement {
  return sql(
    "UPDATE runs SET status = $2, ended = $3, wake_at = $4, summary = $5 WHERE id = $1",
    ...changing(summary),
  );
}

export async function readRun(store: Store, id: string): Promise<RunSummary | undefined> {
  const [row] = await store.query(sql("SELECT summary FROM runs WHERE id = $1", id));
  return row?.[0] ? (JSON.parse(row[0]) as RunSummary) : undefined;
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
  const text = `SELECT summary FROM runs WHERE ${where} ORDER BY started_at DESC, id DESC LIMIT ${bind(limit)}`;
  return (await store.query({ text, values })).map(
    ([summary]) => JSON.parse(summary as string) as RunSummary,
  );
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
