import { sleepUntil, unlessAborted } from "../../clock.js";
import type { EventData } from "../../events/index.js";
import type { Adaptation, FailureKind, Route } from "../../events/model.js";
import type { Purpose, ToolSpec } from "../../events/shapes.js";
import type { Remedy } from "../../models/adapt.js";
import { classifyError } from "../../models/classify.js";
import { ModelFailure } from "../../models/model.js";
import { objectInText } from "../../models/structured.js";
import type { ModelRequest } from "../../state/request.js";
import { stillBinding, withSetback } from "../../state/views/setbacks.js";
import type { Message } from "../../state/views/transcript.js";
import type { Work } from "../effects/effect.js";
import { noteFailure, readCooling } from "./cooling.js";
import { backoffMs } from "./failures.js";
import { type Checked, checkReply } from "./replies.js";
import { firstRoute, openRoutes } from "./routes.js";

export interface Question {
  purpose: Purpose;
  /** The default is the model that last answered, then the selected one, then its fallbacks. */
  model?: string;
  step?: number;
  system: string;
  user: string;
  /** Offered as the one tool, for a structured reply. */
  tool?: ToolSpec;
}

export type Consulted = EventData<"model.consulted"> & {
  /** The arguments of the offered tool, or the same JSON in the text. Not yet validated. */
  value?: Record<string, unknown>;
};

const WORTH_RETRYING: FailureKind[] = ["rate_limit", "overloaded", "server", "connection"];
const FINAL: FailureKind[] = ["overflow", "refusal", "abort", "fatal"];
const ATTEMPTS = 2;
const LONGEST_WAIT_MS = 10_000;

/**
 * One model call outside the step loop, recorded with its usage. The run can do without the answer,
 * so a failure comes back as `error`. The caller records its own event next, in the same commit.
 */
export async function consult(work: Work, question: Question): Promise<Consulted> {
  const { runtime, journal, signal } = work;
  const { purpose, step = 0, system, user, tool } = question;
  const { run, turn } = journal.state;
  const answering = turn.hasHadReply && turn.route ? [turn.route.model] : [];
  const usual = new Set([...answering, run.settings.model, ...run.settings.fallback]);
  // With no model named, a harness's id stands in its place, and that must go to no server.
  usual.delete(run.settings.harness ?? "");
  const models = question.model === undefined ? [...usual] : [question.model];
  if (models.length === 0)
    return {
      purpose,
      model: "",
      text: "",
      calls: [],
      error: "No model is named for it. Set one with --model.",
    };
  const messages: Message[] = [
    { role: "system", content: runtime.secrets.redact(system) },
    { role: "user", content: runtime.secrets.redact(user) },
  ];
  const { thinking } = run.settings;
  const request = { purpose, step, messages, tools: tool ? [tool] : [], ...(thinking && { thinking }) };
  await journal.commit();

  let setbacks = stillBinding(turn.setbacks, runtime.clock.now());
  let consulted: EventData<"model.consulted">;
  let remedies: Remedy[];
  while (true) {
    const route = firstRoute(runtime, journal.state, await readCooling(runtime, journal.state, models), {
      models,
      setbacks,
    });
    remedies = [];
    let outcome = await ask(work, route, request, remedies);
    // The level was chosen for the run's own models, and another may not reason at all.
    if (thinking && !usual.has(route.model) && outcome instanceof ModelFailure && outcome.kind === "format")
      outcome = await ask(work, route, { ...request, thinking: undefined }, remedies);
    if (!(outcome instanceof ModelFailure)) {
      const { text, calls, usage, cut } = outcome;
      const error = cut ? "The reply hit its length limit." : undefined;
      consulted = { purpose, model: route.model, text, calls, usage, error };
      break;
    }
    const { kind, message, details } = outcome;
    consulted = { purpose, model: route.model, text: "", calls: [], usage: details.usage, error: message };
    setbacks = withSetback(setbacks, { ...route, kind, retryAt: 0 });
    if (FINAL.includes(kind) || openRoutes(runtime, journal.state, { models, setbacks }).length === 0) break;
  }

  signal.throwIfAborted();
  for (const { notice } of remedies)
    journal.record("warning.raised", { message: `${consulted.model}: ${notice}` });
  journal.record("model.consulted", {
    ...consulted,
    adapted: remedies.length > 0 ? adaptationOf(remedies) : undefined,
  });
  if (!tool || consulted.error !== undefined) return consulted;
  const made = consulted.calls.find((call) => call.name === tool.name);
  return { ...consulted, value: made?.arguments ?? objectInText(consulted.text) };
}

function adaptationOf(remedies: Remedy[]): Adaptation {
  return Object.assign({}, ...remedies.map(({ settings }) => settings));
}

/** One route's reply or last failure. It adds to `remedies`. Nothing logs these waits, so they are few and short. */
async function ask(
  { runtime, journal, signal }: Work,
  route: Route,
  request: ModelRequest,
  remedies: Remedy[],
): Promise<Checked | ModelFailure> {
  const { clock, router, cooldowns } = runtime;
  const { turn, run } = journal.state;
  const { settings } = run;
  for (let attempt = 1; ; attempt++) {
    signal.throwIfAborted();
    const adapted = { [route.model]: { ...turn.adapted[route.model], ...adaptationOf(remedies) } };
    const call = { signal, onText: () => {}, onRemedy: (remedy: Remedy) => remedies.push(remedy) };
    const asked = router.askAdapting(route, settings, request, call, { ...turn, adapted });
    const outcome = await unlessAborted(asked, signal)
      .then(checkReply)
      .catch((error) => classifyError(error, clock.now()));
    signal.throwIfAborted();
    if (!(outcome instanceof ModelFailure)) {
      if (route.key) await cooldowns.recover(route.key, clock.now());
      return outcome;
    }
    await noteFailure(runtime, route, outcome);
    const waitMs = outcome.details.retryAfterMs ?? backoffMs(runtime, 0);
    const hasAttemptsLeft = attempt < Math.min(ATTEMPTS, settings.maxAttempts);
    if (!hasAttemptsLeft || !WORTH_RETRYING.includes(outcome.kind) || waitMs > LONGEST_WAIT_MS)
      return outcome;
    await sleepUntil(clock, clock.now() + waitMs, signal);
  }
}
