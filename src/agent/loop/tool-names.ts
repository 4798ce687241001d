import { FINISH } from "../../tools/finish.js";
import { READ_OUTPUT } from "../../tools/long-output.js";
import { builtinToolName, type Settings } from "../settings.js";
import { ATTEMPT } from "./calls-view.js";

export const RESERVED_TOOL_NAMES = [
  ...builtinToolName.options,
  READ_OUTPUT,
  FINISH,
  ATTEMPT,
  "retrieve_skill",
  "report_analysis",
  "find_tools",
  "spawn_agent",
];

/** A last `*` in a rule matches any ending. */
export function matchesAny(rules: readonly string[], tool: string): boolean {
  return rules.some((rule) => (rule.endsWith("*") ? tool.startsWith(rule.slice(0, -1)) : tool === rule));
}

/** Whether the run's agent and sender may have this tool. */
export function isPermitted(
  { disableTools, onlyTools = [], withheldTools = [] }: Settings,
  tool: string,
): boolean {
  return (
    !disableTools && onlyTools.every((rules) => matchesAny(rules, tool)) && !matchesAny(withheldTools, tool)
  );
}
