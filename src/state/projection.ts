import { Immer } from "immer";
import type { Draft, EventType } from "../events/index.js";
import type { RunState } from "./fold.js";

/** An event with its place in the log, which is all that the fold needs of it. */
export type Placed<Type extends EventType = EventType> = Draft<Type> & { seq: number; at: number };

type Cases<View> = {
  [Type in EventType]?: (view: View, event: Placed<Type>, before: RunState) => void;
};

export interface Projection<View> {
  initial: View;
  apply(view: View, event: Placed, before: RunState): View;
}

// Freezing would walk each large reply and result once more, on the hot path.
const immer = new Immer({ autoFreeze: false });

/** A view of the log. Each case changes a draft, and other events leave the view as it is. */
export function projection<View>(initial: View, cases: Cases<View>): Projection<View> {
  return {
    initial,
    apply(view, event, before) {
      const change = cases[event.type] as ((view: View, event: Placed, before: RunState) => void) | undefined;
      return change ? immer.produce(view, (draft) => void change(draft as View, event, before)) : view;
    },
  };
}
