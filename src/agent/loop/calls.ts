import { clip } from "../../base/text.js";
import { isCovered } from "../../runs/approvals.js";
import type { Question } from "../../runs/events.js";
import { gate, type PendingCall } from "../../runs/tool-call.js";
import { failure, ok, type Tool, ToolError, type ToolResult, type ValidCall } from "../../tools/tool.js";
import type { EffectContext } from "../runtime.js";
import type { RunState } from "../state.js";
import { SPAWN_AGENT } from "../subagents/tool.js";
import type { OpenCall } from "./calls-view.js";
import { isQuestion } from "./own-tools.js";
import { denial, MADE_BEFORE_ANSWER, unanswered } from "./prompts.js";
import { isPermitted } from "./tool-names.js";

/** An open call that is fit to run. */
export interface Runnable {
  call: OpenCall;
  tool: Tool;
  valid: ValidCall;
}

export type Verdict =
  | { is: "settled"; result: ToolResult }
  /** By the caller of a client tool, or by a person. */
  | { is: "answered"; result: ToolResult }
  | { is: "asking"; question: Question }
  | ({ is: "runnable" } & Runnable);

export const UNKNOWN: ToolResult = { outcome: "unknown", output: "" };

/** What is to become of an open call. It runs nothing yet, and records only what `beforeTool` says. */
export async function examine(work: EffectContext, call: OpenCall): Promise<Verdict> {
  if (call.decision?.result !== undefined) {
    const result = ok(call.decision.result);
    return { is: "answered", result: { ...result, paged: call.question === "question" } };
  }
  const { journal, toolbox, signal } = work;
  const { state } = journal;
  // The attempt that asked for permission has died with its driver.
  if (call.decision?.granted === false && call.question !== "permission") {
    const output = (call.question === "question" ? unanswered : denial)(call.decision.reason);
    return { is: "settled", result: call.started ? UNKNOWN : { outcome: "denied", output } };
  }
  if (followsQuestion(state, call))
    return { is: "settled", result: { outcome: "cancelled", output: MADE_BEFORE_ANSWER } };
  const { settings } = state.run;
  const offered = state.transcript.tools.map((tool) => tool.name);
  // A child that is too deep to be offered spawn_agent still gets the real reason.
  const isKnown =
    offered.includes(call.name) ||
    (call.name === SPAWN_AGENT && settings.depth && isPermitted(settings, call.name)) ||
    state.phase.attempt;
  const tool = isKnown ? await toolbox.find(call.name, signal) : undefined;
  const validate = async (): Promise<ValidCall> => {
    if (!tool)
      throw new ToolError(
        "UnknownTool",
        `There is no tool named ${clip(call.name, 100)}. The tools are: ${offered.join(", ") || "none"}.`,
      );
    if (call.broken !== undefined)
      throw new ToolError(
        "InvalidArguments",
        `The call was not run, since its arguments are not a valid JSON object: ${clip(call.broken, 500)}`,
      );
    return tool.check(current(work, call).arguments, call.id);
  };
  const gated = await gate(work, () => pendingOf(journal.state, current(work, call)), validate);
  if (gated.is === "refused") return { is: "settled", result: call.started ? UNKNOWN : gated.result };
  if (gated.is === "invalid") return { is: "settled", result: call.started ? UNKNOWN : failure(gated.error) };
  if (gated.is === "asking") return { is: "asking", question: "approval" };
  if (tool?.answeredBy) return { is: "asking", question: tool.answeredBy };
  return { is: "runnable", call: current(work, call), tool: tool as Tool, valid: gated.valid };
}

/** The call as it now is. A hook may have changed its arguments. */
export function current({ journal }: EffectContext, { id }: OpenCall): OpenCall {
  return journal.state.calls.open.find((call) => call.id === id) as OpenCall;
}

export function pendingOf(state: RunState, call: OpenCall): PendingCall {
  const { id, name, arguments: input } = call;
  const isDecided = call.decision !== undefined;
  return { isDecided, isCovered: isCoveredIn(state, name), ...call, about: () => ({ id, name, input }) };
}

export function isCoveredIn({ run, calls }: RunState, tool: string): boolean {
  return isCovered(run.settings, calls.alwaysAllowed, tool);
}

/** The model made such a call before it knew the answer, which may well be no. */
function followsQuestion(state: RunState, call: OpenCall): boolean {
  if (!state.run.settings.askUser || call.started || isQuestion(state, call)) return false;
  const reply = state.transcript.window.findLast((message) => message.role === "assistant");
  const calls = reply?.toolCalls ?? [];
  return calls
    .slice(
      0,
      Math.max(
        0,
        calls.findIndex(({ id }) => id === call.id),
      ),
    )
    .some((earlier) => isQuestion(state, earlier));
}
