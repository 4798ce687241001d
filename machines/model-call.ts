import { assign, setup } from "xstate";
import type { MachineEvent } from "../src/agent/charts/machine-event.js";
import type { FailureKind } from "../src/models/protocol.js";

interface Context {
  /** Passing failures with the present model and key. */
  failures: number;
  /** Replies of the present model that it was asked to mend. */
  mistakes: number;
  switches: number;
  /** The driven time at which every route had failed for the first time. */
  outageSinceMs: number | null;
}

type Failure = MachineEvent<"model.failed">;

const MAX_SWITCHES = 5;
/** Failures that tend to pass by themselves. */
const PASSING: FailureKind[] = ["rate_limit", "overloaded", "server", "connection", "timeout"];
const OF_THE_KEY: FailureKind[] = ["auth", "billing"];

function failed(event: MachineEvent, ...kinds: FailureKind[]): event is Failure {
  return event.type === "model.failed" && kinds.includes(event.data.kind);
}

function hasAttemptsLeft(used: number, event: Failure): boolean {
  return used + 1 < event.run.settings.maxAttempts;
}

/** One model turn: each failure's kind decides between retry, another key, another model, and waiting. */
export const modelCallMachine = setup({
  types: { context: {} as Context, events: {} as MachineEvent },
  guards: {
    needsLargerModel: ({ event }) =>
      failed(event, "overflow") && event.data.irreducible === true && event.data.nextModel !== undefined,
    isHopeless: ({ event }) =>
      (event.run.isFinalized && failed(event, "abort")) || failed(event, "overflow", "refusal", "fatal"),
    wasAborted: ({ event }) => failed(event, "abort"),
    canAdapt: ({ event }) =>
      failed(event, "format") && (event.data.echoReasoning ?? event.data.adapted) !== undefined,
    canCorrect: ({ context, event }) =>
      failed(event, "format") &&
      event.data.feedback !== undefined &&
      hasAttemptsLeft(context.mistakes, event),
    canRetry: ({ context, event }) =>
      failed(event, ...PASSING) &&
      !event.data.longWait &&
      context.outageSinceMs === null &&
      hasAttemptsLeft(context.failures, event),
    hasNextKey: ({ event }) => failed(event, ...PASSING, ...OF_THE_KEY) && event.data.nextKey !== undefined,
    hasNextModel: ({ event }) => event.type === "model.failed" && event.data.nextModel !== undefined,
    isFinalized: ({ event }) => event.run.isFinalized,
    isModelsMistake: ({ event }) =>
      failed(event, "format") && event.data.feedback !== undefined && event.data.nextRoundInMs === undefined,
    canRideOut: ({ context, event }) => {
      if (event.type !== "model.failed" || event.data.nextRoundInMs === undefined) return false;
      const { drivenMs, hasHadReply, settings } = event.run;
      const outageMs = drivenMs - (context.outageSinceMs ?? drivenMs);
      return hasHadReply && outageMs + event.data.nextRoundInMs < settings.rideOut * 1000;
    },
    canSwitch: ({ context }) => context.switches < MAX_SWITCHES,
  },
  actions: {
    countFailure: assign({ failures: ({ context }) => context.failures + 1 }),
    countMistake: assign({ mistakes: ({ context }) => context.mistakes + 1 }),
    changeRoute: assign({ failures: 0, mistakes: 0 }),
    noteOutage: assign({
      outageSinceMs: ({ context, event }) => context.outageSinceMs ?? event.run.drivenMs,
    }),
    countSwitch: assign(({ context }) => ({
      switches: context.switches + 1,
      failures: 0,
      mistakes: 0,
      outageSinceMs: null,
    })),
    startOver: assign({ failures: 0, mistakes: 0, switches: 0, outageSinceMs: null }),
  },
}).createMachine({
  id: "model-call",
  context: { failures: 0, mistakes: 0, switches: 0, outageSinceMs: null },
  initial: "attempting",
  on: { "model.switched": { guard: "canSwitch", target: ".switching", actions: "countSwitch" } },
  states: {
    attempting: {
      description: "A request is on its way. After a crash it is simply asked again.",
      meta: { effect: "askModel" },
      on: {
        "model.replied": { target: "replied" },
        "model.failed": [
          { guard: "needsLargerModel", target: "nextModel", actions: "changeRoute" },
          { guard: "isHopeless", target: "gaveUp" },
          { guard: "wasAborted", target: "waitingProvider" },
          { guard: "canAdapt", target: "correcting" },
          { guard: "canCorrect", target: "correcting", actions: "countMistake" },
          { guard: "canRetry", target: "backingOff", actions: "countFailure" },
          { guard: "hasNextKey", target: "nextKey", actions: "changeRoute" },
          { guard: "hasNextModel", target: "nextModel", actions: "changeRoute" },
          { guard: "isModelsMistake", target: "gaveUp" },
          { guard: "isFinalized", target: "gaveUp" },
          { guard: "canRideOut", target: "ridingOut", actions: "noteOutage" },
          { target: "waitingProvider" },
        ],
      },
    },
    correcting: {
      description: "Asks again, after telling the model its mistake or adapting to the endpoint.",
      meta: { effect: "correctModel" },
      on: { "model.requested": { target: "attempting" } },
    },
    backingOff: {
      description: "Waits until the logged time, then tries the same model and key.",
      meta: { effect: "backOff" },
      on: { "model.requested": { target: "attempting" } },
    },
    nextKey: {
      description: "Moves to the provider's next key.",
      meta: { effect: "useNextKey" },
      on: { "model.requested": { target: "attempting" } },
    },
    nextModel: {
      description: "Moves to the next fallback model, for this turn only.",
      meta: { effect: "useNextModel" },
      on: { "model.requested": { target: "attempting" } },
    },
    ridingOut: {
      description:
        "Every route has failed, but the run has worked before: waits, then retries those that may recover.",
      meta: { effect: "rideOut" },
      on: { "model.requested": { target: "attempting" } },
    },
    switching: {
      description: "Starts the turn over with the selected model.",
      meta: { effect: "restartTurn" },
      on: { "model.requested": { target: "attempting" } },
    },
    waitingProvider: {
      description: "Nothing is left to try. A resume goes on from this turn.",
      meta: { waitsFor: "provider" },
      on: { "run.resumed": { target: "switching", actions: "startOver" } },
    },
    replied: { description: "The model answered.", type: "final" },
    gaveUp: {
      description: "Asking again would not help, or the run has its outcome and must not wait.",
      type: "final",
      meta: { effect: "abandonTurn" },
    },
  },
});
