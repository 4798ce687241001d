import type { RunState } from "./fold.js";
import { pending } from "./next.js";
import { isUndecided } from "./views/calls.js";
import type { Failure } from "./views/turn.js";

/** One thing that a waiting run needs. */
export interface Wait {
  /** `approval`, `unknown`, `fallback`, `budget` or `provider`. Later versions may add kinds. */
  kind: string;
  callId?: string;
  tool?: string;
  input?: Record<string, unknown>;
  message?: string;
  /** For `provider`: why each attempt failed. */
  attempts?: { model: string; key?: string; kind: string; message: string }[];
  /** For `provider`: the time after which it asked to be tried again. */
  until?: number;
}

/** What `approve` and `deny` call the choice to fall back, which belongs to no call. */
export const FALLBACK = "fallback";

const WAITS: Record<string, (state: RunState) => Wait[]> = {
  approval: ({ calls }) =>
    calls.open.filter(isUndecided).map((call) => ({
      kind: call.question ?? "approval",
      callId: call.id,
      tool: call.name,
      input: call.arguments,
    })),
  fallback: ({ phase }) => {
    const done =
      phase.irreversible.length > 0 ? `, after what cannot be undone: ${phase.irreversible.join("; ")}` : "";
    return [
      { kind: FALLBACK, message: `Phase 1 failed${done}. Approve to restore the files and start afresh.` },
    ];
  },
  budget: ({ phase }) => [{ kind: "budget", message: phase.problem?.message }],
  provider: ({ turn: { failures } }) => [
    {
      kind: "provider",
      message: `No model answered. ${failures.at(-1)?.message ?? ""}`,
      attempts: failures.map(({ model, key, kind, message }) => ({ model, key, kind, message })),
      ...untilOf(failures),
    },
  ],
};

function untilOf(failures: readonly Failure[]): { until?: number } {
  const asked = failures.filter((failure) => failure.longWait).map((failure) => failure.retryAt);
  return asked.length > 0 ? { until: Math.min(...asked) } : {};
}

export function waitingFor(state: RunState): Wait[] {
  const kind = pending(state).waitsFor;
  return kind === undefined ? [] : (WAITS[kind]?.(state) ?? [{ kind }]);
}

/** Whether every route of the turn has been told to stay away until after `now`. */
export function isToldToWait({ turn: { failures } }: RunState, now: number): boolean {
  const latest = new Map(failures.map((failure) => [`${failure.model}\n${failure.key}`, failure]));
  return (
    latest.size > 0 && [...latest.values()].every((failure) => failure.longWait && failure.retryAt > now)
  );
}
