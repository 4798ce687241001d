import type { Cooling } from "../../models/cooldowns.js";
import type { ModelFailure } from "../../models/model.js";
import type { FailureKind, Route } from "../../models/protocol.js";
import type { Runtime } from "../runtime.js";
import type { RunState } from "../state.js";
import { modelsOf, routesOf } from "./routes.js";

/** Failures that say something about the key, and not about the model or the server. */
const COOLING_KINDS: FailureKind[] = ["rate_limit", "auth", "billing"];

/** With one key for every model there is no choice to make, and the hot path skips the store. */
function hasChoice(runtime: Runtime, state: RunState, models: string[]): boolean {
  return new Set(routesOf(runtime, state, models).map((route) => route.key)).size > 1;
}

export async function readCooling(
  runtime: Runtime,
  state: RunState,
  models = modelsOf(state),
): Promise<Cooling> {
  return hasChoice(runtime, state, models) ? runtime.cooldowns.read() : {};
}

export async function noteFailure(
  { cooldowns, clock }: Runtime,
  { key }: Route,
  { kind, details }: ModelFailure,
): Promise<void> {
  const now = clock.now();
  if (key && COOLING_KINDS.includes(kind)) await cooldowns.fail(key, now, now + (details.retryAfterMs ?? 0));
}

/** A key that works again starts its next cooldown from the shortest. `before` is the state before the reply. */
export async function noteSuccess(runtime: Runtime, { key }: Route, before: RunState): Promise<void> {
  if (!key) return;
  const { failures, hasHadReply } = before.turn;
  if (failures.length > 0 || !hasHadReply || hasChoice(runtime, before, modelsOf(before)))
    await runtime.cooldowns.recover(key, runtime.clock.now());
}
