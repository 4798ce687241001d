import type { Charts } from "./charts.js";
import type { RunState } from "./fold.js";

interface Frozen extends Omit<RunState, "charts" | "stack"> {
  stack: { id: string; value: string; context: unknown }[];
}

/** The state as JSON. It is only ever a cache, so its shape may change with any build. */
export function freeze({ charts: _charts, stack, ...rest }: RunState): string {
  const frozen: Frozen = {
    ...rest,
    stack: stack.map(({ machine, value, context }) => ({ id: machine.id, value, context })),
  };
  return JSON.stringify(frozen);
}

export function thaw(json: string, charts: Charts): RunState {
  const frozen = JSON.parse(json) as Frozen;
  const stack = frozen.stack.map(({ id, value, context }) => {
    const machine = charts[id];
    if (!machine) throw new Error(`The run has no machine named ${id}.`);
    return machine.resolveState({ value, context });
  });
  return { ...frozen, charts, stack };
}
