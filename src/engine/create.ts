import { randomUUID } from "node:crypto";
import type { z } from "zod";
import { BEHAVIOUR_VERSION, type Draft, type EventData, FORMAT_VERSION } from "../events/index.js";
import { definitionsOf } from "../state/charts.js";
import { emptyState } from "../state/fold.js";
import { readEvent } from "../store/events.js";
import { claim, type Shift } from "./drivers.js";
import { scanWorkspace } from "./files.js";
import { Journal } from "./journal.js";
import { expectServer } from "./models/servers.js";
import { nextNotice } from "./notices.js";
import type { Runtime } from "./runtime.js";
import { enqueue } from "./sessions/queue.js";
import { Toolbox } from "./tools/toolbox.js";

export interface NewRun
  extends Pick<EventData<"run.started">, "id" | "task" | "context" | "settings" | "input" | "ties"> {
  detach?: boolean;
  /** The zod form of `settings.outputSchema`. */
  output?: z.ZodType;
  /** Recorded in the first commit. */
  facts?: Draft[];
}

/** Stores a run, and drives it unless it is detached. Undefined: the id is taken. */
export async function createRun(runtime: Runtime, run: NewRun): Promise<{ shift?: Shift } | undefined> {
  const { detach, output, facts = [], ...started } = run;
  const { id, ties } = started;
  const { fleet } = runtime.store.backend;
  const isForWorkers = runtime.dispatch !== undefined || (detach && fleet !== undefined);
  if (fleet && !isForWorkers) expectServer(runtime, started.settings);
  while (!(await readEvent(runtime.store, id, 1))) {
    let created = false;
    const shift = await runtime.drivers.holding(id, async () => {
      if (await readEvent(runtime.store, id, 1)) return undefined;
      const journal = new Journal(runtime, id, {
        state: emptyState(runtime.charts),
        hash: "",
        checkpointSeq: 0,
      });
      const machines = Object.fromEntries(
        definitionsOf(runtime.charts).map(({ id, json }) => [id, journal.keep(json)]),
      );
      journal.record("run.started", {
        format: FORMAT_VERSION,
        behaviour: BEHAVIOUR_VERSION,
        machines,
        uid: randomUUID(),
        ...started,
      });
      journal.recordAll(facts);
      if (fleet) await uploadWorkspace(runtime, journal);
      if (!detach && !isForWorkers && ties?.lane === undefined) claim(journal);
      await journal.commit();
      if (output) runtime.outputSchemas.set(journal.state.run.uid, output);
      if (ties?.session) await enqueue(runtime, ties.session, id);
      created = true;
      return isForWorkers ? "workers" : detach ? undefined : journal;
    });
    if (created) return { shift };
    // Someone else is creating this very run.
    if (!shift) await nextNotice(runtime.store, 50, ({ stream }) => stream === id);
  }
  return undefined;
}

/** The first snapshot joins the first commit, so that any machine can take the run from its start. */
async function uploadWorkspace(runtime: Runtime, journal: Journal): Promise<void> {
  const { signal } = new AbortController();
  await scanWorkspace({ runtime, journal, toolbox: new Toolbox(runtime, journal), signal });
  const { failure } = journal.state.files;
  if (!failure) return;
  const message = `The workspace could not be uploaded, so only this machine can drive the run. ${failure.reason}`;
  journal.record("warning.raised", { message });
}
