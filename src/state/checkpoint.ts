import type { RunEvent } from "../events/index.js";
import { decode, type StoredEvent } from "../events/stored.js";
import type { Charts } from "./charts.js";
import type { RunState } from "./fold.js";
import { fromResult, type Message, type Transcript } from "./views/transcript.js";

interface Frozen extends Omit<RunState, "charts" | "stack" | "transcript"> {
  stack: { id: string; value: string; context: unknown }[];
  /** Tool results are the bulk of a window, and the log has them. The call's id stands for each. */
  transcript: Omit<Transcript, "window"> & { window: (Message | string)[] };
}

/** The state as JSON. It is only ever a cache, so its shape may change with any build. */
export function freeze({ charts: _charts, stack, transcript, ...rest }: RunState): string {
  const window = transcript.window.map((message) => (message.role === "tool" ? message.callId : message));
  const frozen: Frozen = {
    ...rest,
    transcript: { ...transcript, window },
    stack: stack.map(({ machine, value, context }) => ({ id: machine.id, value, context })),
  };
  return JSON.stringify(frozen);
}

/**
 * `readResults` gives the last `count` `tool.finished` events that the state took in, newest first.
 * Undefined: the log lacks a result that the checkpoint needs.
 */
export async function thaw(
  json: string,
  charts: Charts,
  readResults: (count: number) => Promise<StoredEvent[]>,
): Promise<RunState | undefined> {
  const { stack: machines, transcript, ...rest } = JSON.parse(json) as Frozen;
  const stack = machines.map(({ id, value, context }) => {
    const machine = charts[id];
    if (!machine) throw new Error(`The run has no machine named ${id}.`);
    return machine.resolveState({ value, context });
  });
  const results = await readResults(transcript.window.filter((kept) => typeof kept === "string").length);
  const window: Message[] = [];
  for (const kept of transcript.window) {
    if (typeof kept !== "string") {
      window.push(kept);
      continue;
    }
    const stored = results.pop();
    const result = stored && (decode(stored) as RunEvent<"tool.finished">).data;
    if (result?.call !== kept) return undefined;
    window.push(fromResult(result));
  }
  return { ...rest, transcript: { ...transcript, window }, charts, stack };
}
