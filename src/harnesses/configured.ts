import { z } from "zod";
import { RefoldError } from "../errors.js";
import type { Harness } from "./harness.js";

/** A harness as the config describes it. */
export const harnessConfig = z.strictObject({ type: z.enum(["cli", "acp"]), command: z.string().min(1) });
export type HarnessConfig = z.infer<typeof harnessConfig>;

export function configuredHarness(id: string, _config: HarnessConfig): Harness {
  throw new RefoldError("harness_missing", `The harness ${id} cannot be made yet.`);
}
