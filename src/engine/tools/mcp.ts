import { unlessAborted } from "../../clock.js";
import { messageOf } from "../../errors.js";
import type { Settings } from "../../events/settings.js";
import type { ToolSpec } from "../../events/shapes.js";
import { type Expanded, expandServer, type McpServer } from "../../tools/mcp/config.js";
import type { Connection } from "../../tools/mcp/connection.js";
import { Servers } from "../../tools/mcp/servers.js";
import { prefixOf } from "../../tools/mcp/specs.js";
import { mcpTool, unavailableTool } from "../../tools/mcp/tool.js";
import type { Tool } from "../../tools/tool.js";
import type { Work } from "../effects/effect.js";
import type { Secrets } from "../secrets.js";
import { isPermitted, matchesAny } from "./names.js";
import { FIND_TOOLS, findToolsTool, flaggedNames, type Listing, MOST_OFFERED, rankTools } from "./search.js";
import type { ToolSite } from "./toolbox.js";

/** An engine's MCP servers: the config's, and those that an editor has lent to a session. */
export class McpTools {
  readonly #configured: Servers;
  readonly #lent = new Map<string, Servers>();

  constructor(
    configured: Record<string, McpServer>,
    private readonly secrets: Secrets,
  ) {
    const enabled = Object.entries(configured).filter(([, server]) => !server.disabled);
    this.#configured = new Servers(
      enabled.map(([name, server]) => [name, expandServer(name, server, process.env)]),
      secrets,
    );
  }

  /** What a new run of this session records. */
  settingsFor(sessionKey = ""): Pick<Settings, "mcp" | "mcpSession"> {
    const lent = this.#lent.get(sessionKey);
    const names = [...this.#configured.names, ...(lent?.names ?? [])];
    return { mcp: names.length > 0 ? names : undefined, mcpSession: lent && sessionKey };
  }

  /**
   * Gives a session's runs these servers, in place of those lent to it before. Returns the names left
   * out: the config's server keeps its name, since the config's rules were written for that one.
   */
  async lend(sessionKey: string, servers: [name: string, Expanded][]): Promise<string[]> {
    const taken = servers.map(([name]) => name).filter((name) => this.#configured.twinOf(name) !== undefined);
    const fresh = servers.filter(([name]) => !taken.includes(name));
    const lent = new Servers(fresh, this.secrets);
    const earlier = this.#lent.get(sessionKey);
    if (fresh.length > 0) this.#lent.set(sessionKey, lent);
    else this.#lent.delete(sessionKey);
    await earlier?.close();
    return taken;
  }

  /** The tools to offer in the phase that is about to start. */
  async offer({ runtime, journal, signal }: Work): Promise<ToolSpec[]> {
    const warn = (message: string): void => journal.record("warning.raised", { message });
    await journal.commit();
    const { settings, task } = journal.state.run;
    const { byServer, warnings } = await this.#list(settings, signal);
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
  async find(site: ToolSite, name: string, signal: AbortSignal): Promise<Tool | undefined> {
    if (name === FIND_TOOLS) return this.#finder(site);
    const { settings } = site.state().run;
    const server = settings.mcp?.find((one) => name.startsWith(prefixOf(one)));
    if (server === undefined) return undefined;
    try {
      const connection = await this.#connection(settings, server);
      const tool = await unlessAborted(connection.tool(name), signal);
      return tool
        ? mcpTool(connection, tool)
        : unavailableTool(name, `The MCP server ${server} no longer has this tool.`);
    } catch (error) {
      signal.throwIfAborted();
      return unavailableTool(name, messageOf(error));
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.#configured, ...this.#lent.values()].map((servers) => servers.close()));
  }

  #finder(site: ToolSite): Tool {
    return findToolsTool(site, (signal) => this.#list(site.state().run.settings, signal));
  }

  /** Runs share their servers, so a signal ends only the wait for one that is starting. */
  async #list(settings: Settings, signal: AbortSignal): Promise<Listing> {
    const own = [...settings.tools, ...(settings.clientTools ?? []).map(({ name }) => name)];
    const servers = (settings.mcp ?? []).filter((server) => mayUse(settings, server));
    const listing = servers.map(async (server) => (await this.#connection(settings, server)).list());
    const asked = await unlessAborted(Promise.allSettled(listing), signal);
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

  async #connection({ mcpSession = "" }: Settings, name: string): Promise<Connection> {
    const connection =
      (await this.#lent.get(mcpSession)?.connection(name)) ?? (await this.#configured.connection(name));
    if (connection) return connection;
    const lender = mcpSession && ", and no editor lends it";
    throw new Error(`The MCP server ${name} is not in the config that the run was resumed with${lender}.`);
  }
}

/** A server is not started for a run that could have none of its tools. */
function mayUse({ disableTools, onlyTools = [], withheldTools = [] }: Settings, server: string): boolean {
  const prefix = prefixOf(server);
  const reaches = (rules: string[]): boolean =>
    matchesAny(rules, prefix) || rules.some((rule) => rule.startsWith(prefix));
  return !disableTools && onlyTools.every(reaches) && !matchesAny(withheldTools, prefix);
}
