import type { z } from "zod";
import { RefoldError } from "../errors.js";
import { DEFAULTS, type Settings } from "../events/settings.js";
import { BUILTIN } from "../harnesses/harness.js";
import { DEFAULT_KEY } from "../models/router.js";
import type { RunState } from "../state/fold.js";
import { hasEnded } from "../state/next.js";
import { schemaFromJson } from "../tools/finish.js";
import { sandboxProblem } from "../tools/sandbox.js";
import { existingFolder, isFolder } from "../workspace/paths.js";
import { chooseHarness } from "./harnesses.js";
import type { Journal } from "./journal.js";
import type { resumeOptions, startOptions } from "./options.js";
import { placedAt } from "./placement.js";
import type { Runtime } from "./runtime.js";
import { RESERVED_TOOL_NAMES } from "./toolbox.js";

const OPENAI_URL = "https://api.openai.com/v1";

function invalid(message: string): RefoldError {
  return new RefoldError("invalid_input", message);
}

/** A new run's settings: its own options over the engine's, over the defaults. It throws for any that cannot work.
 * `deferred` leaves the model and the harness unchecked, for settings that only a child will inherit. */
export function settingsFor(
  runtime: Runtime,
  { baseUrl, ...own }: z.infer<typeof startOptions>,
  { deferred } = { deferred: false },
): Settings {
  const { workspace, skills, ...rest } = { ...DEFAULTS, ...runtime.defaults, ...own };
  const harness = deferred ? undefined : chooseHarness(runtime, own.harness, rest);
  // An outside agent has a model of its own.
  const model = rest.model ?? harness ?? (deferred ? "" : undefined);
  if (model === undefined)
    throw invalid('No model is named. Give --model, set REFOLD_MODEL, or set "model" in the options.');
  if (rest.verify !== undefined && workspace === undefined)
    throw invalid("verify needs a workspace to run in.");
  if (rest.outputSchema) schemaFromJson(rest.outputSchema);
  const taken = rest.clientTools?.find(
    ({ name }, index, all) =>
      runtime.tools.has(name) ||
      RESERVED_TOOL_NAMES.includes(name) ||
      all.findIndex((tool) => tool.name === name) < index,
  );
  if (taken) throw invalid(`The client tool name ${taken.name} is taken. Choose another.`);
  const settings: Settings = {
    ...rest,
    model,
    harness,
    ...(workspace !== undefined && placedAt(runtime, existingFolder(workspace, "workspace"))),
    skills: rest.disableTools ? [] : skills.map((folder) => existingFolder(folder, "skills folder")),
    tools: rest.disableTools ? [] : [...runtime.tools.keys()],
    providers: [],
    ...runtime.mcp.settingsFor(),
    // With no tools there is nothing to go on with, and with no prompt the model knows of no token.
    ...((rest.disableTools || rest.promptMode === "none") && { completion: own.completion ?? "reply" }),
    ...(model === harness && withoutOwnModel(rest, runtime.defaults.model, harness)),
    ...(rest.disableTools && { analyze: false }),
  };
  if (deferred) return settings;
  checkSandbox(settings);
  return { ...settings, ...connections(runtime, settings, baseUrl) };
}

type Helpers = Pick<Settings, "selectorModel" | "analysisModel" | "analyze">;

/** A run whose `model` is only its harness's id needs another for what refold asks by itself, or does without. */
function withoutOwnModel(settings: Helpers, other: string | undefined, harness: string | undefined): Helpers {
  const analysisModel = settings.analysisModel ?? (other === harness ? undefined : other);
  return {
    selectorModel: settings.selectorModel ?? analysisModel,
    analysisModel,
    analyze: settings.analyze && analysisModel !== undefined,
  };
}

type ChildOptions = Pick<
  Settings,
  "agentId" | "thinking" | "timeout" | "workspace" | "sandbox" | "harness"
> & { model?: string };

/** A child has its parent's settings. Its agent can change how it thinks and narrow its tools, and never widen them. */
export function childSettings(runtime: Runtime, parent: Settings, own: ChildOptions): Settings {
  const agent = runtime.agents[own.agentId ?? ""];
  const named = own.model ?? agent?.model;
  const harness = chooseHarness(runtime, own.harness ?? agent?.harness ?? BUILTIN, { model: named });
  const model = named ?? harness ?? parent.model;
  if (model === "") throw invalid("No model is named for the sub-agent.");
  const builtinTools = agent?.builtinTools?.filter((tool) => parent.builtinTools?.includes(tool) ?? true);
  const settings: Settings = {
    ...parent,
    model,
    harness,
    agentId: own.agentId ?? parent.agentId,
    fallback: agent?.fallback ?? (harness ? [] : parent.fallback),
    instructions: agent ? agent.instructions : parent.instructions,
    thinking: own.thinking ?? agent?.thinking ?? parent.thinking,
    maxIterations: agent?.maxIterations ?? parent.maxIterations,
    timeout: own.timeout ?? agent?.timeout ?? parent.timeout,
    ...(own.workspace !== undefined && placedAt(runtime, own.workspace, parent)),
    sandbox: own.sandbox || agent?.sandbox || parent.sandbox,
    builtinTools: builtinTools ?? parent.builtinTools,
    onlyTools: agent?.tools ? [...(parent.onlyTools ?? []), agent.tools] : parent.onlyTools,
    depth: (parent.depth ?? 0) + 1,
    streamParams: agent?.streamParams ?? parent.streamParams,
    contextBudget: agent?.contextBudget ?? parent.contextBudget,
    yes: parent.yes && agent?.yes !== false,
    ...(agent?.subagents === false && { subagents: false }),
    ...(agent?.disableTools && { disableTools: true, tools: [], skills: [], completion: "reply" }),
    ...(model === harness && withoutOwnModel(parent, parent.model || undefined, parent.harness)),
    // These belong to the parent's task and its caller.
    ...{
      outputSchema: undefined,
      verify: undefined,
      clientTools: undefined,
      extraSystemPrompt: undefined,
      analyze: false,
    },
  };
  checkSandbox(settings);
  return { ...settings, ...connections(runtime, settings) };
}

/** Never run unconfined instead. */
function checkSandbox({ sandbox, harness }: Settings): void {
  const problem = sandbox && (harness ? "an outside harness runs its own commands." : sandboxProblem());
  if (problem) throw new RefoldError("sandbox_unavailable", `The sandbox cannot be had: ${problem}`);
}

/** What resuming with these options changes. */
export function changesFor(
  runtime: Runtime,
  { settings }: RunState["run"],
  { baseUrl, ...own }: z.infer<typeof resumeOptions>,
): Partial<Settings> {
  const { allowedModels } = runtime;
  if (own.model !== undefined && allowedModels && !allowedModels.includes(own.model)) {
    throw new RefoldError(
      "model_not_allowed",
      `The config allows only these models: ${allowedModels.join(", ")}.`,
    );
  }
  // A budget needs prices, and those of a model that is new to the run are in today's config.
  const repriced =
    settings.prices || own.maxCost
      ? { prices: { ...runtime.defaults.prices, ...settings.prices, ...own.prices } }
      : {};
  const changes = { ...own, ...repriced };
  return { ...changes, ...connections(runtime, { ...settings, ...changes }, baseUrl) };
}

/** Checks that this engine can drive the run, and records it if the run's server has moved. */
export function adaptToEngine(runtime: Runtime, journal: Journal): void {
  if (hasEnded(journal.state)) return;
  const { settings } = journal.state.run;
  checkDrivable(runtime, journal.state);
  const { endpoint } = expectServer(runtime, settings);
  if (endpoint && endpoint.url !== settings.endpoint?.url)
    journal.record("settings.changed", { changes: { endpoint }, by: "engine" });
}

export function checkDrivable(runtime: Runtime, { run }: RunState): void {
  const { tools, providers, workspace, harness } = run.settings;
  // All that is left of a finalized run can do without them.
  if (run.outcome || run.stop) return;
  checkSandbox(run.settings);
  const lacks = (code: string, what: string, advice: string): RefoldError =>
    new RefoldError(code, `Run ${run.id} needs ${what}. ${advice} The run is unchanged.`);
  const tool = tools.find((name) => !runtime.tools.has(name));
  if (tool)
    throw lacks(
      "tool_missing",
      `the tool ${tool}`,
      "Resume it with the same tools, or with the --config that names them.",
    );
  const provider = providers.find((name) => !runtime.router.hasProvider(name));
  if (provider)
    throw lacks("model_missing", `the provider ${provider}`, "Resume it with the --config that defines it.");
  if (harness !== undefined && !runtime.harnesses.has(harness)) {
    throw lacks("harness_missing", `the harness ${harness}`, "Resume it with the --config that defines it.");
  }
  // On a shared store, a folder that is not here is rebuilt.
  if (!runtime.store.backend.fleet && workspace !== undefined && !isFolder(workspace)) {
    throw lacks(
      "workspace_missing",
      `its workspace, ${workspace}`,
      "Put the folder back, or fork the run into another.",
    );
  }
}

type Connections = Pick<Settings, "endpoint" | "providers">;

/** On a shared store the server may be left for the worker to know. */
function connections(runtime: Runtime, settings: Settings, pinnedUrl?: string): Connections {
  return expectServer(runtime, settings, pinnedUrl, runtime.store.backend.fleet !== undefined);
}

/** Where the run's models are to be found. */
export function expectServer(
  runtime: Runtime,
  settings: Settings,
  pinnedUrl?: string,
  mayBeUnknown = false,
): Connections {
  const { router } = runtime;
  const { model, fallback, selectorModel, analysisModel, embeddingModel, maxCost, prices, endpoint } =
    settings;
  const chat = [model, ...fallback, selectorModel].filter((name) => name !== undefined);
  const unpriced = maxCost === undefined ? undefined : chat.find((name) => !prices?.[name]);
  if (unpriced) throw invalid(`maxCost needs a price for ${unpriced}. Add it to "prices" in the config.`);

  const models = [...chat, analysisModel, embeddingModel].filter(
    (name): name is string => name !== undefined && name !== settings.harness,
  );
  const providers = [
    ...new Set([...settings.providers, ...models.flatMap((name) => router.providerOf(name) ?? [])]),
  ];
  if (models.length === 0) return { providers };
  if (pinnedUrl !== undefined) return { providers, endpoint: { url: pinnedUrl, pinned: true } };
  const served = models.find(
    (name) => router.usesDefaultEndpoint(name) && !providers.includes(name.split("/")[0] ?? ""),
  );
  if (served === undefined || endpoint?.pinned) return { providers };

  const url = runtime.baseUrl ?? endpoint?.url ?? (runtime.hasDefaultKey ? OPENAI_URL : undefined);
  if (url !== undefined) return { providers, endpoint: { url, pinned: false } };
  if (mayBeUnknown) return { providers };
  // Only skill selection and analysis would ask a model, and the run can do without both.
  if (settings.harness) return { providers };
  throw new RefoldError(
    "model_missing",
    `No server is known for the model ${served}. Give --base-url for your own, or set ${DEFAULT_KEY} for OpenAI's.`,
  );
}
