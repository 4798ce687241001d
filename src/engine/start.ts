import { RefoldError } from "../errors.js";
import type { Draft } from "../events/index.js";
import { decode } from "../events/stored.js";
import { readEvent } from "../store/events.js";
import { jsonSchemaOf } from "../tools/tool.js";
import { resumeRun } from "./control.js";
import { createRun } from "./create.js";
import type { Shift } from "./drivers.js";
import { checkRunId, checkText, newRunId } from "./input.js";
import { loadRun } from "./load.js";
import { messageOptions, parseOptions, resumeOptions, type StartOptions, startOptions } from "./options.js";
import { planRun } from "./plan.js";
import type { Runtime } from "./runtime.js";
import { joinEarlierRun } from "./sessions/join.js";
import { enqueue, refuseFullQueue } from "./sessions/queue.js";
import { resolveSession } from "./sessions/resolve.js";

export interface Started {
  id: string;
  shift?: Shift;
}

const allOptions = startOptions.extend(messageOptions.shape);

/** Resolves once the run is durable. Bad options are refused before anything is stored. */
export async function startRun(
  runtime: Runtime,
  options: StartOptions,
  facts: Draft[] = [],
): Promise<Started> {
  const { caller } = runtime;
  const { id = newRunId(), task, context, output, detach, ...plain } = options;
  checkText(task, "task");
  checkRunId(id);
  checkContext(context);
  const own = parseOptions(allOptions, plain, (model) => runtime.router.adopt(model));
  if (output) own.outputSchema = jsonSchemaOf(output);
  const session = await resolveSession(runtime.store, own);
  // That named the agent whose thread a sub-agent has taken over.
  if (session?.inPlaceOf) delete own.agentId;
  const planned = planRun(runtime, own, session, caller);

  const exists = options.id !== undefined && (await readEvent(runtime.store, id, 1));
  if (!exists && session) {
    const joined = await joinEarlierRun(runtime, session, { ...planned, task }, own.queue);
    if (joined) return joined;
    if (own.queue !== "interrupt") refuseFullQueue(runtime, session);
  }
  const created =
    !exists &&
    (await createRun(runtime, {
      id,
      task,
      context,
      detach,
      ...planned,
      facts: [...(planned.facts ?? []), ...facts],
    }));
  if (!created) await expectSameTask(runtime, id, task);
  if (output) runtime.outputSchemas.set(id, output);
  if (created) return { id, ...created };
  const { state } = await loadRun(runtime.store, id);
  // An earlier start may have been killed before the run had its place in line.
  if (detach && state.ties.session && state.run.epoch === 0) await enqueue(runtime, state.ties.session, id);
  if (detach) return { id };
  const changes = caller === "local" ? resumeOptions.strip().parse(own) : {};
  // To name the selected model to a resume is to switch to it, which a repeated start does not ask for.
  if (changes.model === state.run.settings.model) delete changes.model;
  return resumeRun(runtime, id, changes, { mayFork: false });
}

async function expectSameTask({ store, secrets }: Runtime, id: string, task: string): Promise<void> {
  const first = await readEvent(store, id, 1);
  const started = first && decode(first);
  if (started?.type === "run.started" && started.data.task === secrets.redact(task)) return;
  throw new RefoldError("id_conflict", `Run ${id} exists, with another task. Choose another id.`);
}

function checkContext(context: unknown): void {
  try {
    JSON.stringify(context);
  } catch {
    throw new RefoldError("invalid_input", "context must be JSON, since it is stored with the run.");
  }
}
