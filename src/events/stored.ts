import { hash } from "node:crypto";
import { describeIssues, RefoldError } from "../errors.js";
import { type Draft, EVENTS, type EventType, FORMAT_VERSION, type RunEvent } from "./index.js";
import { parseOften } from "./parse-often.js";

/** An event of any stream as it is stored. `state` and `data` are JSON text, since the hash covers bytes. */
export interface StoredEvent {
  stream: string;
  seq: number;
  at: number;
  type: string;
  state: string;
  data: string;
  hash: string;
}

export function sha256(content: string | Uint8Array): string {
  return hash("sha256", content);
}

/** The stream's name is left out, so that a fork's copied prefix keeps its parent's hashes. */
export function chainHash(previous: string, event: Omit<StoredEvent, "hash" | "stream">): string {
  return sha256(`${previous}\n${event.seq}\n${event.at}\n${event.type}\n${event.state}\n${event.data}`);
}

export function refuseNewerFormat(format: unknown, what: string): void {
  if (typeof format === "number" && format > FORMAT_VERSION) {
    throw new RefoldError(
      "format_too_new",
      `${what} has format ${format}, and this refold reads up to ${FORMAT_VERSION}. Upgrade refold to use it.`,
    );
  }
}

/** Live runs and replays both pass through here, so both fold the same values. */
export function parseDraft(type: string, json: string): Draft {
  if (!Object.hasOwn(EVENTS, type)) {
    throw new RefoldError("invalid_event", `The event type ${type} is unknown. Upgrade refold to read it.`);
  }
  const data = JSON.parse(json);
  if (type === "run.started") refuseNewerFormat(data?.format, "The run");
  const parsed = parseOften(EVENTS[type as EventType].data, data);
  if (!parsed.success) {
    throw new RefoldError("invalid_event", `A ${type} event is malformed: ${describeIssues(parsed.error)}`);
  }
  return { type, data: parsed.data } as Draft;
}

export function decode({ stream, seq, at, type, state, data, hash }: StoredEvent): RunEvent {
  return {
    stream,
    seq,
    at,
    type,
    state: JSON.parse(state),
    data: parseDraft(type, data).data,
    hash,
  } as RunEvent;
}
