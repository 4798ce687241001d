import { readContent } from "../../store/content.js";
import { findEvent } from "../../store/events.js";
import type { Store } from "../../store/store.js";
import { decode } from "../events.js";

/** All that is kept of a finished call's output. */
export async function outputOf(store: Store, id: string, call: string): Promise<string | undefined> {
  const stored = await findEvent(store, id, "tool.finished", ["call", call]);
  const event = stored && decode(stored);
  if (event?.type !== "tool.finished") return undefined;
  return event.data.full ? (await readContent(store, event.data.full))?.toString() : event.data.output;
}
