import { z } from "zod";
import { codeOf, describeIssues, messageOf } from "../errors.js";
import type { Image } from "../events/agents.js";
import type { Tokens, ToolSpec } from "../events/shapes.js";
import type { CallOutcome, EffectKind } from "../events/step.js";

/** Why a running call is told to stop. */
export class Stop extends Error {
  override readonly name = "AbortError";

  /** `lost`: this driver may no longer write, so whatever can go on without it should. */
  constructor(readonly why: "cancelled" | "interrupted" | "lost") {
    super(`The run was ${why}.`);
  }
}

/** Throw this from a tool to end the run as `failed`. Any other error goes back to the model. */
export class FatalToolError extends Error {
  override readonly name = "FatalToolError";
}

/** An error for the model, with a type of our choosing. */
export class ToolError extends Error {
  constructor(
    override readonly name: string,
    message: string,
  ) {
    super(message);
  }
}

export interface ToolResult {
  outcome: CallOutcome;
  output: string;
  images?: Image[];
  usage?: Tokens;
  errorType?: string;
  exitCode?: number;
  fatal?: boolean;
  /** The model's reason for giving up. */
  gaveUp?: string;
  value?: unknown;
  /** The tool has bounded its own output, and says how to go on. */
  paged?: boolean;
  /** Runs once the result is durable. */
  discard?: () => void;
}

export type Plan = Record<string, unknown>;

export interface Execution {
  callId: string;
  idempotencyKey: string;
  signal: AbortSignal;
  plan: Plan;
}

/** A call whose arguments are valid. */
export interface ValidCall {
  needsApproval?(): boolean | Promise<boolean>;
  /** The tool's own idempotency key. */
  key?: string;
  /** Recorded in `tool.started`, before anything is done. */
  plan?(): Plan;
  run(execution: Execution): Promise<ToolResult>;
  /** Settles a call that another driver started. With an aborted signal it starts nothing new. */
  recover?(execution: Execution): Promise<ToolResult>;
}

/** A tool as the engine runs it. */
export interface Tool {
  spec: ToolSpec;
  effect: EffectKind;
  writesFiles?: boolean;
  /** A second phase could repeat its effect, and no cleanup undoes it. */
  irreversible?: boolean;
  /** It is never run. The run waits for its result, from the caller (`client`) or the user (`question`). */
  answeredBy?: "client" | "question";
  /** Throws for arguments that are not valid. */
  check(input: Record<string, unknown>): Promise<ValidCall>;
}

export function ok(output: string): ToolResult {
  return { outcome: "ok", output };
}

export function failure(error: unknown): ToolResult {
  const name = error instanceof Error ? error.name : "Error";
  const errorType =
    name !== "Error" ? name : (codeOf(error) ?? (error instanceof Error ? error.constructor.name : name));
  const message = messageOf(error);
  return {
    outcome: "error",
    errorType,
    output: message.startsWith(`${errorType}:`) ? message : `${errorType}: ${message}`,
    // By name, since a module of tools may have imported another copy of refold.
    ...((error instanceof FatalToolError || name === "FatalToolError") && { fatal: true }),
  };
}

export function jsonSchemaOf(schema: z.ZodType): Record<string, unknown> {
  const { $schema: _dialect, ...json } = z.toJSONSchema(schema, {
    io: "input",
    unrepresentable: "any",
    // zod bounds every integer by the largest safe one, which only costs tokens.
    override: ({ jsonSchema }) => {
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
    },
  });
  return json;
}

export async function parseInput<Input>(schema: z.ZodType<Input>, input: unknown): Promise<Input> {
  const parsed = await schema.safeParseAsync(input);
  if (!parsed.success) throw new ToolError("InvalidArguments", describeIssues(parsed.error));
  return parsed.data;
}

/** A tool whose arguments a zod schema describes and checks. */
export function toolOf<Input>(
  about: { name: string; description: string; input: z.ZodType<Input> } & Omit<Tool, "spec" | "check">,
  call: (input: Input) => ValidCall,
): Tool {
  const { name, description, input: schema, ...traits } = about;
  return {
    ...traits,
    spec: { name, description, parameters: jsonSchemaOf(schema) },
    check: async (input) => call(await parseInput(schema, input)),
  };
}

/** Models send null, and numbers as text, for arguments that are optional numbers. */
export function optional<Schema extends z.ZodType>(schema: Schema): z.ZodType<z.output<Schema> | undefined> {
  const lenient = (value: unknown): unknown =>
    typeof value === "string" && schema instanceof z.ZodNumber && value.trim() !== ""
      ? Number(value)
      : (value ?? undefined);
  return z.preprocess(lenient, schema.optional()).optional();
}
