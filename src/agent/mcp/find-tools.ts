/** Too many tools crowd a model's context, so it gets those that fit the task and a way to find the rest. */
import { z } from "zod";
import type { ToolSpec } from "../../models/protocol.js";
import { keywordScores } from "../../skills/rank.js";
import { ok, type Tool, toolOf } from "../../tools/tool.js";
import { flaggedTools } from "../learning/library.js";
import type { Runtime, ToolSite } from "../runtime.js";
import { findToolsDescription, foundTools } from "./prompts.js";

export const FIND_TOOLS = "find_tools";
export const MOST_OFFERED = 40;
const MOST_FOUND = 10;
/** OpenAI refuses a request with more. */
export const MOST_IN_A_REQUEST = 128;
const FLAGGED_WEIGHT = 0.5;

export interface Listing {
  /** Each server's tools that the run may have. */
  byServer: ToolSpec[][];
  warnings: string[];
}

type Ranked = { spec: ToolSpec; score: number };

/** Best first. Among equals the servers take turns, so that a large one does not crowd out the rest. */
export function rankTools(byServer: ToolSpec[][], query: string, flagged: string[]): Ranked[] {
  const all = byServer.flatMap((specs) => specs.map((spec, place) => ({ spec, place })));
  const texts = all.map(({ spec: { name, description, parameters } }) => ({
    name: `${name} ${name.match(/[A-Z][a-z]+|[a-z]+(?=[A-Z])/g)?.join(" ") ?? ""}`,
    description,
    body: Object.keys(parameters.properties ?? {}).join(" "),
  }));
  const scores = keywordScores(texts, query);
  return all
    .map(({ spec, place }, index) => {
      const weight = flagged.includes(spec.name) ? FLAGGED_WEIGHT : 1;
      return { spec, place, weight, score: (scores[index] ?? 0) * weight };
    })
    .sort((a, b) => b.score - a.score || b.weight - a.weight || a.place - b.place);
}

export async function flaggedNames(runtime: Runtime): Promise<string[]> {
  return (await flaggedTools(runtime)).map(({ name }) => name);
}

export function findToolsTool(site: ToolSite, list: (signal: AbortSignal) => Promise<Listing>): Tool {
  const description = findToolsDescription(site.state().run.settings.mcp ?? []);
  const input = z.object({ query: z.string().min(1).describe("What the tool should do") });
  return toolOf({ name: FIND_TOOLS, description, input, effect: "read" }, ({ query }) => ({
    async run({ signal }) {
      const { byServer, warnings } = await list(signal);
      const matches = rankTools(byServer, query, await flaggedNames(site.runtime))
        .filter(({ score }) => score > 0)
        .slice(0, MOST_FOUND)
        .map(({ spec }) => spec);
      // The engine does not wait for a read that it has stopped, and the run may have moved on.
      signal.throwIfAborted();
      const offered = new Set(site.state().transcript.tools.map(({ name }) => name));
      const fresh = matches.filter(({ name }) => !offered.has(name));
      const tools = fresh.slice(0, Math.max(0, MOST_IN_A_REQUEST - offered.size));
      if (tools.length > 0) site.journal?.record("tools.offered", { tools });
      const callable = matches.filter((spec) => offered.has(spec.name) || tools.includes(spec));
      return ok(foundTools(callable, tools.length < fresh.length, warnings));
    },
  }));
}
