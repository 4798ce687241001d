import { resolve } from "node:path";
import type { Confines } from "../../events/agents.js";
import type { RunOptions } from "../../events/settings.js";
import { isWithin, realPath } from "../../workspace/paths.js";

/**
 * What a later message to a sub-agent's session may do: what its sender could anyway, within the
 * sub-agent's confines. A model chose the agent, so that agent's folder, rules and commands do not count.
 * `defaults` are the engine's, under those of the agent that the sender addressed.
 */
export function confinedOptions(defaults: RunOptions, own: RunOptions, confines: Confines): RunOptions {
  const {
    workspace,
    sandbox,
    builtinTools,
    subagents,
    verify,
    allow = [],
    allowTools = [],
  } = { ...defaults, ...own };
  const root = workspace && realPath(resolve(workspace));
  return {
    workspace: root && confines.workspace && isWithin(root, confines.workspace) ? confines.workspace : root,
    sandbox: sandbox || confines.sandbox,
    builtinTools:
      confines.builtinTools?.filter((tool) => builtinTools?.includes(tool) ?? true) ?? builtinTools,
    yes: own.yes ?? (defaults.yes === true && confines.yes),
    allow,
    allowTools,
    subagents,
    verify,
  };
}
