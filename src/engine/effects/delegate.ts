import { failureKind } from "../../events/model.js";
import type { Problem } from "../../events/shapes.js";
import type { RunState } from "../../state/fold.js";
import { reachedLimit } from "../../state/next.js";
import { spentBudget } from "../../state/spending.js";
import { callId } from "../../state/views/calls.js";
import { clip } from "../../text.js";
import { relativesFor } from "../agents/family.js";
import { exchangesOf, newsText, taskText } from "../attempts/conversation.js";
import { INVALID_OUTPUT } from "../attempts/tool.js";
import { modelsOf } from "../models/routes.js";
import { GO_ON, mendOutput, OUTPUT_REFUSED } from "../prompts/harness.js";
import { paragraphs } from "../prompts/step.js";
import type { Runtime } from "../runtime.js";
import type { Work } from "./effect.js";

const REASON_CHARS = 4000;

/** Asks the outside harness for its next attempt, or gives up. */
export async function delegate({ runtime, journal, signal }: Work): Promise<void> {
  const relatives = await relativesFor(runtime.store, journal.state);
  signal.throwIfAborted();
  const { state } = journal;
  const next = nextAttempt(state, modelsFor(runtime, state));
  const limit = reachedLimit(state);
  const budget = spentBudget(state, relatives);
  if ("code" in next) journal.record("turn.abandoned", { error: next });
  else if (limit) journal.record("limit.reached", { error: limit });
  else if (budget) journal.recordAll([budget]);
  else {
    journal.record("attempt.requested", {
      call: callId(state.calls.count + 1),
      harness: state.run.settings.harness ?? "",
      model: next.model,
      prompt: paragraphs(next.prompt, newsText(state)) || GO_ON,
    });
  }
}

/** The engine's default model is for its default harness. Any other agent is left to use its own. */
function modelsFor({ defaults, router, harnessOfProvider }: Runtime, state: RunState): string[] {
  const { harness = "", model } = state.run.settings;
  const meantFor = harnessOfProvider[router.providerOf(model) ?? ""] ?? defaults.harness;
  return model === defaults.model && meantFor !== harness ? [harness] : modelsOf(state);
}

function nextAttempt(state: RunState, models: string[]): { model: string; prompt?: string } | Problem {
  const { attempt } = state.phase;
  const selected = models[0] as string;
  if (!attempt) return { model: selected, prompt: taskText(state) };

  const { failure } = attempt;
  const model = models.includes(attempt.model) ? attempt.model : selected;
  if (!failure) return { model };

  const { prompt = "" } = exchangesOf(state).at(-1) ?? {};
  if (failure.code === INVALID_OUTPUT && !prompt.startsWith(OUTPUT_REFUSED))
    return { model, prompt: mendOutput(failure.message) };
  // A kind of failure is the harness's word that nothing was done.
  const fallback = failureKind.safeParse(failure.code).success && models[models.indexOf(attempt.model) + 1];
  return fallback ? { model: fallback, prompt } : problemOf(state, failure);
}

function problemOf({ run }: RunState, { code, message }: Problem): Problem {
  const reason =
    code === "unknown"
      ? "Its attempt was interrupted, and was not run again. Check what it has done."
      : clip(message, REASON_CHARS);
  return { code: "harness_failed", message: `The harness ${run.settings.harness} failed. ${reason}` };
}
