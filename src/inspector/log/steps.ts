import type { RunEvent } from "../../events/index.js";
import type { ToolCall } from "../../events/model.js";

export interface Call extends ToolCall {
  asked?: RunEvent<"approval.requested">;
  decided?: RunEvent<"approval.granted" | "approval.denied">;
  started?: RunEvent<"tool.started">;
  finished?: RunEvent<"tool.finished">;
}

/** One model turn with all its attempts, and the calls that it led to. */
export interface Step {
  /** Of its first request. */
  seq: number;
  lastSeq: number;
  /** Counts from 1 in each phase. */
  number: number;
  phase: string;
  requests: RunEvent<"model.requested">[];
  failures: RunEvent<"model.failed">[];
  reply?: RunEvent<"model.replied">;
  calls: Call[];
  verified?: RunEvent<"verification.finished">;
}

export class Steps {
  readonly all: Step[] = [];
  readonly calls = new Map<string, Call>();
  #current: Step | undefined;

  add(event: RunEvent): void {
    if (event.type === "phase.ended") this.#current = undefined;
    if (event.type === "model.requested" && (!this.#current || this.#current.reply)) {
      const number = (this.#current?.number ?? 0) + 1;
      const { seq, state } = event;
      const phase = state.run ?? "";
      this.#current = { seq, lastSeq: seq, number, phase, requests: [], failures: [], calls: [] };
      this.all.push(this.#current);
    }
    const step = this.#current;
    if (!step) return;
    step.lastSeq = event.seq;
    if (event.type === "model.requested") step.requests.push(event);
    if (event.type === "model.failed") step.failures.push(event);
    if (event.type === "verification.finished") step.verified = event;
    if (event.type === "model.replied") {
      step.reply = event;
      step.calls = event.data.calls.map((call) => ({ ...call }));
      for (const call of step.calls) this.calls.set(call.id, call);
    }
    const call = "call" in event.data ? this.calls.get(event.data.call) : undefined;
    if (!call) return;
    if (event.type === "approval.requested") call.asked ??= event;
    if (event.type === "approval.granted" || event.type === "approval.denied") call.decided = event;
    if (event.type === "tool.started") call.started ??= event;
    if (event.type === "tool.finished") call.finished = event;
  }
}

/** A call's outcome as of an event, or what it was doing then. */
export function statusAt({ asked, decided, started, finished }: Call, at: number): string {
  const had = (event?: RunEvent): boolean => event !== undefined && event.seq <= at;
  if (finished && had(finished)) return finished.data.outcome;
  if (had(asked) && !had(decided)) return "waiting";
  return had(started) ? "running" : "queued";
}
