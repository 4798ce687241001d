/** The path of every tool call, an agent's or a machine's: `gate` before it starts, and `attempts` after. */

import { unlessAborted } from "../base/clock.js";
import { RefoldError } from "../base/errors.js";
import { clip, withAdvice } from "../base/text.js";
import type { KernelState } from "../kernel/fold.js";
import type { Journal } from "../kernel/journal.js";
import type { Turn } from "../kernel/lane.js";
import { LiveFeed } from "../kernel/live.js";
import { idleUntil } from "../kernel/places.js";
import type { Progress } from "../tools/custom.js";
import type { EffectKind } from "../tools/outcomes.js";
import type { ToolResult, ValidCall } from "../tools/tool.js";
import type { SharedDraft } from "./events.js";
import { askHook, type HookCall, type HookedRun, isHooked } from "./hooks.js";
import type { Runtime } from "./runtime.js";

/** The `errorType` of a call whose hook has thrown. */
export const HOOK_FAILED = "HookFailed";

/** How long a call that has been told to stop may take to say how far it got. */
export const GRACE_MS = 3000;
const RETRY_ERROR_CHARS = 2000;

export interface ToolCallSite {
  runtime: Pick<Runtime, "hooks" | "clock" | "secrets">;
  journal: Pick<Journal<KernelState & HookedRun, SharedDraft>, "state" | "recordAll" | "commit">;
  signal: AbortSignal;
}

/** What the log says of a call's way so far. Each kind keeps these fields in its own view. */
export interface CallProgress {
  /** What `beforeTool` said of the present arguments. */
  checked?: { deny?: string; ask?: boolean; error?: string };
  started?: object;
  /** The latest attempt that failed, and when the next is due. */
  retry?: { attempt: number; retryAt: number };
}

export interface PendingCall extends CallProgress {
  /** The call as a hook sees it. */
  about(): HookCall;
  /** A person has decided on it. */
  isDecided: boolean;
  /** The run's settings, or an earlier `always`, approve it. */
  isCovered: boolean;
}

export type Gated =
  | { is: "refused"; result: ToolResult }
  | { is: "invalid"; error: unknown }
  | { is: "asking" }
  | { is: "runnable"; valid: ValidCall };

/**
 * Validates a call, lets `beforeTool` judge it once, and says whether a person must approve it. The hook's verdict is
 * logged, so it holds through approvals, retries and crashes. `read` and `validate` must take the call as it now is.
 */
export async function gate(
  site: ToolCallSite,
  read: () => PendingCall,
  validate: () => Promise<ValidCall>,
): Promise<Gated> {
  const { signal } = site;
  const call = read();
  const refusal = refusalOf(call);
  if (refusal) return { is: "refused", result: refusal };
  try {
    // A schema's refinements and an approval function are the user's code, which may never settle.
    const valid = await unlessAborted(validate(), signal);
    if (!needsCheck(site, call)) {
      const isOpen = !call.isDecided && !call.started;
      // No standing approval covers a call that the hook has singled out.
      const asks =
        isOpen &&
        (call.checked?.ask ||
          (!call.isCovered && (await unlessAborted(Promise.resolve(valid.needsApproval?.()), signal))));
      return asks ? { is: "asking" } : { is: "runnable", valid };
    }
  } catch (error) {
    if (signal.aborted && error === signal.reason) throw error;
    return { is: "invalid", error };
  }
  await check(site, call.about());
  return gate(site, read, validate);
}

function needsCheck({ runtime, journal: { state } }: ToolCallSite, call: PendingCall): boolean {
  // A machine's log of format 2 has no verdict for a started call. Any other such call is older than the hook.
  return !call.checked && isHooked(call.started ? {} : runtime.hooks, state, "beforeTool");
}

async function check({ runtime: { hooks }, journal, signal }: ToolCallSite, call: HookCall): Promise<void> {
  // What came before must not hang on how long the hook takes.
  await journal.commit();
  const { deny, ask, input, error } = await askHook(
    { hooks, state: journal.state, signal },
    "beforeTool",
    call,
  );
  signal.throwIfAborted();
  const data = { call: call.id, tool: call.name, deny, ask, arguments: input, error };
  journal.recordAll([{ type: "tool.checked", data }]);
}

function notAllowed(reason: string): string {
  return `This call is not allowed, so it was not run.${reason ? ` The reason: ${reason}` : ""}`;
}

/** Runs a started call until it has a result. Each attempt passes `afterTool` before anything of it is logged. The caller has taken the first `turn`. */
export async function attempts(
  site: ToolCallSite,
  call: PendingCall,
  effect: EffectKind,
  attempt: (failedAttempts: number) => Promise<ToolResult>,
  turn?: Turn,
): Promise<ToolResult> {
  const { runtime, journal, signal } = site;
  for (let { retry } = call; ; ) {
    if (retry) {
      turn?.release();
      await idleUntil(runtime.clock, retry.retryAt, signal);
      await turn?.wait(signal);
    }
    const failedAttempts = retry?.attempt ?? 0;
    const running = attempt(failedAttempts);
    turn?.begin();
    const { retryInMs, ...tried } = await running.finally(() => turn?.release());
    const result = await afterTool(site, call, tried, graceOf(effect));
    if (retryInMs === undefined || result.fatal) return result;
    signal.throwIfAborted();
    retry = { attempt: failedAttempts + 1, retryAt: runtime.clock.now() + retryInMs };
    // Redacted before the cut, which could otherwise leave half a key standing.
    const error = clip(runtime.secrets.forOutput().redact(result.output), RETRY_ERROR_CHARS);
    const { id, name } = call.about();
    journal.recordAll([{ type: "tool.retrying", data: { call: id, tool: name, error, ...retry } }]);
    await journal.commit();
  }
}

/** The call's turn in its tool's lane, if that has limits. A run in the same lane would wait for itself. */
export function turnOf(
  { kernel }: Pick<Runtime, "kernel">,
  { run, lane: ofRun }: { run: string; lane: string | undefined },
  call: string,
  { lane }: ValidCall,
): Turn | undefined {
  const turn = lane === undefined ? undefined : kernel.lanes.turn(lane, { run, call });
  if (turn && lane === ofRun)
    throw new RefoldError(
      "invalid_tool",
      `The run and its tool are both in the lane ${lane}, so the call could wait for its own run. Give each its own lane.`,
    );
  return turn;
}

export function graceOf(effect: EffectKind): number {
  return effect === "read" ? 0 : GRACE_MS;
}

/** The result of a call that `beforeTool` has stopped. */
function refusalOf({ checked }: PendingCall): ToolResult | undefined {
  if (checked?.error !== undefined)
    return {
      outcome: "error",
      errorType: HOOK_FAILED,
      output: withAdvice(checked.error, "The call was not run."),
      fatal: true,
    };
  return checked?.deny === undefined ? undefined : { outcome: "denied", output: notAllowed(checked.deny) };
}

/** The result as `afterTool` leaves it. The outcome stays, since it says what really happened. */
export async function afterTool(
  { runtime: { hooks }, journal: { state }, signal }: ToolCallSite,
  call: PendingCall,
  result: ToolResult,
  graceMs = 0,
): Promise<ToolResult> {
  if (!isHooked(hooks, state, "afterTool")) return result;
  const { output, images, documents, ...facts } = result;
  const shown = { outcome: result.outcome, output, images, documents };
  const verdict = await askHook({ hooks, state, signal, graceMs }, "afterTool", call.about(), shown);
  if (verdict.error !== undefined) {
    const { outcome, usage, discard } = result;
    const output = withAdvice(verdict.error, "The call had run, and its result is withheld.");
    return { outcome, usage, discard, output, errorType: HOOK_FAILED, fatal: true };
  }
  if (!verdict.result) return result;
  return { ...facts, ...verdict.result, paged: facts.paged && verdict.result.output.length <= output.length };
}

/** Sends a call's progress to whoever streams the run. */
export function openProgress(
  runtime: Pick<Runtime, "store" | "secrets">,
  { run, seq }: KernelState,
  callId: string,
): Progress {
  const feed = new LiveFeed(runtime, run.id, seq);
  return {
    report(raw) {
      const [data] = JSON.parse(runtime.secrets.forOutput().stringify([raw]));
      feed.publish({ type: "progress", callId, data });
    },
    close: () => feed.close(),
  };
}
