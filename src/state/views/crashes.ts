import type { EventType } from "../../events/index.js";
import { type Projection, projection } from "../projection.js";
import { metaOf } from "../stack.js";

/** What tells a run that takes its process down from one that is only unlucky. */
export interface CrashesView {
  /** Drivers that have taken the run up since it last got anywhere. All but a live one died. */
  attempts: number;
  isParked: boolean;
}

/** From this many dead drivers on, a process works on one such run at a time, to learn which is to blame. */
export const CRASHES_TO_SUSPECT = 2;
export const CRASHES_TO_PARK = 3;

/** A reply is not among these, since the model may answer each crash by making the same call again. */
const PROGRESS = [
  "run.prepared",
  "skills.selected",
  "phase.ended",
  "run.finalized",
  "run.delivered",
  "delivery.failed",
  "model.failed",
  "model.consulted",
  "context.compacted",
  "verification.finished",
  "approval.requested",
  "budget.spent",
  "run.steered",
  "child.reported",
  "child.finished",
  "run.released",
] as const satisfies EventType[];

const initial: CrashesView = { attempts: 0, isParked: false };

function progress(view: CrashesView): void {
  if (!view.isParked) view.attempts = 0;
}

function startOver(view: CrashesView): void {
  Object.assign(view, initial);
}

export const crashes: Projection<CrashesView> = projection(initial, {
  ...Object.fromEntries(PROGRESS.map((type) => [type, progress])),
  "run.claimed": (view, _event, { stack }) => {
    // A claim on a waiting run only brings it a decision.
    if (metaOf(stack.at(-1)).effect && !view.isParked) view.attempts += 1;
  },
  "tool.finished": (view, { data }) => {
    if (data.outcome !== "unknown") progress(view);
  },
  "model.replied": (view, { data }) => {
    if (data.calls.length === 0) progress(view);
  },
  "run.parked": (view) => {
    view.isParked = true;
  },
  "run.unparked": (view) => {
    Object.assign(view, { attempts: CRASHES_TO_SUSPECT - 1, isParked: false });
  },
  "run.forked": startOver,
  "run.cancelled": startOver,
});
