import { Immer, type Immutable } from "immer";
import type { EventType, Placed } from "./events.js";

/** A shallow copy of a view. Its fields may be set, but what they hold is shared with earlier states. */
export type Copy<View> = { [Field in keyof View]: Immutable<View[Field]> };

/** Reducers use immer. The four events that occur in every step skip it, for speed. */
const IN_EVERY_STEP = ["model.requested", "model.replied", "tool.started", "tool.finished"] as const;

type Cases<View, Before> = {
  [Type in EventType]?: (
    view: Type extends (typeof IN_EVERY_STEP)[number] ? Copy<View> : View,
    event: Placed<Type>,
    before: Before,
  ) => void;
};

export type Apply<View, Before> = (view: View, event: Placed, before: Before) => View;

/** `Before` is what its reducers read of the whole state, as that was before the event. */
export interface Projection<View, Before = unknown> {
  initial: View;
  /** By the type of event. Any other leaves the view as it is. */
  on: Record<string, Apply<View, Before>>;
}

// Freezing would walk each large reply and result once more.
const immer = new Immer({ autoFreeze: false });

/** A view of the log. Each case changes an immer draft of it. */
export function projection<View, Before>(
  initial: View,
  cases: Cases<View, Before>,
): Projection<View, Before> {
  const on: Projection<View, Before>["on"] = {};
  for (const [type, change] of Object.entries(cases) as [string, (...args: unknown[]) => void][]) {
    const onDraft: Apply<View, Before> = (view, event, before) =>
      immer.produce(view, (draft) => void change(draft, event, before));
    const onCopy: Apply<View, Before> = (view, event, before) => {
      const copy = { ...view };
      change(copy, event, before);
      return copy;
    };
    on[type] = IN_EVERY_STEP.some((frequent) => frequent === type) ? onCopy : onDraft;
  }
  return { initial, on };
}
