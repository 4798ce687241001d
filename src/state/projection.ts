import { Immer, type Immutable } from "immer";
import type { Draft, EventType } from "../events/index.js";
import type { RunState } from "./fold.js";

/** An event with its place in the log, which is all that the fold needs of it. */
export type Placed<Type extends EventType = EventType> = Draft<Type> & { seq: number; at: number };

/** A shallow copy of a view. Its fields may be set, but what they hold is shared with earlier states. */
export type Copy<View> = { [Field in keyof View]: Immutable<View[Field]> };

/** Drafts for these four would be a third of a replay's time, so their cases get a copy instead. */
const IN_EVERY_STEP = ["model.requested", "model.replied", "tool.started", "tool.finished"] as const;

type Cases<View> = {
  [Type in EventType]?: (
    view: Type extends (typeof IN_EVERY_STEP)[number] ? Copy<View> : View,
    event: Placed<Type>,
    before: RunState,
  ) => void;
};

export type Apply<View> = (view: View, event: Placed, before: RunState) => View;

export interface Projection<View> {
  initial: View;
  /** By the type of event. Any other leaves the view as it is. */
  on: Record<string, Apply<View>>;
}

// Freezing would walk each large reply and result once more.
const immer = new Immer({ autoFreeze: false });

/** A view of the log. Each case changes an immer draft of it. */
export function projection<View>(initial: View, cases: Cases<View>): Projection<View> {
  const on: Projection<View>["on"] = {};
  for (const [type, change] of Object.entries(cases) as [string, (...args: unknown[]) => void][]) {
    const onDraft: Apply<View> = (view, event, before) =>
      immer.produce(view, (draft) => void change(draft, event, before));
    const onCopy: Apply<View> = (view, event, before) => {
      const copy = { ...view };
      change(copy, event, before);
      return copy;
    };
    on[type] = IN_EVERY_STEP.some((frequent) => frequent === type) ? onCopy : onDraft;
  }
  return { initial, on };
}
