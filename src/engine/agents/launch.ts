import { messageOf, RefoldError } from "../../errors.js";
import type { RunState } from "../../state/fold.js";
import { createRun } from "../create.js";
import type { Runtime } from "../runtime.js";
import { bindThread } from "../sessions/threads.js";
import type { SpawnParameters } from "./parameters.js";
import { type Requester, refusal } from "./policy.js";
import type { Child, SpawnResult } from "./spawn.js";

export function requesterOf({ run, ties }: RunState, trusted: boolean): Requester {
  return {
    settings: run.settings,
    context: run.context,
    run: run.id,
    sessionKey: ties.session?.key,
    channel: ties.input.channel,
    route: ties.deliverTo,
    liveChildren: ties.children.length,
    trusted,
  };
}

interface Request {
  runtime: Runtime;
  requester: Requester;
  asked: SpawnParameters;
}

export async function accept(
  { runtime, requester, asked }: Request,
  runId: string,
  childSessionKey: string,
): Promise<SpawnResult> {
  const { sessionKey, channel } = requester;
  if (asked.thread && channel) await bindThread(runtime, sessionKey, channel, childSessionKey);
  return { status: "accepted", childSessionKey, runId, mode: asked.mode ?? "run" };
}

/** The parent must know of the child before the child exists, or a quick result could find no one waiting. */
export async function launch(
  request: Request,
  { run, sessionKey }: Child,
  disown: () => unknown,
): Promise<SpawnResult> {
  try {
    await createRun(request.runtime, run);
  } catch (error) {
    if (!(error instanceof RefoldError) || /^(store_|engine_closed)/.test(error.code)) throw error;
    await disown();
    return refusal("spawn_failed", messageOf(error));
  }
  return accept(request, run.id, sessionKey);
}
