/** What refold itself has changed in a request since behaviour 1, where that is mixed with the user's own text. */
import type { ToolSpec } from "../../events/shapes.js";
import type { RunState } from "../../state/fold.js";
import type { Message } from "../../state/views/transcript.js";
import { isUsersTool } from "../tools/loop.js";
import { RESERVED_TOOL_NAMES } from "../tools/names.js";

/** Without the words on skills that come and go, and without any AGENTS.md from above the workspace. */
export function systemOfBehaviour1(system: string): string {
  return system
    .replace("\n\nTheir text is shown for this step only, and retrieve_skill brings it back.", "")
    .replace(/\n\n<repository-notes from=.*?\n<\/repository-notes>/gs, "");
}

function isMcpTool(state: RunState, name: string): boolean {
  return name.includes("__") && !isUsersTool(state, name);
}

/** An MCP tool whose schema is a choice lost all but its last branch. It is now followed by a list of them. */
export function isSpecOfBehaviour1(state: RunState, old: ToolSpec, now: ToolSpec): boolean {
  if (state.run.behaviour !== 1 || old.name !== now.name || !isMcpTool(state, old.name)) return false;
  return now.description.startsWith(`${old.description}\n\n`);
}

/** Whether the same call, on the same files or server, could have given `old` then and `now` today. */
export function isResultOfBehaviour1(state: RunState, old: Message, now: Message): boolean {
  if (state.run.behaviour !== 1 || old.role !== "tool" || now.role !== "tool") return false;
  if (old.callId !== now.callId) return false;
  // It lists the tools, which now include refold's newer ones.
  if (old.content.startsWith("UnknownTool:")) return now.content.startsWith("UnknownTool:");
  // Structured content now follows the text.
  if (isMcpTool(state, old.name)) return now.content.startsWith(`${old.content}\n`);
  if (!RESERVED_TOOL_NAMES.includes(old.name)) return false;
  return false;
}
