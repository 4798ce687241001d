import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { z } from "zod";
import { RefoldError } from "../errors.js";
import { DEFAULTS, type Settings } from "../events/settings.js";
import { DEFAULT_KEY } from "../models/router.js";
import type { RunState } from "../state/fold.js";
import { hasEnded } from "../state/next.js";
import { schemaFromJson } from "../tools/finish.js";
import { realPath } from "../workspace/paths.js";
import type { Journal } from "./journal.js";
import type { resumeOptions, startOptions } from "./options.js";
import type { Runtime } from "./runtime.js";

const OPENAI_URL = "https://api.openai.com/v1";

function invalid(message: string): RefoldError {
  return new RefoldError("invalid_input", message);
}

/** A new run's settings: its own options over the engine's, over the defaults. It throws for any that cannot work. */
export function settingsFor(runtime: Runtime, { baseUrl, ...own }: z.infer<typeof startOptions>): Settings {
  const { model, workspace, skills, ...rest } = { ...DEFAULTS, ...runtime.defaults, ...own };
  if (model === undefined)
    throw invalid('No model is named. Give --model, set REFOLD_MODEL, or set "model" in the options.');
  if (rest.verify !== undefined && workspace === undefined)
    throw invalid("verify needs a workspace to run in.");
  if (rest.outputSchema) schemaFromJson(rest.outputSchema);
  const settings: Settings = {
    ...rest,
    model,
    workspace: workspace === undefined ? undefined : existingFolder(workspace, "workspace"),
    skills: skills.map((folder) => existingFolder(folder, "skills folder")),
    tools: [...runtime.tools.keys()],
    providers: [],
  };
  return { ...settings, ...connections(runtime, settings, baseUrl) };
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
  const { endpoint } = connections(runtime, settings);
  if (endpoint && endpoint.url !== settings.endpoint?.url)
    journal.record("settings.changed", { changes: { endpoint }, by: "engine" });
}

export function checkDrivable(runtime: Runtime, { run }: RunState): void {
  const { tools, providers, workspace } = run.settings;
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
  if (workspace !== undefined && !run.outcome && !isFolder(workspace)) {
    throw lacks(
      "workspace_missing",
      `its workspace, ${workspace}`,
      "Put the folder back, or fork the run into another.",
    );
  }
}

/** Where the run's models are to be found. */
function connections(
  runtime: Runtime,
  settings: Settings,
  pinnedUrl?: string,
): Pick<Settings, "endpoint" | "providers"> {
  const { router } = runtime;
  const { model, fallback, selectorModel, analysisModel, embeddingModel, maxCost, prices, endpoint } =
    settings;
  const chat = [model, ...fallback, selectorModel].filter((name) => name !== undefined);
  const unpriced = maxCost === undefined ? undefined : chat.find((name) => !prices?.[name]);
  if (unpriced) throw invalid(`maxCost needs a price for ${unpriced}. Add it to "prices" in the config.`);

  const models = [...chat, analysisModel, embeddingModel].filter((name) => name !== undefined);
  const providers = [
    ...new Set([...settings.providers, ...models.flatMap((name) => router.providerOf(name) ?? [])]),
  ];
  if (pinnedUrl !== undefined) return { providers, endpoint: { url: pinnedUrl, pinned: true } };
  const served = models.find(
    (name) => router.usesDefaultEndpoint(name) && !providers.includes(name.split("/")[0] ?? ""),
  );
  if (served === undefined || endpoint?.pinned) return { providers };

  const url = runtime.baseUrl ?? endpoint?.url ?? (runtime.hasDefaultKey ? OPENAI_URL : undefined);
  if (url !== undefined) return { providers, endpoint: { url, pinned: false } };
  throw new RefoldError(
    "model_missing",
    `No server is known for the model ${served}. Give --base-url for your own, or set ${DEFAULT_KEY} for OpenAI's.`,
  );
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

export function existingFolder(path: string, what: string): string {
  if (!isFolder(path))
    throw invalid(
      `The ${what} ${resolve(path)} does not exist, or is not a folder. Create it, or name another.`,
    );
  return realPath(resolve(path));
}
