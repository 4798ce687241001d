import type { RunEvent } from "../events/index.js";
import { decode, type StoredEvent } from "../events/stored.js";
import type { Charts } from "./charts.js";
import type { RunState } from "./fold.js";
import { fromResult, type Message, type Transcript } from "./views/transcript.js";

interface Frozen extends Omit<RunState, "charts" | "stack" | "transcript"> {
  stack: { id: string; value: string; context: unknown }[];
  /** Tool results are the bulk of a window, and the log has them. Null stands for each. */
  transcript: Omit<Transcript, "window"> & { window: (Message | null)[] };
}

/** The state as JSON. It is only ever a cache, so its shape may change with any build. */
export function freeze({ charts: _charts, stack, transcript, ...rest }: RunState): string {
  const window = transcript.window.map((message) => (message.role === "tool" ? null : message));
  const frozen: Frozen = {
    ...rest,
    transcript: { ...transcript, window },
    stack: stack.map(({ machine, value, context }) => ({ id: machine.id, value, context })),
  };
  return JSON.stringify(frozen);
}

/** `readResults` gives the last `count` `tool.finished` events that the state took in, newest first. */
export async function thaw(
  json: string,
  charts: Charts,
  readResults: (count: number) => Promise<StoredEvent[]>,
): Promise<RunState> {
  const { stack: machines, transcript, ...rest } = JSON.parse(json) as Frozen;
  const stack = machines.map(({ id, value, context }) => {
    const machine = charts[id];
    if (!machine) throw new Error(`The run has no machine named ${id}.`);
    return machine.resolveState({ value, context });
  });
  const results = await readResults(transcript.window.filter((message) => message === null).length);
  const window = transcript.window.map(
    (message) =>
      message ?? fromResult((decode(results.pop() as StoredEvent) as RunEvent<"tool.finished">).data),
  );
  return { ...rest, transcript: { ...transcript, window }, charts, stack };
}
