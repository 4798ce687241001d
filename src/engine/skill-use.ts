import type { RunState } from "../state/fold.js";
import type { Tool } from "../tools/tool.js";
import type { ToolSite } from "./toolbox.js";

/** What skills add to a phase that is about to start. */
export interface SkillAdditions {
  /** Follows the system prompt. */
  system?: string;
  /** Takes its place from the second step. */
  laterSystem?: string;
  tools: string[];
}

export function skillAdditions(_state: RunState): SkillAdditions {
  return { tools: [] };
}

/** The tools of skills and of analysis, by name. */
export const SKILL_TOOLS: Record<string, (site: ToolSite) => Tool> = {};
