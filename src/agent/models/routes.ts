import type { Cooling } from "../../models/cooldowns.js";
import type { Route } from "../../models/protocol.js";
import type { Runtime } from "../runtime.js";
import type { RunState } from "../state.js";
import { newRound, type RouteFailure, sameRoute } from "./route-failures.js";

/** Each has a default in the run's state. */
export interface Choice {
  models?: string[];
  setbacks?: readonly RouteFailure[];
  /** Used for as long as it is not cooling down, since providers cache prompts by account. */
  preferredKey?: string;
}

/** The selected model, then its fallbacks. */
export function modelsOf({ phase, run: { settings } }: RunState): string[] {
  return [...new Set([phase.model ?? settings.model, ...settings.fallback])];
}

export function routesOf({ router }: Runtime, { run }: RunState, models: string[]): Route[] {
  return models.flatMap((model) => router.routesOf(model, run.settings));
}

function untried(routes: Route[], setbacks: readonly RouteFailure[]): Route[] {
  const rulesOut = (setback: RouteFailure, route: Route): boolean =>
    setback.tried && (setback.ofTheModel ? setback.model === route.model : sameRoute(setback, route));
  return routes.filter((route) => !setbacks.some((setback) => rulesOut(setback, route)));
}

/** The routes that are still to be tried, less those whose provider has asked for a wait. */
export function openRoutes(runtime: Runtime, state: RunState, choice: Choice = {}): Route[] {
  const { models = modelsOf(state), setbacks = state.turn.setbacks } = choice;
  const now = runtime.clock.now();
  const barred = setbacks.filter(({ told, retryAt }) => told && retryAt > now);
  return untried(routesOf(runtime, state, models), setbacks).filter(
    (route) => !barred.some((setback) => sameRoute(setback, route)),
  );
}

/** The first open route whose key is not cooling down. A cooling key is a last resort, and better than none. */
export function firstRoute(runtime: Runtime, state: RunState, cooling: Cooling, choice: Choice = {}): Route {
  const { models = modelsOf(state), preferredKey = state.turn.route?.key ?? state.ties.preferredKey } =
    choice;
  const open = openRoutes(runtime, state, choice);
  const routes = open.length > 0 ? open : routesOf(runtime, state, models);
  const now = runtime.clock.now();
  const coolsUntil = ({ key = "" }: Route): number => cooling[key]?.until ?? 0;
  const ready = routes.filter((route) => coolsUntil(route) <= now);

  const { model } = (ready[0] ?? routes[0]) as Route;
  const preferred = ready.find((route) => route.model === model && route.key === preferredKey);
  const soonest = routes
    .filter((route) => route.model === model)
    .sort((a, b) => coolsUntil(a) - coolsUntil(b));
  return (preferred ?? ready[0] ?? soonest[0]) as Route;
}

/** After a switch or a resume, the selected model has its chance even if all its keys are cooling down. */
export function restartRoute(runtime: Runtime, state: RunState, cooling: Cooling): Route {
  const selected = { models: modelsOf(state).slice(0, 1) };
  return firstRoute(runtime, state, cooling, openRoutes(runtime, state, selected).length > 0 ? selected : {});
}

/** The setbacks as another round would find them, and when it could start. With no `at`, waiting would mend nothing. */
export function nextRound(
  runtime: Runtime,
  state: RunState,
  before: readonly RouteFailure[] = state.turn.setbacks,
): { setbacks: RouteFailure[]; at?: number } {
  const setbacks = newRound(before);
  const routes = untried(routesOf(runtime, state, modelsOf(state)), setbacks);
  const times = setbacks
    .filter((setback) => setback.mayPass && routes.some((route) => sameRoute(route, setback)))
    .map((setback) => setback.retryAt);
  return { setbacks, at: times.length > 0 ? Math.min(...times) : undefined };
}
