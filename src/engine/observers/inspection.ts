import { type InspectionEvent, type Observer, toObserver } from "xstate";
import { messageOf } from "../../errors.js";
import type { RunEvent } from "../../events/index.js";
import type { RunState } from "../../state/fold.js";
import { type Cast, type Tell, tellOf } from "./stand-ins.js";

/** As XState's own `inspect` option. */
export type Inspect = Observer<InspectionEvent> | ((event: InspectionEvent) => void);

/** Sees each event once it is durable, with the state after it. */
export type Onlooker = (event: RunEvent, state: RunState) => void;

/** A run that waits may never come back. If a forgotten one does, it is announced again. */
const MAX_REMEMBERED_RUNS = 1000;

/** A run gets a new journal after each wait, and the observer should go on seeing the same actors. */
const onlookers = new WeakMap<Inspect, Onlooker>();

/** Tells an XState observer of runs as if their machines were live actors. */
export function onlookerFor(inspect: Inspect): Onlooker {
  const onlooker = onlookers.get(inspect) ?? newOnlooker(harmless(inspect));
  onlookers.set(inspect, onlooker);
  return onlooker;
}

function newOnlooker(tell: Tell): Onlooker {
  const casts = new Map<string, Cast>();
  return (event, state) => {
    const cast = tellOf(event, state, casts.get(event.stream), tell);
    casts.delete(event.stream);
    if (state.stack[0]?.status === "active") casts.set(event.stream, cast);
    if (casts.size > MAX_REMEMBERED_RUNS) casts.delete(casts.keys().next().value as string);
  };
}

/** An observer that throws or rejects is reported once, and is still told of what follows. */
function harmless(inspect: Inspect): Tell {
  const observer = toObserver(inspect);
  let warned = false;
  const warn = (error: unknown): void => {
    if (!warned) process.emitWarning(`The inspect observer failed, and the run goes on: ${messageOf(error)}`);
    warned = true;
  };
  return (event) => {
    try {
      Promise.resolve(observer.next?.(event)).catch(warn);
    } catch (error) {
      warn(error);
    }
  };
}
