import type { EffectKind } from "../outcomes.js";
import { type Tool, ToolError } from "../tool.js";
import type { Connection } from "./connection.js";
import { toolResultOf } from "./results.js";
import type { ServerTool } from "./specs.js";

/** Types of errors: the call never reached its server, or it did and no answer came. */
export const UNAVAILABLE = "McpUnavailable";
export const CALL_LOST = "McpCallLost";

function effectOf({ listed: { annotations } }: ServerTool): EffectKind {
  if (annotations?.readOnlyHint) return "read";
  return annotations?.idempotentHint ? "idempotent" : "unsafe";
}

export function mcpTool(connection: Connection, tool: ServerTool): Tool {
  const effect = effectOf(tool);
  return {
    spec: tool.spec,
    effect,
    irreversible: effect !== "read",
    // Nothing says where a server writes, so the workspace is watched.
    writesFiles: effect !== "read",
    check: async (input) => ({
      // A hint is the server's own claim, so it waives no approval.
      needsApproval: () => true,
      async run({ signal }) {
        try {
          return toolResultOf(await connection.call(tool, input, signal));
        } catch (error) {
          signal.throwIfAborted();
          if (effect !== "unsafe" || !(error instanceof ToolError) || error.name !== CALL_LOST) throw error;
          return { outcome: "unknown", output: error.message };
        }
      },
    }),
  };
}

/** Stands in for a tool that was offered and cannot be had now. */
export function unavailableTool(name: string, why: string): Tool {
  return {
    spec: { name, description: why, parameters: { type: "object", properties: {} } },
    effect: "unsafe",
    check: () => Promise.reject(new ToolError(UNAVAILABLE, why)),
  };
}
