import type { z } from "zod";
import { RefoldError, tryRead } from "../errors.js";
import { copyJson } from "../nesting.js";
import { effectKind } from "./outcomes.js";
import { jsonOf, jsonSchemaOf, ok, schemaTool, type Tool } from "./tool.js";

/** What a tool gets beside its input. */
export interface ToolContext {
  /** The same each time this call runs. Hand it to whatever must not act twice. */
  idempotencyKey: string;
  /** Aborts when the run is cancelled or the engine closes. */
  signal: AbortSignal;
  /** The run's `context`, which the model never sees. */
  context: unknown;
  /** The run that makes the call. */
  runId: string;
  /** The call's id, as the log has it. */
  callId: string;
  /** The run's folder, if it has one. */
  workspace: string | undefined;
}

/** A tool of your own. Make it with `defineTool`. */
export interface ToolDefinition<Input = unknown> {
  /** 1 to 64 letters, digits, `_` and `-`. */
  name: string;
  /** Tells the model what the tool is for. */
  description: string;
  /** A zod object. The model sees its JSON Schema, and a call that does not fit is not run. */
  input: z.ZodType<Input>;
  /**
   * What happens to a call that a crash cut short. `read` and `idempotent` run again. `unsafe`, the
   * default, never does: the model is told that its outcome is unknown.
   */
  effect?: "read" | "idempotent" | "unsafe";
  /** An idempotency key from the input, which then holds across phases and forks. */
  key?(input: Input): string;
  /** Whether a person must approve the call first. */
  approval?: boolean | { decide(input: Input): boolean | Promise<boolean> }["decide"];
  /** The tool changes files in the workspace, so snapshots are taken around it. */
  writesFiles?: boolean;
  /** Withheld from a run whose sender is not the owner. */
  ownerOnly?: boolean;
  /** A string reaches the model as it is, and anything else as JSON. */
  run(input: Input, context: ToolContext): unknown;
}

/** Checks a tool of your own, and gives its functions their types. */
export function defineTool<Input>(definition: ToolDefinition<Input>): ToolDefinition<Input> {
  const { name, description, input, effect, run } = definition ?? {};
  const refuse = (problem: string): never => {
    throw new RefoldError("invalid_tool", `The tool ${JSON.stringify(name)} ${problem}.`);
  };
  if (typeof name !== "string" || !/^[\w-]{1,64}$/.test(name))
    refuse("needs a name of 1 to 64 letters, digits, _ and -");
  if (typeof description !== "string") refuse("needs a description");
  if (typeof run !== "function") refuse("needs a run function");
  if (!effectKind.optional().safeParse(effect).success)
    refuse('needs "read", "idempotent" or "unsafe" as its effect');
  if (typeof input !== "object" || !("_zod" in input) || jsonSchemaOf(input).type !== "object") {
    refuse("needs a zod 4 object as its input, such as z.object({})");
  }
  return definition;
}

export function customTool(
  definition: ToolDefinition,
  run: Pick<ToolContext, "context" | "runId" | "workspace">,
): Tool {
  const { name, description, input, effect = "unsafe", approval, writesFiles } = definition;
  const irreversible = effect !== "read" && !(effect === "idempotent" && definition.key);
  return schemaTool({ name, description, input, effect, writesFiles, irreversible }, (input) => ({
    key: definition.key && `${name}:${definition.key(input)}`,
    needsApproval: () => (typeof approval === "function" ? approval(input) : approval === true),
    async run({ callId, idempotencyKey, signal }) {
      const context = copyJson(run.context);
      const returned = definition.run(input, { ...run, context, callId, idempotencyKey, signal });
      // `await` reads `then`, and a proxy that throws at that would make finished work look failed.
      const isPromise = tryRead(() => typeof (returned as PromiseLike<unknown>).then === "function");
      return ok(asText(isPromise ? await returned : returned));
    },
  }));
}

/** The tool has done its work by now, so a value that JSON cannot hold must not make the call look failed. */
export function asText(value: unknown): string {
  if (typeof value === "string") return value;
  return tryRead(() => jsonOf(value) ?? "Done.") ?? "Done. The result could not be written as JSON.";
}
