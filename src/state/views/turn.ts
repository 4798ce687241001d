import type { EventData } from "../../events/index.js";
import type { Route } from "../../events/model.js";
import { type Projection, projection } from "../projection.js";

export type Failure = EventData<"model.failed">;

export interface TurnView {
  /** The active model and key. The selected model is a setting, and fallback never changes it. */
  route: Route | null;
  /** The latest failures of this turn. */
  failures: Failure[];
  /** The routes that have failed since the turn last started from the top. */
  tried: Route[];
  hasHadReply: boolean;
  /** The model that last worked on the task. */
  repliedModel: string | null;
  /** What endpoints have taught the run about sending reasoning back, by model. */
  echoReasoning: Record<string, boolean>;
}

const KEPT_FAILURES = 30;

const initial: TurnView = {
  route: null,
  failures: [],
  tried: [],
  hasHadReply: false,
  repliedModel: null,
  echoReasoning: {},
};

function startOver(view: TurnView): void {
  if (view.failures.length > 0) Object.assign(view, { failures: [], tried: [] });
}

export const turn: Projection<TurnView> = projection(initial, {
  "model.requested": (view, { data: { model, key } }, before) => {
    view.route = { model, key };
    if (before.stack.at(-1)?.value === "ridingOut") view.tried = [];
  },
  "model.failed": (view, { data }, before) => {
    view.failures = [...before.turn.failures, { ...data, reasoning: undefined }].slice(-KEPT_FAILURES);
    view.tried.push({ model: data.model, key: data.key });
    if (data.echoReasoning !== undefined) view.echoReasoning[data.model] = data.echoReasoning;
  },
  "model.replied": (view, { data }, before) => {
    view.hasHadReply = true;
    if (!before.run.outcome) view.repliedModel = data.model;
    startOver(view);
  },
  "model.switched": startOver,
  "run.resumed": startOver,
  "run.forked": startOver,
  "turn.abandoned": startOver,
  "phase.started": startOver,
});
