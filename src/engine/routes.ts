import type { EventData } from "../events/index.js";
import type { FailureKind, Route } from "../events/model.js";
import type { Cooling } from "../models/cooldowns.js";
import type { ModelFailure } from "../models/model.js";
import type { RunState } from "../state/fold.js";
import type { Work } from "./effects/effect.js";
import type { Runtime } from "./runtime.js";

const FIRST_BACKOFF_MS = 500;
const LONGEST_BACKOFF_MS = 30_000;
/** A driver sits out a Retry-After up to this. Past it, the turn moves on or the run is parked. */
const LONGEST_WAIT_MS = 120_000;
/** Failures that say something about the key, and not about the model or the server. */
const COOLING_KINDS: FailureKind[] = ["rate_limit", "auth", "billing"];

/** The selected model, then its fallbacks. */
export function modelsOf({ phase, run: { settings } }: RunState): string[] {
  return [...new Set([phase.model ?? settings.model, ...settings.fallback])];
}

/** With one key and one model there is no choice to make, and the hot path skips the store. */
function hasChoice({ router }: Runtime, models: string[]): boolean {
  const keys = models.flatMap((model) => router.routesOf(model, {}, 0)).map((route) => route.key);
  return new Set(keys).size > 1 && keys.some((key) => key !== undefined);
}

async function coolingFor(runtime: Runtime, models: string[]): Promise<Cooling> {
  return hasChoice(runtime, models) ? runtime.cooldowns.read() : {};
}

/** Where a turn starts: the first route whose key is not cooling down. A run keeps to a key that works. */
export async function firstRoute({ runtime, journal, signal }: Work, chosen?: string[]): Promise<Route> {
  const cooling = await coolingFor(runtime, chosen ?? modelsOf(journal.state));
  signal.throwIfAborted();
  const { state } = journal;
  const now = runtime.clock.now();
  const routes = (chosen ?? modelsOf(state)).flatMap((model) => runtime.router.routesOf(model, cooling, now));
  const ready = routes.filter(({ key = "" }) => (cooling[key]?.until ?? 0) <= now);
  const kept = ready.find(({ model, key }) => model === ready[0]?.model && key === state.turn.route?.key);
  return (kept ?? ready[0] ?? routes[0]) as Route;
}

export function untriedModel(state: RunState): string | undefined {
  const { tried, route } = state.turn;
  return modelsOf(state).find(
    (model) => model !== route?.model && !tried.some((other) => other.model === model),
  );
}

export function backoffMs({ clock }: Runtime, failures: number): number {
  const full = Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** failures);
  return Math.round(full * (0.5 + clock.random() / 2));
}

/** A failure with all that the model-call machine needs to choose what follows. */
export async function recordOfFailure(
  runtime: Runtime,
  state: RunState,
  failure: ModelFailure,
): Promise<EventData<"model.failed">> {
  const { router, clock, cooldowns } = runtime;
  const { kind, message, details } = failure;
  const { retryAfterMs = 0, aboutReasoning, ...facts } = details;
  const { tried, failures, echoReasoning } = state.turn;
  const route = state.turn.route as Route;
  const now = clock.now();

  if (route.key && COOLING_KINDS.includes(kind)) await cooldowns.fail(route.key, now, now + retryAfterMs);
  const cooling = await coolingFor(runtime, modelsOf(state));
  const isUntried = ({ model, key }: Route): boolean =>
    key !== route.key && !tried.some((other) => other.model === model && other.key === key);
  const nextModel = untriedModel(state);
  const earlier = failures.filter(({ model, key }) => model === route.model && key === route.key).length;
  const mayAdapt = aboutReasoning && echoReasoning[route.model] === undefined;
  return {
    ...route,
    kind,
    message:
      kind === "auth" ? `${message} (Check ${route.key ?? "that this provider's key is set"}.)` : message,
    ...facts,
    retryAt: now + Math.max(retryAfterMs, backoffMs(runtime, earlier)),
    longWait: retryAfterMs > LONGEST_WAIT_MS || undefined,
    echoReasoning: mayAdapt ? !router.target(route, state.run.settings).habits.echoReasoning : undefined,
    nextKey: router.routesOf(route.model, cooling, now).find(isUntried),
    nextModel: nextModel === undefined ? undefined : router.routesOf(nextModel, cooling, now)[0],
  };
}

/** A key that works again starts its next cooldown from the shortest. `state` is from before the reply. */
export async function noteSuccess(runtime: Runtime, state: RunState): Promise<void> {
  const key = state.turn.route?.key;
  const mayBeCooling =
    state.turn.failures.length > 0 || !state.turn.hasHadReply || hasChoice(runtime, modelsOf(state));
  if (key && mayBeCooling) await runtime.cooldowns.recover(key, runtime.clock.now());
}
