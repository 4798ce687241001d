import type { ToolSpec } from "../events/shapes.js";
import type { McpServer } from "../tools/mcp/config.js";
import type { Tool } from "../tools/tool.js";
import type { Work } from "./effects/effect.js";
import type { Secrets } from "./secrets.js";
import type { ToolSite } from "./toolbox.js";

/** An engine's MCP servers. None is started until a run needs it. */
export class McpTools {
  constructor(
    readonly servers: Record<string, McpServer>,
    _secrets: Secrets,
  ) {}

  /** The tools to offer in the phase that is about to start. */
  async offer(_work: Work): Promise<ToolSpec[]> {
    return [];
  }

  /** Undefined: the name is none of an MCP server's, nor `find_tools`. */
  async find(_site: ToolSite, _name: string): Promise<Tool | undefined> {
    return undefined;
  }

  async close(): Promise<void> {}
}
