import { realpathSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { codeOf, messageOf } from "../../errors.js";
import type { Channel, DeliveryRoute } from "../../events/agents.js";
import type { Settings } from "../../events/settings.js";
import { BUILTIN } from "../../harnesses/harness.js";
import { sandboxProblem } from "../../tools/sandbox.js";
import { isWithin } from "../../workspace/paths.js";
import type { NewRun } from "../create.js";
import { modelIgnored } from "../plan.js";
import type { Runtime } from "../runtime.js";
import { refuseFullQueue } from "../sessions/queue.js";
import { findSession } from "../sessions/resolve.js";
import { sessionIdOf } from "../sessions/session.js";
import { childSettings } from "../settings.js";
import type { SpawnParameters } from "./parameters.js";

const FORBIDDEN = [
  "acp_disabled",
  "runtime_policy",
  "agent_forbidden",
  "subagent_policy",
  "resume_forbidden",
] as const;
type ErrorCode =
  | (typeof FORBIDDEN)[number]
  | "requester_session_required"
  | "thread_required"
  | "target_agent_required"
  | "runtime_agent_mismatch"
  | "cwd_resolution_failed"
  | "thread_binding_invalid"
  | "spawn_failed"
  | "dispatch_failed";

export interface Refusal {
  status: "forbidden" | "error";
  error: string;
  errorCode: ErrorCode;
}

/** The child that has started, or why there is none. */
export type SpawnResult =
  { status: "accepted"; childSessionKey: string; runId: string; mode: "run" | "session" } | Refusal;

/** Whoever asks for a child: a run, or a program on behalf of a session. */
export interface Requester {
  /** The child gets nothing wider than these. */
  settings: Settings;
  context?: unknown;
  run?: string;
  sessionKey?: string;
  channel?: Channel;
  route?: DeliveryRoute;
  liveChildren: number;
  /** A model's choice of model counts only where the operator allows it. */
  trusted: boolean;
}

export const SUBAGENT_DEFAULTS = { maxDepth: 1, maxChildren: 5 };

export function refusal(errorCode: ErrorCode, error: string): Refusal {
  return {
    status: (FORBIDDEN as readonly string[]).includes(errorCode) ? "forbidden" : "error",
    error,
    errorCode,
  };
}

export function limitsOf({ subagents }: Settings): typeof SUBAGENT_DEFAULTS & { allowAgents?: string[] } {
  return subagents === false ? { maxDepth: 0, maxChildren: 0 } : { ...SUBAGENT_DEFAULTS, ...subagents };
}

/** The child that these parameters ask for, or why there will be none. Nothing is stored yet. */
export async function planChild(
  runtime: Runtime,
  requester: Requester,
  asked: SpawnParameters,
  id: string,
): Promise<NewRun | Refusal> {
  const { settings: parent, sessionKey, channel } = requester;
  const spawnedBy = sessionKey ?? requester.run ?? "engine";
  const resumed =
    asked.resumeSessionId === undefined ? undefined : await findSession(runtime.store, asked.resumeSessionId);
  const agentId =
    asked.agentId ?? resumed?.agentId ?? (asked.runtime === "acp" ? runtime.acp.defaultAgent : undefined);
  const cwd = folderFor(parent, asked.cwd ?? runtime.agents[agentId ?? ""]?.workspace);
  const refused =
    againstPolicy(runtime, requester, asked, agentId) ??
    (asked.resumeSessionId !== undefined && resumed?.spawnedBy !== spawnedBy
      ? refusal("resume_forbidden", `${asked.resumeSessionId} is no session that this requester has spawned.`)
      : undefined) ??
    (typeof cwd === "object" ? cwd : undefined);
  if (refused) return refused;

  const key = resumed?.key ?? `agent:${agentId ?? "main"}:subagent:${id}`;
  const mayPickModel = requester.trusted || runtime.allowModelOverride;
  try {
    if (resumed) refuseFullQueue(runtime, resumed);
    const settings = childSettings(runtime, parent, {
      agentId,
      model: mayPickModel ? asked.model : undefined,
      thinking: asked.thinking,
      timeout: asked.runTimeoutSeconds,
      workspace: cwd as string | undefined,
      sandbox: asked.sandbox === "require" || undefined,
      harness: resumed?.harness,
    });
    // A parent's budget is looked up at each turn, so that raising it counts for the whole family.
    const { tokenBudget, maxCost } = {
      ...(requester.run === undefined && settings),
      ...runtime.agents[agentId ?? ""],
    };
    const bound = asked.thread ? requester : undefined;
    const preferences = { agentId, spawnedBy, harness: settings.harness ?? BUILTIN, route: bound?.route };
    return {
      id,
      task: asked.task,
      context: requester.context,
      settings: { ...settings, tokenBudget, maxCost },
      input: {
        channel: bound && channel,
        provenance: { kind: "inter_session", sourceSessionKey: spawnedBy },
      },
      ties: {
        session: { id: sessionIdOf(key), key, preferences },
        lane: "subagent",
        parent: { run: requester.run, session: sessionKey, streams: asked.streamTo && true },
        deliverTo: bound?.route,
        spawnedBy,
        label: asked.label,
      },
      facts: asked.model === undefined || mayPickModel ? [] : [modelIgnored(asked.model)],
    };
  } catch (error) {
    return refusal(codeOf(error) === "queue_full" ? "dispatch_failed" : "spawn_failed", messageOf(error));
  }
}

function againstPolicy(
  runtime: Runtime,
  requester: Requester,
  asked: SpawnParameters,
  agentId: string | undefined,
): Refusal | undefined {
  const { settings: parent } = requester;
  const { maxDepth, maxChildren, allowAgents = Object.keys(runtime.agents) } = limitsOf(parent);
  const harness = runtime.agents[agentId ?? ""]?.harness ?? BUILTIN;
  const isAcp = runtime.acp.harnesses.includes(harness);
  const isOutside = harness !== BUILTIN || asked.runtime === "acp";
  const confined = parent.sandbox || asked.sandbox === "require";
  const isAllowed =
    agentId === undefined ||
    (Object.hasOwn(runtime.agents, agentId) && (allowAgents.includes(agentId) || allowAgents.includes("*")));
  // An outside agent has a shell of its own, and keeps to none of our lists of tools.
  const hasEveryTool =
    parent.workspace !== undefined &&
    !parent.builtinTools &&
    !parent.onlyTools &&
    !parent.withheldTools &&
    !parent.disableTools;

  const rules: [broken: unknown, ErrorCode, string][] = [
    [
      (isAcp || asked.runtime === "acp") && !runtime.acp.enabled,
      "acp_disabled",
      "ACP is turned off in the config.",
    ],
    [
      (parent.depth ?? 0) >= maxDepth,
      "subagent_policy",
      `Sub-agents may be at most ${maxDepth} deep. Do the work yourself.`,
    ],
    [
      requester.liveChildren >= maxChildren,
      "subagent_policy",
      `At most ${maxChildren} sub-agents may work at once. Wait for one to end.`,
    ],
    [
      asked.streamTo && !requester.sessionKey,
      "requester_session_required",
      "Streaming needs a parent that has a session. Leave out streamTo.",
    ],
    [asked.mode === "session" && !asked.thread, "thread_required", 'The mode "session" needs thread: true.'],
    [
      asked.thread && !requester.channel,
      "thread_binding_invalid",
      "There is no channel to bind a thread to. Leave out thread.",
    ],
    [
      asked.runtime === "acp" && agentId === undefined,
      "target_agent_required",
      "Give an agentId, or set acp.defaultAgent in the config.",
    ],
    [
      !isAllowed,
      "agent_forbidden",
      `The agent ${agentId} is not allowed. These are: ${allowAgents.join(", ") || "none"}.`,
    ],
    [
      asked.runtime === "acp" && !isAcp,
      "runtime_agent_mismatch",
      `The agent ${agentId} is no ACP agent. Leave out runtime.`,
    ],
    [confined && isOutside, "runtime_policy", "An outside agent cannot be put in the sandbox."],
    [
      isOutside && requester.run !== undefined && !hasEveryTool,
      "runtime_policy",
      "An outside agent would have more tools than its parent.",
    ],
    [
      confined && sandboxProblem(),
      "runtime_policy",
      `The sandbox cannot be had: ${confined && sandboxProblem()}`,
    ],
  ];
  const [, code, message = ""] = rules.find(([broken]) => broken) ?? [];
  return code && refusal(code, message);
}

function folderFor({ workspace }: Settings, cwd: string | undefined): string | undefined | Refusal {
  if (cwd === undefined) return undefined;
  try {
    const real = realpathSync(resolve(workspace ?? "", cwd));
    if (workspace !== undefined && isWithin(workspace, real) && statSync(real).isDirectory()) return real;
  } catch {
    // The refusal below covers it.
  }
  return refusal("cwd_resolution_failed", `${cwd} is not a folder inside the parent's workspace.`);
}
