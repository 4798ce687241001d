import type { RunEvent } from "../../../src/agent/events.js";
import { SESSION_PREFIX } from "../../../src/agent/sessions/session.js";
import { readEvents } from "../../../src/store/events.js";
import type { Store } from "../../../src/store/store.js";

export const find = (log: RunEvent[], type: string) => log.find((event) => event.type === type);

export const logOf = (logs: RunEvent[][], id: string) => logs.find(([{ stream }]) => stream === id) ?? [];

export function splitAtRetries(log: RunEvent[]) {
  const parts: RunEvent[][] = [[]];
  for (const event of log) {
    if (event.type === "run.retried") parts.push([]);
    parts.at(-1).push(event);
  }
  return parts;
}

/** The data of a stream's stored events of some types, each with its `type`. */
export async function recordsOf(store: Store, stream: string, ...types: string[]) {
  const records = [];
  for await (const { type, data } of readEvents(store, stream, { types }))
    records.push({ ...JSON.parse(data), type });
  return records;
}

export const sessionRecords = (store: Store, id: string, type: string) =>
  recordsOf(store, SESSION_PREFIX + id, type);
