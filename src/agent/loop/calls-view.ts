import type { ToolCall } from "../../models/protocol.js";
import { voidsApproval } from "../../runs/approvals.js";
import type { Question } from "../../runs/events.js";
import type { CallProgress } from "../../runs/tool-call.js";
import { sha256 } from "../../store/chain.js";
import type { EventData } from "../events.js";
import { type Copy, type Projection, projection } from "../view.js";

/** A call of the last reply that has no result yet. */
export interface OpenCall extends ToolCall, CallProgress {
  /** What a person has been asked about it. It stays after they decide. */
  question?: Question;
  /** The event that asked for a `permission`. */
  askedAt?: number;
  /** When a person was asked. */
  askedTime?: number;
  /** What an outside harness wants to do, for a `permission`. */
  about?: { tool: string; input: Record<string, unknown> };
  decision?: { granted: boolean; by: string; reason?: string; edited?: boolean; result?: string };
  /** A person has changed its arguments, in this decision or an earlier one. */
  isEdited?: boolean;
  /** An earlier go has an unknown outcome, so the call must never be reported as not run. */
  ranBefore?: boolean;
  started?: EventData<"tool.started"> & { seq: number };
}

export interface CallsView {
  /** Calls so far in the whole run. The next id follows from it. */
  count: number;
  open: OpenCall[];
  /** The verify command as a `shell` call, once a person has been asked about it. */
  verify?: OpenCall;
  /** Tools that a person has approved for the rest of the run. */
  alwaysAllowed: string[];
  /** Fingerprints of the latest calls with their results, oldest first. */
  recent: string;
  /** How often the latest call has had that same result. */
  repeats: number;
}

type Before = {
  calls: CallsView;
};

/** The name of the call that stands for an outside harness's attempt. */
export const ATTEMPT = "harness_attempt";

const FINGERPRINT_CHARS = 12;
/** Enough to catch a loop of up to five different calls. */
const REMEMBERED_CALLS = 100;

function fingerprint(call: ToolCall, output: string): string {
  const digest = sha256(`${call.name}\n${call.broken ?? JSON.stringify(call.arguments)}\n${output}`);
  return `${digest.slice(0, FINGERPRINT_CHARS - 1)},`;
}

/** How often this call has lately had this result, counting this time. */
export function repeatsOf(view: CallsView, call: ToolCall, output: string): number {
  return timesWith(view, fingerprint(call, output));
}

function timesWith({ recent }: CallsView, mark: string): number {
  return recent.split(mark).length;
}

/** Nine alphanumerics, which even the strictest server takes as a call's id. */
export function callId(number: number): string {
  const digits = String(number);
  return "call00000".slice(0, 9 - digits.length) + digits;
}

/** An outside agent asks many things in one call. Each has its own id, so that a late answer cannot land on the next. */
export function questionId({ id, askedAt }: OpenCall): string {
  return askedAt === undefined ? id : `${id}_${askedAt}`;
}

export function isUndecided(call: OpenCall): boolean {
  return call.question !== undefined && call.decision === undefined;
}

/** All that a person may be asked about. */
export function askable({ open, verify }: CallsView): OpenCall[] {
  return verify ? [verify] : open;
}

function forgetVerify(view: CallsView): void {
  delete view.verify;
}

function forgetRepeats(view: CallsView): void {
  Object.assign(view, { recent: "", repeats: 0 });
}

function change(view: Copy<CallsView>, id: string, changes: Partial<OpenCall>): void {
  if (view.verify?.id === id) view.verify = { ...view.verify, ...changes };
  view.open = view.open.map((call) => (call.id === id ? { ...call, ...changes } : call));
}

const initial: CallsView = { count: 0, open: [], alwaysAllowed: [], recent: "", repeats: 0 };

export const calls: Projection<CallsView, Before> = projection(initial, {
  "phase.started": forgetRepeats,
  "run.retried": forgetRepeats,
  "model.replied": (view, { data }) => {
    view.count += data.calls.length;
    view.open = data.calls;
    view.repeats = 0;
  },
  "attempt.requested": (view, { data: { call, ...input } }) => {
    view.count += 1;
    view.open = [{ id: call, name: ATTEMPT, arguments: input }];
  },
  "approval.requested": (view, { data: { call, kind, tool, input }, seq, at }) => {
    // Only the verify command is asked about while no call is open.
    if (view.open.length === 0) view.verify = { id: call, name: tool, arguments: input };
    change(view, call, {
      question: kind,
      decision: undefined,
      askedTime: at,
      askedAt: kind === "permission" ? seq : undefined,
      about: kind === "permission" ? { tool, input } : undefined,
    });
  },
  "approval.granted": (view, { data }, before) => {
    const call = askable(before.calls).find((open) => open.id === data.call);
    if (!call) return;
    if (data.always) view.alwaysAllowed.push(call.about?.tool ?? call.name);
    change(view, data.call, {
      decision: { granted: true, by: data.by, edited: data.arguments !== undefined, result: data.result },
      arguments: data.arguments ?? call.arguments,
      ...(data.arguments && { checked: undefined, isEdited: true }),
      ...(call.question === "unknown" &&
        data.result === undefined && { started: undefined, ranBefore: true }),
    });
  },
  "approval.denied": (view, { data: { call, by, reason } }) =>
    change(view, call, { decision: { granted: false, by, reason } }),
  "tool.checked": (view, { data }, before) => {
    const { call: id, deny, ask, error, arguments: input } = data;
    const call = before.calls.open.find((open) => open.id === id);
    change(view, id, {
      checked: { deny, ask, error },
      ...(input && { arguments: input }),
      ...(call?.decision &&
        voidsApproval(data, call.arguments) && { question: undefined, decision: undefined }),
    });
  },
  "tool.started": (view, { data, seq }) => change(view, data.call, { started: { seq, ...data } }),
  "tool.retrying": (view, { data: { call, attempt, retryAt } }) =>
    change(view, call, { retry: { attempt, retryAt } }),
  "tool.finished": (view, { data }, { calls: before }) => {
    const call = before.open.find((open) => open.id === data.call);
    if (!call) return;
    const mark = fingerprint(call, data.output);
    view.open = before.open.filter((open) => open !== call);
    view.repeats = Math.max(before.repeats, timesWith(before, mark));
    view.recent = (before.recent + mark).slice(-REMEMBERED_CALLS * FINGERPRINT_CHARS);
  },
  "verification.finished": forgetVerify,
  "step.stopped": forgetVerify,
  "run.forked": (view) => {
    forgetVerify(view);
    // A run that ended in a loop gets a fresh start.
    Object.assign(view, { alwaysAllowed: [], recent: "", repeats: 0 });
    for (const call of view.open) Object.assign(call, { question: undefined, decision: undefined });
  },
});
