import { type KernelState, STALLS_TO_PARK } from "../kernel/fold.js";

/** The fields of a `Wait`. Its `kind` says which of them it has. */
export interface WaitFields {
  /** The call that waits, which `approve`, `deny` and `answer` take as `call`. */
  callId: string;
  /** The name of that call's tool. */
  tool: string;
  /** That call's arguments. */
  input: Record<string, unknown>;
  /** The question, or why the run waits. */
  message: string;
  /** For `question`, whose text is `message`: answers to choose from. */
  choices: string[];
  /** The run's driver must stay alive meanwhile, as when an outside harness asks. */
  live: boolean;
  /** For `paused`: the run came from an import, so a resume needs `trust`. */
  imported: boolean;
  /** For `child`: the child's run. In a machine's result, it also marks the waits of that child. */
  runId: string;
  /** For `session`: the run ahead of this queued one, which waits for something. */
  behind: string;
  /** For `budget`: the option to raise. */
  option: "tokenBudget" | "maxCost";
  /** For `fallback`: what the first attempt did that cannot be undone. */
  irreversible: string[];
  /** For a sub-agent's `budget`: the run above it to resume with a higher one. */
  budgetOf: string;
  /** For `provider`: why each attempt failed. */
  attempts: { model: string; key?: string; kind: string; message: string }[];
  /** When the run goes on by itself: a timer is due, an approval times out, or a provider or a delivery is tried again. */
  until: number;
  /** For `lane`: its name. */
  lane: string;
  /** For `event`: those that the machine's state has a transition for. */
  events: string[];
}

/** The other fields are there as undefined, so that any wait's can be read before its kind is known. */
type WaitOf<Kind extends string, Has extends keyof WaitFields, MayHave extends keyof WaitFields = never> = {
  kind: Kind;
} & Pick<WaitFields, Has> &
  Partial<Pick<WaitFields, MayHave | "runId">> & {
    [Field in Exclude<keyof WaitFields, Has | MayHave | "runId">]?: undefined;
  };

/** One thing that a waiting run needs. Narrow it by `kind`. Later versions may add kinds. */
export type Wait =
  | WaitOf<"approval", "callId" | "tool" | "input", "live" | "until">
  | WaitOf<"unknown", "callId" | "tool" | "input">
  | WaitOf<"client", "callId" | "tool" | "input">
  | WaitOf<"question", "callId" | "message", "tool" | "input" | "choices">
  | WaitOf<"fallback", "message" | "irreversible">
  | WaitOf<"budget", "message" | "option", "budgetOf">
  | WaitOf<"provider", "message" | "attempts", "until">
  | WaitOf<"delivery", "message", "until">
  | WaitOf<"child", "runId", "message">
  | WaitOf<"session", "behind" | "message">
  | WaitOf<"crashes", "message", "tool">
  | WaitOf<"paused", "message", "imported">
  | WaitOf<"code", "message">
  | WaitOf<"event", "events">
  | WaitOf<"lane", "lane" | "message">
  | WaitOf<"rejected", "message">
  | WaitOf<"timer", "message", "until">
  | WaitOf<"listener", "live">;

export const WAIT_KINDS = [
  "approval",
  "unknown",
  "client",
  "question",
  "fallback",
  "budget",
  "provider",
  "delivery",
  "child",
  "session",
  "crashes",
  "paused",
  "code",
  "event",
  "rejected",
  "lane",
  "timer",
  "listener",
] as const satisfies Wait["kind"][];

/** Whether a bare `approve` or `deny` settles it. */
export function isDecision({ kind }: Wait): boolean {
  return ["approval", "unknown", "fallback"].includes(kind);
}

export function crashesWait(tool: string | undefined): Wait {
  const where = tool === undefined ? "" : `, the last time in a call of ${tool}`;
  const message = `The process died ${STALLS_TO_PARK} times in a row on taking this run up${where}. Mend the cause, then resume the run by its id, or cancel it.`;
  return { kind: "crashes", message, ...(tool && { tool }) };
}

/** From the code of a `budget.spent` event, which every format has. */
export function budgetOption(spent: string | undefined): WaitFields["option"] {
  return spent === "max_cost" ? "maxCost" : "tokenBudget";
}

export function childWaits({ children }: KernelState): Wait[] {
  return children.map(({ run, label }) => ({ kind: "child", runId: run, message: label }));
}

/** A run's waits, with its pause first. Nothing falls due during a pause, so none has an `until`. */
export function withPause({ pause }: KernelState, waits: Wait[]): Wait[] {
  if (!pause) return waits;
  const wait = pause.imported
    ? { message: "It came from an import, and goes on only with your consent.", imported: true }
    : { message: `Paused by ${pause.by}.` };
  return [{ kind: "paused", ...wait }, ...waits.map(({ until: _until, ...rest }) => rest as Wait)];
}
