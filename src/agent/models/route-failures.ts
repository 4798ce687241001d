import type { FailureKind, Route } from "../../models/protocol.js";
import type { EventData } from "../events.js";

/** What a route's latest failure means for trying it again. */
export interface RouteFailure extends Route {
  retryAt: number;
  /** The provider itself named that time. */
  told: boolean;
  /** Waiting may mend it. */
  mayPass: boolean;
  /** Another key would not mend it. */
  ofTheModel: boolean;
  /** It has had its chance in this round. */
  tried: boolean;
}

type Failed = Pick<
  EventData<"model.failed">,
  "model" | "key" | "kind" | "status" | "retryAt" | "retryAfterMs"
>;

const OUTAGES: FailureKind[] = ["rate_limit", "overloaded", "connection", "timeout"];
const OF_THE_MODEL: FailureKind[] = ["model_not_found", "overflow", "format", "empty"];

export function sameRoute(a: Route, b: Route): boolean {
  return a.model === b.model && a.key === b.key;
}

export function withSetback(setbacks: readonly RouteFailure[], failed: Failed): RouteFailure[] {
  const { model, key, kind, status, retryAt, retryAfterMs } = failed;
  // An error with no status may be a bug in a model object, which no wait would mend.
  const mayPass = OUTAGES.includes(kind) || (kind === "server" && status !== undefined);
  const told = retryAfterMs !== undefined;
  return [
    ...setbacks.filter((old) => !sameRoute(old, failed)),
    { model, key, retryAt, told, mayPass, ofTheModel: OF_THE_MODEL.includes(kind), tried: true },
  ];
}

/** A bad key or a missing model stays tried, so an outage elsewhere does not hammer it. */
export function newRound(setbacks: readonly RouteFailure[]): RouteFailure[] {
  return setbacks.map((setback) => (setback.mayPass ? { ...setback, tried: false } : setback));
}

/** What outlives a turn: the waits that providers asked for. */
export function stillBinding(setbacks: readonly RouteFailure[], now: number): RouteFailure[] {
  return setbacks
    .filter(({ told, retryAt }) => told && retryAt > now)
    .map((setback) => ({ ...setback, tried: false }));
}
