import type { Channel, DeliveryRoute } from "../../events/agents.js";
import type { Settings } from "../../events/settings.js";
import { BUILTIN } from "../../harnesses/harness.js";
import { sandboxProblem } from "../../tools/sandbox.js";
import type { Runtime } from "../runtime.js";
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

const SUBAGENT_DEFAULTS = { maxDepth: 1, maxChildren: 5 };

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

/** The configured agents that a child of such a run may be. */
export function allowedAgents({ agents }: Runtime, settings: Settings): string[] {
  const { allowAgents = ["*"] } = limitsOf(settings);
  return Object.keys(agents).filter((id) => allowAgents.includes(id) || allowAgents.includes("*"));
}

/** Why there can be no more children, if so. */
export function tooManyChildren(settings: Settings, live: number): string | undefined {
  const { maxChildren } = limitsOf(settings);
  return live < maxChildren
    ? undefined
    : `At most ${maxChildren} sub-agents may work at once. Wait for one to end.`;
}

/** The first rule that such a child would break. */
export function againstPolicy(
  runtime: Runtime,
  requester: Requester,
  asked: SpawnParameters,
  agentId: string | undefined,
  pinnedHarness: string | undefined,
): Refusal | undefined {
  const { settings: parent } = requester;
  const { maxDepth } = limitsOf(parent);
  const allowAgents = allowedAgents(runtime, parent);
  const harness = pinnedHarness ?? runtime.agents[agentId ?? ""]?.harness ?? BUILTIN;
  const isAcp = runtime.acp.harnesses.includes(harness);
  const isOutside = harness !== BUILTIN || asked.runtime === "acp";
  const confined = parent.sandbox || asked.sandbox === "require";
  const crowded = tooManyChildren(parent, requester.liveChildren);
  const isAllowed = agentId === undefined || allowAgents.includes(agentId);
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
    [crowded, "subagent_policy", crowded ?? ""],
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
