import { randomBytes, randomUUID } from "node:crypto";
import { RefoldError } from "../errors.js";
import { BEHAVIOUR_VERSION, FORMAT_VERSION } from "../events/index.js";
import { decode } from "../events/stored.js";
import { LIMITS } from "../limits.js";
import { definitionsOf } from "../state/charts.js";
import { emptyState } from "../state/fold.js";
import { readEvent } from "../store/events.js";
import { jsonSchemaOf } from "../tools/tool.js";
import { resumeRun } from "./control.js";
import { claim, type Shift } from "./drivers.js";
import { Journal } from "./journal.js";
import { isRunId } from "./load.js";
import { nextNotice } from "./notices.js";
import { parseOptions, resumeOptions, type StartOptions, startOptions } from "./options.js";
import type { Runtime } from "./runtime.js";
import { settingsFor } from "./settings.js";

export interface Started {
  id: string;
  shift?: Shift;
}

export function newRunId(): string {
  return randomBytes(6).toString("hex");
}

export function checkRunId(id: unknown): void {
  if (isRunId(id)) return;
  throw new RefoldError(
    "invalid_input",
    'A run id is 1 to 128 letters, digits and _ . : @ = + -, starts with a letter or digit, and is not "last".',
  );
}

export function checkText(text: unknown, what: string): void {
  if (typeof text !== "string" || text.trim() === "")
    throw new RefoldError("invalid_input", `The ${what} is empty. Say what the run should do.`);
  if (text.length > LIMITS.taskChars) {
    throw new RefoldError(
      "too_large",
      `The ${what} is over the limit of ${LIMITS.taskChars} characters. Put the bulk in a file, and name that.`,
    );
  }
}

/** Resolves once the run is durable. Bad options are refused before the store is touched. */
export async function startRun(runtime: Runtime, options: StartOptions): Promise<Started> {
  const { id = newRunId(), task, context, output, detach, ...plain } = options;
  checkText(task, "task");
  checkRunId(id);
  checkContext(context);
  const own = parseOptions(startOptions, plain, (model) => runtime.router.adopt(model));
  const settings = settingsFor(runtime, output ? { ...own, outputSchema: jsonSchemaOf(output) } : own);

  while (true) {
    const first = options.id === undefined ? undefined : await readEvent(runtime.store, id, 1);
    if (first) {
      const started = decode(first);
      if (started.type !== "run.started" || started.data.task !== runtime.secrets.redact(task)) {
        throw new RefoldError("id_conflict", `Run ${id} exists, with another task. Choose another id.`);
      }
      if (output) runtime.outputSchemas.set(id, output);
      return detach ? { id } : resumeRun(runtime, id, resumeOptions.strip().parse(own), { mayFork: false });
    }

    let created = false;
    const shift = await runtime.drivers.holding(id, async () => {
      if (options.id !== undefined && (await readEvent(runtime.store, id, 1))) return undefined;
      const journal = new Journal(runtime, id, {
        state: emptyState(runtime.charts),
        hash: "",
        checkpointSeq: 0,
      });
      const machines = Object.fromEntries(
        definitionsOf(runtime.charts).map(({ id, json }) => [id, journal.keep(json)]),
      );
      const versions = { format: FORMAT_VERSION, behaviour: BEHAVIOUR_VERSION, machines };
      journal.record("run.started", { ...versions, id, uid: randomUUID(), task, context, settings });
      if (!detach) claim(journal);
      await journal.commit();
      if (output) runtime.outputSchemas.set(id, output);
      created = true;
      return detach ? undefined : journal;
    });
    if (created) return { id, shift };
    // Someone else is creating this very run.
    if (!shift) await nextNotice(runtime.store, id, 50);
  }
}

function checkContext(context: unknown): void {
  try {
    JSON.stringify(context);
  } catch {
    throw new RefoldError("invalid_input", "context must be JSON, since it is stored with the run.");
  }
}
