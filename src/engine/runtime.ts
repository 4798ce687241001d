import type { z } from "zod";
import { type Clock, systemClock } from "../clock.js";
import { RefoldError } from "../errors.js";
import { httpUrl, type RunOptions } from "../events/settings.js";
import type { Harness } from "../harnesses/harness.js";
import { Cooldowns } from "../models/cooldowns.js";
import { variablesOf } from "../models/endpoints.js";
import { DEFAULT_KEY, Router } from "../models/router.js";
import { CHARTS, type Charts } from "../state/charts.js";
import { secretsOf } from "../store/postgres/url.js";
import { openStore, type Store } from "../store/store.js";
import { defineTool, type ToolDefinition } from "../tools/define.js";
import { realPath } from "../workspace/paths.js";
import { Drivers } from "./drivers.js";
import { harnessesById } from "./harnesses.js";
import {
  type AgentConfig,
  type EngineOptions,
  engineOptions,
  parseOptions,
  type Webhook,
} from "./options.js";
import { defaultStore } from "./project.js";
import { Secrets } from "./secrets.js";
import { McpTools } from "./tools/mcp.js";
import { RESERVED_TOOL_NAMES } from "./tools/names.js";

/** Who starts runs: the operator, someone from outside, or another agent from outside. */
export type Caller = "local" | "remote" | "agent";

/** What one open engine has at hand. */
export interface Runtime {
  store: Store;
  clock: Clock;
  /** The machines that new runs start with. */
  charts: Charts;
  /** How many events may pile up after the checkpoint while a run is driven, and when it comes to rest. */
  checkpointEvery: { working: number; resting: number };
  drivers: Drivers;
  router: Router;
  cooldowns: Cooldowns;
  secrets: Secrets;
  tools: Map<string, ToolDefinition>;
  defaults: RunOptions;
  /** The default server as this engine was told it, if it was. */
  baseUrl: string | undefined;
  hasDefaultKey: boolean;
  allowedModels: string[] | undefined;
  /** Real paths that file tools may not write. */
  guarded: string[];
  /** The zod schemas of runs started here, by uid, since an id can be used again. They can say more than the recorded JSON Schema. */
  outputSchemas: Map<string, z.ZodType>;
  onText: EngineOptions["onText"];
  inspect: EngineOptions["inspect"];
  onDeliver: EngineOptions["onDeliver"];
  webhooks: Record<string, Webhook>;
  caller: Caller;
  allowModelOverride: boolean;
  ownerOnlyTools: string[];
  agents: Record<string, AgentConfig>;
  limits: { lanes: Record<string, number>; maxQueued: number };
  harnesses: Map<string, Harness>;
  harnessOfProvider: Record<string, string | undefined>;
  acp: { enabled: boolean; defaultAgent?: string; harnesses: string[] };
  mcp: McpTools;
  /** Where set, runs are handed to it instead of being driven here. */
  dispatch?: (id: string) => Promise<void>;
  /** Whether a run whose turn has not come waits here for it. A worker has better things to do. */
  waitsInLine: boolean;
}

/** What the command line and the simulation set, and users of the library do not. */
export interface Internals {
  store?: Store;
  clock?: Clock;
  charts?: Charts;
  checkpointEvery?: Runtime["checkpointEvery"];
  guarded?: string[];
}

export async function createRuntime(options: EngineOptions, internals: Internals = {}): Promise<Runtime> {
  const { tools = [], apiKey, onText, inspect, onDeliver, ...rest } = options;
  const ownHarnesses = Array.isArray(rest.harnesses) ? rest.harnesses : [];
  const plain = Array.isArray(rest.harnesses) ? { ...rest, harnesses: undefined } : rest;
  const parsed = parseOptions(engineOptions, plain);
  const {
    objects = new Map(),
    store: location,
    baseUrl = baseUrlFromEnvironment(),
    endpoint = {},
    providers = {},
    models,
    allowModelOverride = false,
    ownerOnlyTools = [],
    agents = {},
    lanes = {},
    maxQueued = 20,
    webhooks = {},
    mcpServers = {},
    harnesses = {},
    acp,
    ...defaults
  } = parsed;

  const variables = [
    ...Object.values(providers).flatMap((provider) => provider.keys ?? []),
    ...[endpoint, ...Object.values(providers)].flatMap(variablesOf),
  ];
  const keys = Object.fromEntries(
    [DEFAULT_KEY, ...variables].map((name) => [name, process.env[name]?.trim()]),
  );
  const secrets = new Secrets({ ...keys, ...secretsOf(location), ...(apiKey && { apiKey }) });
  for (const { secret } of Object.values(webhooks)) secrets.add(secret, process.env[secret]);
  const harnessMap = harnessesById(ownHarnesses, harnesses);
  const mcp = new McpTools(mcpServers, secrets);
  if (apiKey) keys[DEFAULT_KEY] = apiKey;
  const toolMap = toolsByName(tools);

  const store = internals.store ?? (await openStore(location ?? (await defaultStore(process.cwd()))));
  const runtime: Runtime = {
    store,
    clock: internals.clock ?? systemClock,
    charts: internals.charts ?? CHARTS,
    checkpointEvery: internals.checkpointEvery ?? { working: 250, resting: 50 },
    drivers: new Drivers(() => runtime),
    router: new Router({ objects, providers, endpoint, keys }),
    cooldowns: new Cooldowns(store),
    secrets,
    tools: toolMap,
    defaults,
    baseUrl,
    hasDefaultKey: Boolean(keys[DEFAULT_KEY]),
    allowedModels: models,
    guarded: (internals.guarded ?? []).map(realPath),
    outputSchemas: new Map(),
    onText,
    inspect,
    onDeliver,
    webhooks,
    caller: "local",
    allowModelOverride,
    ownerOnlyTools,
    agents,
    limits: { lanes, maxQueued },
    harnesses: harnessMap,
    harnessOfProvider: Object.fromEntries(
      Object.entries(providers).map(([name, { harness }]) => [name, harness]),
    ),
    acp: {
      enabled: true,
      ...acp,
      harnesses: Object.keys(harnesses).filter((id) => harnesses[id]?.type === "acp"),
    },
    mcp,
    waitsInLine: true,
  };
  return runtime;
}

function baseUrlFromEnvironment(): string | undefined {
  const url = process.env.OPENAI_BASE_URL?.trim();
  if (!url || httpUrl.safeParse(url).success) return url || undefined;
  throw new RefoldError(
    "invalid_input",
    "OPENAI_BASE_URL must be a URL such as http://localhost:8080/v1, with no password in it.",
  );
}

function toolsByName(tools: ToolDefinition[]): Map<string, ToolDefinition> {
  if (!Array.isArray(tools))
    throw new RefoldError("invalid_tool", "tools must be an array of defineTool() results.");
  const byName = new Map<string, ToolDefinition>();
  for (const tool of tools.map(defineTool)) {
    if (byName.has(tool.name) || RESERVED_TOOL_NAMES.includes(tool.name)) {
      throw new RefoldError("invalid_tool", `The tool name ${tool.name} is taken. Choose another.`);
    }
    byName.set(tool.name, tool);
  }
  return byName;
}
