import type { Problem } from "../shapes.js";
import { type Statement, sql } from "./backend.js";
import type { Store } from "./store.js";

/** Null: the item became an event. */
export type Rejection = Problem | null;

export function posting(stream: string, id: string, item: string): Statement {
  return sql(
    "INSERT INTO inbox (id, stream, item) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
    id,
    stream,
    item,
  );
}

export function discard(id: string): Statement {
  return sql("DELETE FROM inbox WHERE id = $1", id);
}

export async function post(store: Store, stream: string, id: string, item: string): Promise<void> {
  await store.query(posting(stream, id, item));
  store.announce({ kind: "posted", stream });
}

export async function unanswered(store: Store, stream: string): Promise<{ id: string; item: string }[]> {
  const rows = await store.query(
    sql("SELECT id, item FROM inbox WHERE stream = $1 AND answer IS NULL ORDER BY position", stream),
  );
  return (rows as [string, string][]).map(([id, item]) => ({ id, item }));
}

/** Belongs in the same commit as the item's events. */
export function answer(id: string, rejection: Rejection): Statement {
  return sql("UPDATE inbox SET answer = $2 WHERE id = $1 AND answer IS NULL", id, JSON.stringify(rejection));
}

/** The answer, once there is one. Collecting it removes the item. */
export async function collectAnswer(store: Store, id: string): Promise<Rejection | undefined> {
  const [row] = await store.query(sql("SELECT answer FROM inbox WHERE id = $1", id));
  if (!row) return { code: "run_not_found", message: "The run has been deleted." };
  if (!row[0]) return undefined;
  await store.query(discard(id));
  return JSON.parse(row[0]) as Rejection;
}
