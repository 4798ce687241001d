import type { Clock } from "../base/clock.js";
import { messageOf, RefoldError } from "../base/errors.js";
import { copyJson } from "../base/json.js";
import { paragraphs } from "../base/text.js";
import { type Shown, sendable } from "./attachments.js";
import { type HasConversation, prepareCall, retryDelayMs } from "./call.js";
import type { CallContext, ToolDefinition } from "./define.js";
import { jsonSchemaOf } from "./schema.js";
import { asText, failure, ok, type Tool, type ToolResult, type ValidCall } from "./tool.js";

/** Takes the progress of one attempt. */
export interface Progress {
  report(data: unknown): void;
  close(): void;
}

/** The run that a tool is made for. */
export interface CustomSite extends Omit<CallContext, "callId">, HasConversation {
  clock: Clock;
  openProgress(callId: string): Progress;
}

/** A user's tool as a model calls it: its value and its errors become text. */
export function customTool(definition: ToolDefinition, site: CustomSite): Tool {
  const { name, effect = "unsafe", writesFiles } = definition;
  return {
    spec: {
      name,
      description: descriptionOf(definition, site.context),
      parameters: jsonSchemaOf(definition.input),
    },
    effect,
    writesFiles,
    irreversible: effect !== "read" && !(effect === "idempotent" && definition.key),
    check: (input, callId = "") => validCallOf(definition, copyJson(input), { callId, ...site }, resultOf),
  };
}

/** Throws for an input that is not valid. `toResult` makes a result of the value that the tool returns. */
export async function validCallOf(
  definition: ToolDefinition,
  input: unknown,
  { clock, openProgress, ...call }: CustomSite & CallContext,
  toResult: (value: unknown, shown: Shown | undefined) => ToolResult,
): Promise<ValidCall> {
  const { key, needsApproval, attempt } = await prepareCall(definition, input, call);
  return {
    key,
    lane: definition.lane,
    needsApproval,
    async run({ idempotencyKey, signal, failedAttempts = 0 }) {
      const { report: progress, close } = openProgress(call.callId);
      const tried = await attempt({ clock, idempotencyKey, signal, progress }).finally(close);
      if (tried.outcome === "ok") return toResult(tried.value, tried.shown);
      signal.throwIfAborted();
      if (tried.outcome === "unknown")
        return { outcome: "unknown", output: messageOf(tried.error), errorType: "Timeout" };
      const retryInMs = retryDelayMs(definition, tried, failedAttempts + 1);
      return { ...failure(tried.error), thrown: tried.error, retryInMs };
    },
  };
}

function descriptionOf({ name, description }: ToolDefinition, context: unknown): string {
  if (typeof description === "string") return description;
  try {
    const text: unknown = description({ context });
    if (typeof text === "string") return text;
    throw new Error("It must return a string.");
  } catch (error) {
    throw new RefoldError(
      "invalid_tool",
      `The description function of the tool ${name} failed: ${messageOf(error)}`,
    );
  }
}

function resultOf(value: unknown, shown: Shown | undefined): ToolResult {
  if (!shown) return ok(asText(value));
  const { notes, ...attachments } = sendable(shown);
  return { ...ok(paragraphs(shown.text ?? asText(value), ...notes)), ...attachments };
}
