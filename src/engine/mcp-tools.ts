import { unlessAborted } from "../clock.js";
import { messageOf, RefoldError } from "../errors.js";
import type { Settings } from "../events/settings.js";
import type { ToolSpec } from "../events/shapes.js";
import { type Expanded, expandServer, type McpServer } from "../tools/mcp/config.js";
import type { Connection } from "../tools/mcp/connection.js";
import { prefixOf } from "../tools/mcp/specs.js";
import { mcpTool, unavailableTool } from "../tools/mcp/tool.js";
import type { Tool } from "../tools/tool.js";
import type { Work } from "./effects/effect.js";
import type { Secrets } from "./secrets.js";
import {
  FIND_TOOLS,
  findToolsTool,
  flaggedNames,
  type Listing,
  MOST_OFFERED,
  rankTools,
} from "./tool-search.js";
import { isPermitted, matchesAny, type ToolSite } from "./toolbox.js";

/** An engine's MCP servers. None is started until a run needs it. */
export class McpTools {
  readonly servers: Record<string, McpServer>;
  readonly #expanded = new Map<string, Expanded>();
  readonly #connections = new Map<string, Connection>();
  #closed = false;

  constructor(
    configured: Record<string, McpServer>,
    private readonly secrets: Secrets,
  ) {
    this.servers = Object.fromEntries(Object.entries(configured).filter(([, server]) => !server.disabled));
    for (const [name, server] of Object.entries(this.servers)) {
      const twin = [...this.#expanded.keys()].find((other) => prefixOf(other) === prefixOf(name));
      if (twin !== undefined) {
        const message = `The tools of the MCP servers "${twin}" and "${name}" would both start with ${prefixOf(name)}. Rename one.`;
        throw new RefoldError("invalid_input", message);
      }
      const expanded = expandServer(name, server, process.env);
      for (const secret of expanded.secrets) secrets.add(...secret);
      this.#expanded.set(name, expanded);
    }
  }

  /** The tools to offer in the phase that is about to start. */
  async offer({ runtime, journal, signal }: Work): Promise<ToolSpec[]> {
    const warn = (message: string): void => journal.record("warning.raised", { message });
    await journal.commit();
    const { settings, task } = journal.state.run;
    const { byServer, warnings } = await unlessAborted(this.#list(settings), signal);
    for (const warning of warnings) warn(warning);
    const all = byServer.flat();
    if (all.length <= MOST_OFFERED) return all;
    try {
      const best = rankTools(byServer, task, await flaggedNames(runtime)).slice(0, MOST_OFFERED);
      return [...best.map(({ spec }) => spec), this.#finder({ runtime, state: () => journal.state }).spec];
    } catch (error) {
      warn(`All ${all.length} MCP tools are offered, since they could not be ranked: ${messageOf(error)}`);
      return all;
    }
  }

  /** Undefined: the name is none of an MCP server's, nor `find_tools`. */
  async find(site: ToolSite, name: string): Promise<Tool | undefined> {
    if (name === FIND_TOOLS) return this.#finder(site);
    const server = site.state().run.settings.mcp?.find((one) => name.startsWith(prefixOf(one)));
    if (server === undefined) return undefined;
    try {
      const connection = await this.#connection(server);
      const tool = await connection.tool(name);
      return tool
        ? mcpTool(connection, tool)
        : unavailableTool(name, `The MCP server ${server} no longer has this tool.`);
    } catch (error) {
      return unavailableTool(name, messageOf(error));
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#connections.values()].map((connection) => connection.close()));
  }

  #finder(site: ToolSite): Tool {
    return findToolsTool(site, () => this.#list(site.state().run.settings));
  }

  async #list(settings: Settings): Promise<Listing> {
    const own = [...settings.tools, ...(settings.clientTools ?? []).map(({ name }) => name)];
    const servers = (settings.mcp ?? []).filter((server) => mayUse(settings, server));
    const asked = await Promise.allSettled(
      servers.map(async (server) => (await this.#connection(server)).list()),
    );
    const lists = asked.map((answer) =>
      answer.status === "fulfilled"
        ? answer.value.map(({ spec }) => spec).filter(({ name }) => isPermitted(settings, name))
        : [],
    );
    const taken = lists.flat().filter(({ name }) => own.includes(name));
    return {
      byServer: lists.map((specs) => specs.filter((spec) => !taken.includes(spec))),
      warnings: [
        ...asked.flatMap((answer) => (answer.status === "rejected" ? messageOf(answer.reason) : [])),
        ...taken.map(({ name }) => `The MCP tool ${name} is left out, since one of your own has its name.`),
      ],
    };
  }

  async #connection(name: string): Promise<Connection> {
    const config = this.#expanded.get(name);
    if (!config)
      throw new Error(`The MCP server ${name} is not in the config that the run was resumed with.`);
    // The SDK is slow to load, and most runs have no servers.
    const { Connection } = await import("../tools/mcp/connection.js");
    if (this.#closed) throw new Error("The engine is closed.");
    const connection =
      this.#connections.get(name) ?? new Connection(name, config, (text) => this.secrets.redact(text));
    this.#connections.set(name, connection);
    return connection;
  }
}

/** A server is not started for a run that could have none of its tools. */
function mayUse({ disableTools, onlyTools = [], withheldTools = [] }: Settings, server: string): boolean {
  const prefix = prefixOf(server);
  const reaches = (rules: string[]): boolean =>
    matchesAny(rules, prefix) || rules.some((rule) => rule.startsWith(prefix));
  return !disableTools && onlyTools.every(reaches) && !matchesAny(withheldTools, prefix);
}
