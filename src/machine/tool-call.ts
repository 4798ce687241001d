/** A `fromTool` actor. It takes the path of an agent's call, and gives the machine the tool's own value or error. */

import { unlessAborted } from "../base/clock.js";
import { RefoldError } from "../base/errors.js";
import { parseJson } from "../base/text.js";
import type { Turn } from "../kernel/lane.js";
import { isCovered } from "../runs/approvals.js";
import type { HookCall } from "../runs/hooks.js";
import { attempts, gate, HOOK_FAILED, openProgress, type PendingCall, turnOf } from "../runs/tool-call.js";
import { validCallOf } from "../tools/custom.js";
import type { ToolDefinition } from "../tools/define.js";
import { asText, ok, ToolError, type ToolResult } from "../tools/tool.js";
import { ask, begin, type CallSite, settleUnknown, withGrace } from "./calls.js";
import { takeTurn } from "./lanes.js";
import type { Ending } from "./live-actors.js";
import type { LiveActor } from "./state.js";
import { toJson } from "./values.js";

export async function callTool(
  site: CallSite,
  tool: ToolDefinition,
  given: unknown,
): Promise<Ending | undefined> {
  const { runtime, journal, signal } = site;
  const { name, effect = "unsafe" } = tool;
  const { actor: callId, started } = site.call;
  const actor = (): LiveActor => journal.state.actors.find((one) => one.actor === callId) ?? site.call;
  const input = (): unknown => actor().arguments ?? given ?? {};
  if (started?.effect === "unsafe") return settleUnknown(site, name, input());

  const { id: runId, uid, context, settings } = journal.state.run;
  const read = (): PendingCall => ({
    ...actor(),
    about: () => ({ id: callId, name, input: toJson(input()) as HookCall["input"] }),
    isDecided: actor().approved !== undefined,
    isCovered: isCovered(settings, journal.state.alwaysAllowed, name),
  });
  const where = {
    runId,
    callId,
    context,
    workspace: settings.workspace,
    clock: runtime.clock,
    openProgress: () => openProgress(runtime, journal.state, callId),
  };
  // Only a hook reads the text.
  const toResult = (value: unknown): ToolResult => ({
    ...ok(runtime.hooks.afterTool ? asText(value) : ""),
    value,
  });
  const gated = await gate(site, read, () => validCallOf(tool, input(), where, toResult));
  signal.throwIfAborted();
  if (gated.is === "invalid") return { error: gated.error };
  if (gated.is === "asking") return ask(site, "approval", name, input());
  if (gated.is === "refused") {
    if (failsOnHook(site, gated.result)) return undefined;
    return { error: new ToolError("Denied", actor().checked?.deny ?? "") };
  }

  const idempotencyKey = started?.idempotencyKey ?? gated.valid.key ?? `${uid}:${callId}`;
  const { lane = "" } = gated.valid;
  let turn: Turn | undefined;
  try {
    turn = turnOf(runtime, { run: runId, lane: journal.state.run.lane }, callId, gated.valid);
  } catch (error) {
    return { error };
  }
  let unhooked = "";
  const attempt = async (failedAttempts: number): Promise<ToolResult> => {
    const running = gated.valid.run({ callId, idempotencyKey, signal, plan: {}, failedAttempts });
    const tried = await (effect === "read" ? unlessAborted(running, signal) : withGrace(running, signal));
    unhooked = tried.output;
    return tried;
  };
  let result: ToolResult;
  try {
    // A run that slept would give up its own lane, and could not come when it is called.
    if (turn && journal.state.hasEntered?.isHeld) await journal.commit().then(() => turn?.wait(signal));
    else if (turn && !(await takeTurn(journal, turn, { call: callId, lane }, signal))) return undefined;
    await begin(site, { effect, idempotencyKey: effect === "idempotent" ? idempotencyKey : undefined });
    result = await attempts(site, read(), effect, attempt, turn);
  } finally {
    turn?.release();
  }
  if (failsOnHook(site, result)) return undefined;
  if (result.outcome === "unknown") return settleUnknown(site, name, input());
  if (result.output !== unhooked) return rewritten(result);
  return result.outcome === "ok" ? { output: result.value } : { error: result.thrown };
}

/** `afterTool` reads and writes text, so a value that was not text comes back as the JSON in that text. */
function rewritten({ outcome, output, value, errorType = "Error" }: ToolResult): Ending {
  if (outcome !== "ok") return { error: new ToolError(errorType, output.replace(`${errorType}: `, "")) };
  const parsed = typeof value === "string" ? undefined : parseJson(output);
  return { output: parsed === undefined ? output : parsed };
}

/** A hook that fails fails the run. */
function failsOnHook({ live, call }: CallSite, result: ToolResult): boolean {
  if (result.errorType !== HOOK_FAILED || "thrown" in result) return false;
  live.fail(new RefoldError("hook_failed", result.output), { actor: call.actor });
  return true;
}
