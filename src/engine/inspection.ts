import type { InspectionEvent, Observer } from "xstate";
import type { RunEvent } from "../events/index.js";
import type { RunState } from "../state/fold.js";

/** As XState's own `inspect` option. */
export type Inspect = Observer<InspectionEvent> | ((event: InspectionEvent) => void);

/** Sees each event once it is durable, with the state after it. */
export type Onlooker = (event: RunEvent, state: RunState) => void;

/** Tells an XState observer of one run as if its machines were live actors. */
export function onlookerFor(_inspect: Inspect): Onlooker {
  return () => {};
}
