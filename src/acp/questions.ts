import type { PermissionOption, RequestPermissionRequest } from "@agentclientprotocol/sdk";
import type { Engine } from "../engine/engine.js";
import { codeOf } from "../errors.js";
import type { RunResult } from "../state/result.js";
import type { Wait } from "../state/waiting.js";
import { describeCall, idInSession } from "./updates.js";

export const BY = "acp";
const DECISIONS = ["approval", "unknown", "fallback"];

export interface Waiter {
  run: string;
  wait: Wait;
}

/** What a run waits for, with each sub-agent's own waits in place of the wait for it. */
export async function waitsOf(engine: Engine, { id, waitingFor }: RunResult): Promise<Waiter[]> {
  const found: Waiter[] = [];
  for (const wait of waitingFor) {
    if (wait.runId === undefined) found.push({ run: id, wait });
    else found.push(...(await waitsOf(engine, await (await engine.get(wait.runId)).show())));
  }
  return found;
}

export function isQuestion({ wait }: Waiter): boolean {
  return DECISIONS.includes(wait.kind);
}

export function requestFor({ run, wait }: Waiter, cwd: string): Omit<RequestPermissionRequest, "sessionId"> {
  const { kind, callId = kind, tool = kind, input = {}, message } = wait;
  const call = describeCall(idInSession(run, callId), tool, input, cwd);
  const title = kind === "unknown" ? `Run again, though it may have taken effect? ${call.title}` : call.title;
  const always: PermissionOption = {
    optionId: "always",
    kind: "allow_always",
    name: `Allow ${tool} for this prompt`,
  };
  return {
    toolCall: { ...call, title: message ?? title },
    options: [
      { optionId: "allow", kind: "allow_once", name: "Allow" },
      ...(kind === "approval" ? [always] : []),
      { optionId: "deny", kind: "reject_once", name: "Deny" },
    ],
  };
}

/** Passes the editor's choice on, unless someone else has decided meanwhile. */
export async function passOn(engine: Engine, { run, wait }: Waiter, optionId: string): Promise<void> {
  const decision = { call: wait.callId, by: BY };
  try {
    if (optionId !== "allow" && optionId !== "always") await engine.deny(run, decision);
    else await engine.approve(run, { ...decision, always: optionId === "always" || undefined });
  } catch (error) {
    if (codeOf(error) !== "not_waiting") throw error;
  }
}
