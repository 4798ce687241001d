import { RefoldError } from "../errors.js";
import type { RunOptions } from "../events/settings.js";
import { BUILTIN } from "../harnesses/harness.js";
import type { Runtime } from "./runtime.js";

/**
 * The harness for a new run, or undefined for the built-in one. `named` is the session's pin, the
 * run's own choice or the agent's; after those come the provider's policy and the engine's default.
 */
export function chooseHarness(
  runtime: Runtime,
  named: string | undefined,
  { model, harnessFallback }: RunOptions,
): string | undefined {
  const provider = model === undefined ? undefined : runtime.router.providerOf(model);
  const wanted = named ?? runtime.harnessOfProvider[provider ?? ""] ?? runtime.defaults.harness ?? BUILTIN;
  const chosen = [wanted, harnessFallback].find(
    (id) => id !== undefined && runtime.harnesses.get(id)?.supports({ model, provider }),
  );
  if (chosen !== undefined) return chosen === BUILTIN ? undefined : chosen;
  const problem = runtime.harnesses.has(wanted)
    ? "cannot take this run"
    : `is not among ${[...runtime.harnesses.keys()].join(", ")}`;
  throw new RefoldError(
    "harness_missing",
    `The harness ${wanted} ${problem}. Configure it, or set harnessFallback.`,
  );
}
