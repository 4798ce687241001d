import { z } from "zod";
import { isRecord } from "../text.js";

/** Marks an event that some machine must accept. */
export function transition<Shape extends z.ZodRawShape>(
  shape: Shape,
): { kind: "transition"; data: z.ZodObject<Shape> } {
  return { kind: "transition", data: z.object(shape) };
}

/** Marks an event that only projections see. */
export function fact<Shape extends z.ZodRawShape>(shape: Shape): { kind: "fact"; data: z.ZodObject<Shape> } {
  return { kind: "fact", data: z.object(shape) };
}

export const count = z.number().int().nonnegative();
export const digest = z.string().regex(/^[0-9a-f]{64}$/);
/** Milliseconds since 1970. */
export const instant = z.number();
/** Passed through as it is: copying would drop a key named `__proto__`. */
export const jsonObject = z
  .unknown()
  .refine(isRecord, "expected an object")
  .meta({ type: "object" }) as z.ZodType<Record<string, unknown>, Record<string, unknown>>;

export const problem = z.object({ code: z.string(), message: z.string() });
export type Problem = z.infer<typeof problem>;

/** `cachedTokens` are part of `inputTokens`, and `reasoningTokens` of `outputTokens`. */
export const tokens = z.object({
  inputTokens: count,
  outputTokens: count,
  cachedTokens: count.optional(),
  reasoningTokens: count.optional(),
});
export type Tokens = z.infer<typeof tokens>;

export const toolSpec = z.object({ name: z.string(), description: z.string(), parameters: jsonObject });
export type ToolSpec = z.infer<typeof toolSpec>;

export const endStatus = z.enum(["success", "incomplete", "failed", "cancelled"]);
export type EndStatus = z.infer<typeof endStatus>;

export const purpose = z.enum(["step", "select", "summary", "analysis", "evolution"]);
export type Purpose = z.infer<typeof purpose>;
