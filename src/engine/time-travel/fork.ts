import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { z } from "zod";
import { RefoldError } from "../../errors.js";
import type { Settings } from "../../events/settings.js";
import type { RunState } from "../../state/fold.js";
import { sql } from "../../store/backend.js";
import { lastSeq } from "../../store/events.js";
import { isWithin, realPath } from "../../workspace/paths.js";
import { inheritedBudget } from "../agents/family.js";
import { type Decision, whoIs } from "../control.js";
import { checkDrivable } from "../drivable.js";
import { claim } from "../drivers.js";
import { checkRunId, checkText, newRunId } from "../input.js";
import { Journal } from "../journal.js";
import { type Loaded, loadRun } from "../load.js";
import { objectsOfFork } from "../models/objects.js";
import { parseOptions, type ResumeOptions, resumeOptions } from "../options.js";
import { placedAt } from "../placement.js";
import { currentWorkspace } from "../projects/follow.js";
import { cutByFork } from "../prompts/fallback.js";
import type { Runtime } from "../runtime.js";
import { changesFor } from "../settings.js";
import type { Started } from "../start.js";
import { workspaceOf } from "./changes.js";
import { withFiles } from "./checkout.js";
import { checkForkPoint, lastOpenSeq } from "./fork-point.js";
import { runSetup } from "./setup.js";

/** Any other option, such as `model`, is a change to the parent's settings. */
export interface ForkOptions extends ResumeOptions, Decision {
  /** The last event to copy. The default is the last at which the run still had work before it. */
  at?: number;
  /** The fork's own id. */
  id?: string;
  /** A new or empty folder for the fork's files. The default is one beside the parent's. */
  workspace?: string;
  /** Added to the conversation, as from the user. */
  message?: string;
  /** A command that rebuilds what snapshots leave out, such as `npm ci`. */
  setup?: string;
  /** Only queue the fork, for a `resume` to drive. */
  detach?: boolean;
}

const given = z
  .string()
  .regex(/^[^\0]+$/, "must not be empty")
  .optional();
const forkOptions = resumeOptions.extend({
  workspace: given,
  setup: given,
  by: given,
  detach: z.boolean().optional(),
});

interface Fork extends Pick<ForkOptions, "message" | "by" | "detach"> {
  id: string;
  parent: string;
  prefix: Loaded;
  changes: Partial<Settings>;
}

export async function forkRun(runtime: Runtime, parent: string, options: ForkOptions): Promise<Started> {
  const { store } = runtime;
  const { id = newRunId(), at, message, ...rest } = options;
  checkRunId(id);
  if (message !== undefined) checkText(message, "message");
  const { workspace, setup, by, detach, ...own } = parseOptions(forkOptions, rest);
  const { state: now } = await loadRun(store, parent);
  const prefix = await loadRun(store, parent, at ?? (await lastOpenSeq(store, parent)));
  await checkForkPoint(store, parent, prefix.state, message !== undefined);
  await checkUnused(runtime, id);
  const fork = {
    id,
    parent,
    prefix,
    message,
    by,
    detach,
    changes: {
      ...(await inheritedBudget(store, now)),
      ...changesFor(runtime, prefix.state.run, own, objectsOfFork),
    },
  };
  const { run } = prefix.state;
  checkDrivable(
    runtime,
    {
      ...prefix.state,
      run: { ...run, settings: { ...run.settings, workspace: undefined } },
    },
    fork.changes,
  );
  if ((run.settings.workspace ?? workspace ?? setup) === undefined) return create(runtime, fork);

  const home = currentWorkspace(runtime, now) ?? workspaceOf(now);
  const to = workspace ?? `${home}-${id}`;
  if (!now.run.outcome && isWithin(home, realPath(resolve(to)))) {
    throw new RefoldError(
      "invalid_input",
      `Run ${parent} still works in ${home}. Give the fork a folder outside it.`,
    );
  }
  return withFiles(runtime, parent, prefix.state, to, async ({ folder }) => {
    if (setup !== undefined) await runSetup(runtime, folder, setup);
    return create(runtime, {
      ...fork,
      changes: { ...fork.changes, ...placedAt(runtime, folder, run.settings) },
    });
  });
}

/** Goes on with a run that ran out of steps or time, as a fork in the same folder. */
export async function continueAsFork(
  runtime: Runtime,
  state: RunState,
  changes: Partial<Settings>,
): Promise<Started> {
  const { id: parent } = state.run;
  const prefix = await loadRun(runtime.store, parent, await lastOpenSeq(runtime.store, parent));
  const { phase, run, drivenMs } = prefix.state;
  const { maxIterations, timeout } = { ...run.settings, ...changes };
  if (!phase.ended && maxIterations <= phase.steps) {
    throw new RefoldError(
      "invalid_input",
      `Run ${parent} has used ${phase.steps} steps. Give a --max-iterations above that.`,
    );
  }
  const timedOut = state.run.outcome?.error?.code === "timeout";
  if (timedOut && (timeout ?? 0) <= Math.max(run.settings.timeout ?? 0, drivenMs / 1000)) {
    throw new RefoldError(
      "invalid_input",
      `Run ${parent} ran out of time. Give a --timeout above ${run.settings.timeout} s.`,
    );
  }
  checkDrivable(runtime, prefix.state, changes);
  const budget = await inheritedBudget(runtime.store, state);
  return create(runtime, { id: newRunId(), parent, prefix, changes: { ...budget, ...changes } });
}

function taken(id: string): RefoldError {
  return new RefoldError("id_conflict", `Run ${id} exists. Choose another id for the fork.`);
}

async function checkUnused({ store }: Runtime, id: string): Promise<void> {
  if ((await lastSeq(store, id)) > 0) throw taken(id);
}

const COPY = `INSERT INTO events (stream, seq, at, type, state, data, hash)
  SELECT $1::text, seq, at, type, state, data, hash FROM events WHERE stream = $2 AND seq <= $3 ON CONFLICT DO NOTHING`;

async function create(
  runtime: Runtime,
  { id, parent, prefix, changes, message, by, detach }: Fork,
): Promise<Started> {
  const shift = await runtime.drivers.holding(id, async () => {
    await checkUnused(runtime, id);
    const journal = new Journal(runtime, id, { ...prefix, checkpointSeq: 0 });
    journal.record("run.forked", { id, uid: randomUUID(), parent, changes });
    if (message !== undefined) journal.record("run.steered", { text: message, by: whoIs({ by }) });
    for (const { id: call, name: tool, started, ranBefore } of journal.state.calls.open)
      journal.record("tool.finished", {
        call,
        tool,
        outcome: "interrupted",
        output: cutByFork(started !== undefined || ranBefore === true),
      });
    if (!detach) claim(journal);
    // Appends made together share a transaction, so no crash leaves a copy that takes itself for the parent.
    const copy = { events: [], after: "", also: [sql(COPY, id, parent, prefix.state.seq)] };
    await Promise.all([runtime.store.append(copy), journal.commit()]);
    const schema = runtime.outputSchemas.get(prefix.state.run.uid);
    if (schema) runtime.outputSchemas.set(journal.state.run.uid, schema);
    return detach ? undefined : journal;
  });
  if (!shift) throw taken(id);
  // A job that is lost is made up for by the workers' sweep.
  if (detach) await runtime.store.backend.fleet?.enqueue(id).catch(() => {});
  return { id, shift };
}
