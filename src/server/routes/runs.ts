import { z } from "zod";
import { expectRun } from "../../engine/catalogue.js";
import { isRunId } from "../../engine/load.js";
import { type Run, showRun } from "../../engine/run.js";
import { messageOf } from "../../errors.js";
import { runOptions } from "../../events/settings.js";
import type { RunSummary } from "../../state/result.js";
import { readRun } from "../../store/runs.js";
import { evolutionOf, expectAllowed, expectWithinRoots, workspaceOf } from "../policy.js";
import { type Route, route, type Site } from "../route.js";
import { atEvent, numeric, runResult, runStatus, runSummary } from "../schemas.js";

/** A list of what is let in, so that an option added to the engine stays out until it is judged safe. */
export const changeableOptions = runOptions.pick({
  maxIterations: true,
  timeout: true,
  tokenBudget: true,
  maxCost: true,
  onUnknown: true,
  onSkillFailure: true,
  analyze: true,
  model: true,
  yes: true,
});

const startingOptions = runOptions.pick({
  workspace: true,
  instructions: true,
  completion: true,
  outputSchema: true,
  keepSkills: true,
  verify: true,
});

/** The answer to every POST: the run as it stands once the request is durable. */
export async function accepted({ runtime, warn }: Site, { id }: Run): Promise<RunSummary> {
  const { store, drivers } = runtime;
  drivers.shiftOf(id)?.done.catch((error) => warn(`Run ${id} broke off: ${messageOf(error)}`));
  const driven = await store.backend.isHeld(id);
  const summary = await expectRun(store, id);
  return summary.status === "running" && !driven ? { ...summary, status: "interrupted" } : summary;
}

export const runRoutes: Route[] = [
  route({
    name: "startRun",
    method: "post",
    path: "/v1/runs",
    summary: "Start a run. It answers once the run is stored, and does not wait for the work.",
    input: z.strictObject({
      task: z.string(),
      id: z.string().optional().describe("The same id and task again give the same run."),
      context: z.unknown().optional().describe("JSON that reaches tools and never the model."),
      ...startingOptions.shape,
      ...changeableOptions.shape,
    }),
    output: runSummary,
    async handle(call) {
      const { engine, runtime, policy, input } = call;
      expectAllowed(runtime, policy, input);
      const workspace = workspaceOf(policy, input.workspace);
      if (isRunId(input.id) && (await readRun(runtime.store, input.id)))
        await expectWithinRoots(runtime, policy, input.id);
      const imposed = { workspace, skills: policy.skillsFor(workspace), evolution: evolutionOf(runtime) };
      return accepted(call, await engine.start({ ...input, ...imposed }));
    },
  }),
  route({
    name: "listRuns",
    method: "get",
    path: "/v1/runs",
    summary: "List runs, newest first.",
    input: z.strictObject({
      status: runStatus.optional(),
      search: z.string().optional().describe("Part of the id or the task, in any case."),
      limit: numeric(z.number().int().min(1).max(500)).optional().describe("The default is 50."),
      after: z.string().optional().describe("The `next` of the page before."),
    }),
    output: z.object({ runs: z.array(runSummary), next: z.string().nullable() }),
    async handle({ engine, input: { limit = 50, ...filter } }) {
      const found = await engine.list({ ...filter, limit: limit + 1 });
      const runs = found.slice(0, limit);
      return { runs, next: found.length > limit ? (runs.at(-1)?.id ?? null) : null };
    },
  }),
  route({
    name: "showRun",
    method: "get",
    path: "/v1/runs/{id}",
    summary: "Where a run stands, or stood after any event.",
    input: atEvent,
    output: runResult,
    handle: ({ runtime, id, input }) => showRun(runtime.store, id, input.at),
  }),
];
