import { statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { z } from "zod";
import { projectRoot } from "../engine/project.js";
import { describeIssues, messageOf, RefoldError } from "../errors.js";
import { isRecord } from "../text.js";
import type { ToolDefinition } from "../tools/define.js";
import type { McpServer } from "../tools/mcp/config.js";
import { CONFIG_FILE } from "../tools/scope.js";
import { configSchema } from "./config-schema.js";
import { readJsonFile } from "./json-file.js";

/** With every path absolute. */
export type Config = Omit<z.infer<typeof configSchema>, "$schema"> & { file?: string };

/** Paths in the file are relative to the file. */
export function loadConfig(named: string | undefined): Config {
  const file = resolve(named ?? join(projectRoot(process.cwd()), CONFIG_FILE));
  // While a sandboxed command runs, a folder holds the place of a config that is not there.
  if (named === undefined && !statSync(file, { throwIfNoEntry: false })?.isFile()) return {};
  const parsed = configSchema.safeParse(readJsonFile(file, "config"));
  if (!parsed.success) {
    throw new RefoldError(
      "invalid_config",
      `${file}: ${describeIssues(parsed.error)}.${hintFor(parsed.error)}`,
    );
  }
  const { $schema: _schema, ...config } = parsed.data;
  const path = (given: string): string => resolve(dirname(file), given.replace(/^~(?=\/|$)/, homedir()));
  const located = <Options extends { workspace?: string; skills?: string[] }>({
    workspace,
    skills,
    ...rest
  }: Options): Options =>
    ({
      ...rest,
      ...(workspace && { workspace: path(workspace) }),
      ...(skills && { skills: skills.map(path) }),
    }) as Options;
  // A server starts in the config's folder, so that a resume from elsewhere finds the same files.
  const placed = (server: McpServer): McpServer =>
    server.url || server.cwd?.startsWith("${") ? server : { ...server, cwd: path(server.cwd ?? ".") };
  const each = <Value>(
    values: Record<string, Value> | undefined,
    change: (value: Value) => Value,
  ): typeof values =>
    values && Object.fromEntries(Object.entries(values).map(([name, value]) => [name, change(value)]));
  const { store, tools, agents, mcpServers, harnesses } = config;
  return {
    ...located(config),
    agents: each(agents, located),
    mcpServers: each(mcpServers, placed),
    harnesses: each(harnesses, (harness) =>
      harness.command.includes("/") ? { ...harness, command: path(harness.command) } : harness,
    ),
    file,
    store: store === undefined || store === "memory" || store.includes("://") ? store : path(store),
    tools: tools && path(tools),
  };
}

function hintFor(error: z.ZodError): string {
  const [unknown] = error.issues.flatMap((issue) =>
    issue.code === "unrecognized_keys" && issue.path.length === 0 ? issue.keys : [],
  );
  if (unknown === undefined) return "";
  const letters = (key: string): string => key.toLowerCase().replace(/[^a-z]/g, "");
  const keys = Object.keys(configSchema.shape).filter((key) => key !== "$schema");
  const meant =
    keys.find((key) => letters(key) === letters(unknown)) ??
    keys.find((key) => letters(key).slice(0, 5) === letters(unknown).slice(0, 5));
  return meant ? ` Did you mean "${meant}"?` : ` The keys are: ${keys.join(", ")}.`;
}

/** Every tool that the module exports, alone or in an array, by default or by name. */
export async function loadTools(module: string): Promise<ToolDefinition[]> {
  const exported: object = await import(pathToFileURL(module).href).catch((error) => {
    throw new RefoldError(
      "invalid_config",
      `The tools module ${module} cannot be loaded: ${messageOf(error)}`,
    );
  });
  const tools = [...new Set(Object.values(exported).flat())].filter(
    (value) => isRecord(value) && "name" in value && "run" in value,
  );
  if (tools.length > 0) return tools as ToolDefinition[];
  throw new RefoldError(
    "invalid_config",
    `${module} exports no tools. End it with: export default [defineTool({ … })]`,
  );
}
