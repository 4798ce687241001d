import { z } from "zod";
import { describeIssues, RefoldError } from "../errors.js";
import { httpUrl, type RunOptions, runOptions } from "../events/settings.js";
import { endpointSettings, provider } from "../models/endpoints.js";
import type { Model } from "../models/model.js";
import { isRecord } from "../text.js";
import type { ToolDefinition } from "../tools/define.js";
import type { Inspect } from "./inspection.js";

/** What belongs to an engine and not to a run, as far as JSON can say it. The config file shares it. */
export const deployment = z
  .strictObject({
    store: z.string().min(1).describe("The store's folder."),
    baseUrl: httpUrl.describe("The server for models of no named provider."),
    endpoint: endpointSettings.describe("That server's habits."),
    providers: z
      .record(z.string().regex(/^[\w.-]+$/), provider)
      .describe("Servers by name, for provider/name models."),
    models: z.array(z.string()).describe("The only models that a run may be switched to."),
  })
  .partial();

type ModelOption = "model" | "fallback" | "selectorModel" | "analysisModel";

/** A run's options. Wherever a model is named, a `Model` object will do too. */
export interface RunSettings extends Omit<RunOptions, ModelOption> {
  model?: string | Model;
  fallback?: (string | Model)[];
  selectorModel?: string | Model;
  analysisModel?: string | Model;
  /** The server for models of no named provider. The default is `OPENAI_BASE_URL`. */
  baseUrl?: string;
}

/** The run options given here are the defaults of every run that the engine starts. */
export interface EngineOptions extends RunSettings, z.input<typeof deployment> {
  /** The default is `OPENAI_API_KEY`. */
  apiKey?: string;
  tools?: ToolDefinition[];
  /** Takes each reply's text as it arrives. It is for display: a failed attempt's text comes here too. */
  onText?: (delta: string, runId: string) => void;
  /** An XState inspection observer. It gets states and counters, never prompts or file contents. */
  inspect?: Inspect;
}

export interface StartOptions<Output = unknown> extends RunSettings {
  task: string;
  /** Starting the same id and task again resumes that run, or returns its result. */
  id?: string;
  /** JSON that reaches tools and never the model. */
  context?: unknown;
  /** The run then ends with a valid `finish` call, whose value is the result's `output`. */
  output?: z.ZodType<Output>;
  /** Only queue the run, for a `resume` elsewhere to drive. */
  detach?: boolean;
}

/** The options that shaped a run's prompts and tools, and so cannot change once it has started. */
const FIXED = {
  workspace: true,
  builtinTools: true,
  instructions: true,
  completion: true,
  outputSchema: true,
  skills: true,
  keepSkills: true,
  verify: true,
} as const;

export type ResumeOptions = Omit<RunSettings, keyof typeof FIXED>;

export const startOptions = runOptions.extend({ baseUrl: httpUrl.optional() });
export const resumeOptions = startOptions.omit(FIXED);
export const engineOptions = runOptions.extend(deployment.shape);

function isModel(value: unknown): value is Model {
  return isRecord(value) && typeof value.name === "string" && typeof value.reply === "function";
}

/** Checks options, after putting each model object's name in its place. Undefined counts as not given. */
export function parseOptions<Parsed>(
  schema: z.ZodType<Parsed>,
  options: object,
  adopt: (model: Model) => void,
): Parsed {
  const named = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(named);
    if (!isModel(value)) return value;
    adopt(value);
    return value.name;
  };
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  const parsed = schema.safeParse(Object.fromEntries(given.map(([key, value]) => [key, named(value)])));
  if (!parsed.success)
    throw new RefoldError("invalid_input", `Invalid options: ${describeIssues(parsed.error)}`);
  return parsed.data;
}
