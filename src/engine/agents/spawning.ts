import { messageOf, RefoldError } from "../../errors.js";
import { type Channel, channel } from "../../events/agents.js";
import { sha256 } from "../../events/stored.js";
import type { RunState } from "../../state/fold.js";
import { ok, type Tool, type ToolResult, toolOf } from "../../tools/tool.js";
import { send } from "../control.js";
import { createRun } from "../create.js";
import { newRunId } from "../input.js";
import { loadRun } from "../load.js";
import { parseOptions } from "../options.js";
import { SPAWN_DESCRIPTION } from "../prompts/agents.js";
import type { Runtime } from "../runtime.js";
import { bindThread } from "../sessions/threads.js";
import { settingsFor } from "../settings.js";
import type { ToolSite } from "../tools/toolbox.js";
import { stateIfAny } from "./family.js";
import { type SpawnParameters, spawnParameters } from "./parameters.js";
import { type Requester, refusal } from "./policy.js";
import { type Child, planChild, type SpawnResult } from "./spawn.js";

export const SPAWN_AGENT = "spawn_agent";

/** The parameters of the `spawn_agent` tool (see docs/agents.md), and who asks. */
export interface SpawnOptions extends SpawnParameters {
  /** The run that gets the result, and that does not end before it. */
  parent?: string;
  /** With no `parent`: the session whose conversation gets the result. */
  sessionKey?: string;
  /** With no `parent`: the channel that `thread` binds to. */
  channel?: Channel;
}

function requesterOf({ run, ties }: RunState, trusted: boolean): Requester {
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

async function accept(
  { runtime, requester, asked }: Request,
  runId: string,
  childSessionKey: string,
): Promise<SpawnResult> {
  const { sessionKey, channel } = requester;
  if (asked.thread && channel) await bindThread(runtime, sessionKey, channel, childSessionKey);
  return { status: "accepted", childSessionKey, runId, mode: asked.mode ?? "run" };
}

/** The parent must know of the child before the child exists, or a quick result could find no one waiting. */
async function launch(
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

function resultFor(spawned: SpawnResult): ToolResult {
  const output = JSON.stringify(spawned);
  return spawned.status === "accepted"
    ? ok(output)
    : { outcome: "error", errorType: spawned.errorCode, output };
}

export function spawnAgentTool({ runtime, state, journal }: ToolSite): Tool {
  // A child has its parent's tools, so it can do what cannot be undone only if its parent can.
  const { tools, mcp } = state().run.settings;
  const irreversible = mcp !== undefined || tools.some((name) => runtime.tools.get(name)?.effect !== "read");
  const about = {
    name: SPAWN_AGENT,
    description: SPAWN_DESCRIPTION,
    input: spawnParameters,
    effect: "idempotent",
    irreversible,
  } as const;
  return toolOf(about, (asked) => ({
    async run({ idempotencyKey }) {
      // The id follows from the call, so running the call again finds the same child.
      const id = sha256(idempotencyKey).slice(0, 12);
      const stored = (await stateIfAny(runtime.store, id))?.ties.session;
      const known = state().ties.children.some(({ run }) => run === id);
      const requester = requesterOf(state(), false);
      if (known) requester.liveChildren -= 1;
      const request = { runtime, requester, asked };
      if (stored) return resultFor(await accept(request, id, stored.key));

      const child = await planChild(runtime, requester, asked, id);
      const disown = (): void => journal?.record("child.finished", { run: id, status: "failed" });
      if ("errorCode" in child) {
        if (known) disown();
        return resultFor(child);
      }
      if (!known)
        journal?.record("child.spawned", { run: id, sessionKey: child.sessionKey, label: asked.label });
      await journal?.commit();
      return resultFor(await launch(request, child, disown));
    },
  }));
}

const spawnOptions = spawnParameters.extend({
  parent: spawnParameters.shape.label,
  sessionKey: spawnParameters.shape.label,
  channel: channel.optional(),
});

export async function spawn(runtime: Runtime, options: SpawnOptions): Promise<SpawnResult> {
  const { parent, sessionKey, channel, ...asked } = parseOptions(spawnOptions, options, (model) =>
    runtime.router.adopt(model),
  );
  const model = asked.model ?? runtime.agents[asked.agentId ?? ""]?.model ?? runtime.defaults.model;
  const requester =
    parent === undefined
      ? {
          settings: settingsFor(runtime, { model }, { deferred: true }),
          sessionKey,
          channel,
          liveChildren: 0,
          trusted: true,
        }
      : requesterOf((await loadRun(runtime.store, parent)).state, true);
  const request = { runtime, requester, asked };
  const run = newRunId();
  const child = await planChild(runtime, requester, asked, run);
  if ("errorCode" in child) return child;
  if (parent === undefined) return launch(request, child, () => {});

  try {
    await send(
      runtime,
      parent,
      { kind: "adopt", run, sessionKey: child.sessionKey, label: asked.label },
      "none",
    );
  } catch (error) {
    if (!(error instanceof RefoldError)) throw error;
    return refusal(error.code === "subagent_policy" ? error.code : "dispatch_failed", error.message);
  }
  return launch(request, child, () =>
    send(runtime, parent, { kind: "childFinished", run, status: "failed" }, "all"),
  );
}
