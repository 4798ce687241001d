import { sha256 } from "../../events/stored.js";
import { ok, type Tool, type ToolResult, toolOf } from "../../tools/tool.js";
import { SPAWN_DESCRIPTION } from "../prompts/agents.js";
import type { ToolSite } from "../tools/toolbox.js";
import { stateIfAny } from "./family.js";
import { accept, launch, requesterOf } from "./launch.js";
import { spawnParameters } from "./parameters.js";
import { planChild, type SpawnResult } from "./spawn.js";

export const SPAWN_AGENT = "spawn_agent";

function resultFor(spawned: SpawnResult): ToolResult {
  const output = JSON.stringify(spawned);
  return spawned.status === "accepted"
    ? ok(output)
    : { outcome: "error", errorType: spawned.errorCode, output };
}

export function spawnAgentTool({ runtime, state, journal }: ToolSite): Tool {
  // A child has its parent's tools, so it can do what cannot be undone only if its parent can.
  const { tools, mcp } = state().run.settings;
  const irreversible = mcp !== undefined || tools.some((name) => runtime.tools.get(name)?.effect !== "read");
  const about = {
    name: SPAWN_AGENT,
    description: SPAWN_DESCRIPTION,
    input: spawnParameters,
    effect: "idempotent",
    irreversible,
  } as const;
  return toolOf(about, (asked) => ({
    async run({ idempotencyKey }) {
      // The id follows from the call, so running the call again finds the same child.
      const id = sha256(idempotencyKey).slice(0, 12);
      const stored = (await stateIfAny(runtime.store, id))?.ties.session;
      const known = state().ties.children.some(({ run }) => run === id);
      const requester = requesterOf(state(), false);
      if (known) requester.liveChildren -= 1;
      const request = { runtime, requester, asked };
      if (stored) return resultFor(await accept(request, id, stored.key));

      const child = await planChild(runtime, requester, asked, id);
      const disown = (): void => journal?.record("child.finished", { run: id, status: "failed" });
      if ("errorCode" in child) {
        if (known) disown();
        return resultFor(child);
      }
      if (!known)
        journal?.record("child.spawned", { run: id, sessionKey: child.sessionKey, label: asked.label });
      await journal?.commit();
      return resultFor(await launch(request, child, disown));
    },
  }));
}
