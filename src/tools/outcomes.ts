import { z } from "zod";

export const callOutcome = z.enum(["ok", "error", "denied", "cancelled", "interrupted", "unknown"]);
export type CallOutcome = z.infer<typeof callOutcome>;

export const effectKind = z.enum(["read", "idempotent", "unsafe"]);
export type EffectKind = z.infer<typeof effectKind>;
