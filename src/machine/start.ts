/** The two ways in which a machine's run comes to be. */

import type { AnyStateMachine, InputFrom } from "xstate";
import { z } from "zod";
import { RefoldError } from "../base/errors.js";
import { isSameJson } from "../base/json.js";
import { expectSameLabels, type Labels, labels, mergeLabels } from "../base/labels.js";
import { parseOptions } from "../base/options.js";
import { isRecord } from "../base/text.js";
import { createRun, forkRun } from "../kernel/create.js";
import type { ActiveRun } from "../kernel/drivers.js";
import { checkRunId, newRunId } from "../kernel/ids.js";
import type { Journal } from "../kernel/journal.js";
import { firstEvent } from "../kernel/load.js";
import type { Invoker, PlannedChild } from "../runs/children.js";
import { resumeUnchanged } from "../runs/control.js";
import { checkRoute, type DeliveryRoute } from "../runs/delivery.js";
import { checkHooksPresent, hookNamesOf } from "../runs/hooks.js";
import { checkContext, joinTransaction, type LaunchOptions, routing, startTimeOf } from "../runs/options.js";
import type { Decision, Started } from "../runs/requests.js";
import { type SharedOptions, sharedOptions } from "../runs/settings.js";
import type { StoredEvent } from "../store/chain.js";
import { readEvent } from "../store/events.js";
import type { TransactionClient } from "../store/postgres/transaction.js";
import { existingFolder } from "../workspace/paths.js";
import { type Draft, MACHINE } from "./events.js";
import { labelOf, type MachineSource, namedCharts, type Registered } from "./registry.js";
import { expectCode } from "./revive.js";
import { loadMachine, type MachineRuntime } from "./runtime.js";
import { checkInput } from "./schemas.js";
import { INITIAL, type MachineState } from "./state.js";
import { packInput } from "./stored/encode.js";
import { readable } from "./stored/nodes.js";

/** What a machine's run takes beside its machine and input. Its agents get these as their defaults. */
export interface MachineRunOptions extends SharedOptions, LaunchOptions {
  /** Whose the run is, for lists and erasure. Its children and forks keep them. */
  labels?: Labels;
  /** False withholds the owner-only tools and the workspace from its agents. */
  senderIsOwner?: boolean;
  /** Starting the same id with the same machine and input again resumes that run, or returns its result. */
  id?: string;
  /** The lane whose limits the run counts against whenever it works. */
  lane?: string;
  /** Sends each outcome and each failure to `onDeliver` or a webhook. */
  deliver?: boolean | DeliveryRoute;
  /** A PostgreSQL client after `BEGIN`. The run is stored only if that transaction commits, and is detached. */
  transaction?: TransactionClient;
}

/** A machine that is not among the engine's `machines` is added to them. */
export type MachineStartOptions<Machine extends AnyStateMachine> = MachineRunOptions & {
  /** The machine to run. */
  machine: Machine;
  /** The machine's `input`. */
  input?: InputFrom<Machine>;
} & (undefined extends InputFrom<Machine> ? unknown : { input: InputFrom<Machine> });

/** By its id for the newest version, by `id@version`, or as a chart in JSON. */
export interface NamedMachineStartOptions extends MachineRunOptions {
  /** The machine to run. */
  machine: string | MachineSource;
  /** The machine's `input`. */
  input?: unknown;
}

const startOptions = sharedOptions.extend({
  detach: z.boolean().optional(),
  senderIsOwner: z.boolean().optional(),
  labels: labels.optional(),
  ...routing.shape,
});
/** The options that can change in mid-run. */
export const changeableSettings = sharedOptions.omit({ workspace: true, skills: true });
/** The options of a machine's run that can change in mid-run. */
export type MachineResumeOptions = Omit<SharedOptions, "workspace" | "skills">;
/** Any other option is a change to the parent's settings. */
export interface MachineForkOptions extends MachineResumeOptions, Decision, Pick<LaunchOptions, "detach"> {
  /** The last event to copy. The default is the last before the machine stopped. */
  at?: number;
  /** The fork's own id. */
  id?: string;
}
const lastingSettings = changeableSettings.omit({ model: true, evolution: true }).strip();
const forkOptions = changeableSettings.extend({
  id: z.string().optional(),
  at: z.number().optional(),
  by: z.string().optional(),
  detach: z.boolean().optional(),
});

export function parseSettings<Parsed>(
  schema: z.ZodType<Parsed>,
  options: object,
  alsoKnown?: string[],
): Parsed {
  if (!("model" in options) || !isRecord(options.model)) return parseOptions(schema, options, alsoKnown);
  throw new RefoldError(
    "invalid_input",
    "A machine's run takes a model by its name. Give a model object to openEngine or to fromAgent.",
  );
}

export function chartsOf(registered: Registered): Record<string, string> {
  return Object.fromEntries(namedCharts(registered).map(([name, chart]) => [name, JSON.stringify(chart)]));
}

/** What a run is started with, beside its options. */
interface Beginning {
  parent?: Invoker;
  /** Adds to the first commit. */
  first?(journal: Journal<MachineState, Draft>): void;
}

/** Bad options are refused before anything is stored. Undefined: the id is taken. */
export async function createMachineRun(
  runtime: MachineRuntime,
  options: NamedMachineStartOptions & { id: string },
  { parent, first }: Beginning = {},
): Promise<{ active?: ActiveRun } | undefined> {
  const { kernel, machineKind, defaults } = runtime;
  const { id, machine: named, input: given, context, startAt: when, transaction, ...plain } = options;
  checkRunId(id);
  checkContext(context);
  const {
    detach,
    labels: ownLabels,
    senderIsOwner = parent?.senderIsOwner ?? runtime.caller === "local",
    lane,
    deliver,
    ...own
  } = parseSettings(startOptions, plain, ["id", "machine", "input", "context", "startAt", "transaction"]);
  if (own.workspace !== undefined) own.workspace = existingFolder(own.workspace, "workspace");
  const registered = runtime.machines.resolve(named);
  const machine = { id: registered.id, version: registered.version, source: registered.source };
  const input = packInput(given, "input", registered.names);
  await checkInput(registered, input);
  const startAt = startTimeOf(when, runtime.clock.now());
  // An agent that is started later takes its model, folder and skills from the engine of that time, unless they are named here.
  const lasting = lastingSettings.parse(defaults);
  // A parent's budget is looked up at each turn, so that raising it counts for its children.
  const inherited = parent && { ...parent.settings, tokenBudget: undefined, maxCost: undefined };
  const settings = { ...lasting, ...inherited, ...own, hooks: hookNamesOf(runtime.hooks) };

  return createRun(kernel, machineKind, {
    id,
    detach: transaction === undefined ? detach : true,
    transaction: await joinTransaction(runtime.store, transaction),
    initial: { ...INITIAL, cache: {} },
    definitions: chartsOf(registered),
    started: {
      kind: MACHINE,
      task: labelOf(machine),
      machine,
      input,
      settings,
      context,
      senderIsOwner,
      isVisitor: options.senderIsOwner === false || parent?.isVisitor || undefined,
      startAt,
      labels: mergeLabels(parent?.labels, ownLabels),
      lane,
      deliverTo: deliver ? checkRoute(runtime, deliver === true ? {} : deliver) : undefined,
      ties: parent && { parent: { run: parent.run } },
    },
    prepare(journal) {
      if (startAt === undefined) journal.record("machine.started", {});
      first?.(journal);
    },
  });
}

/** Resolves once the run is durable. */
export async function startMachine(
  runtime: MachineRuntime,
  options: NamedMachineStartOptions,
): Promise<Started> {
  const { id = newRunId(), detach, transaction } = options;
  const created = await createMachineRun(runtime, { ...options, id });
  if (created) return { id, active: created.active };
  const { machines, secrets, store } = runtime;
  const first = await firstEvent((await joinTransaction(store, transaction)) ?? store, id);
  const before = expectSameRun(runtime, first, options);
  const [input] = JSON.parse(
    secrets.stringify([readable(packInput(options.input, "input", machines.names))]),
  );
  if (!isSameJson(readable(before.input), input))
    throw new RefoldError("id_conflict", `Run ${id} exists, with another input. Choose another id.`);
  return detach || transaction ? { id } : resumeUnchanged(runtime, id);
}

/** Throws unless the run whose log starts with `first` is of that machine and that owner. */
export function expectSameRun(
  { machines }: MachineRuntime,
  { stream: id, data }: StoredEvent,
  options: NamedMachineStartOptions,
): Draft<"run.started">["data"] {
  const before = JSON.parse(data) as Draft<"run.started">["data"];
  const wanted = machines.resolve(options.machine).id;
  if (before.machine?.id !== wanted)
    throw new RefoldError("id_conflict", `Run ${id} exists, and is no run of ${wanted}. Choose another id.`);
  expectSameLabels(id, before.labels, options.labels);
  return before;
}

export function planChildMachine(
  runtime: MachineRuntime,
  given: Record<string, unknown>,
  parent: Invoker,
): PlannedChild {
  const options = { context: parent.context, ...given } as NamedMachineStartOptions;
  if (options.id !== undefined) checkRunId(options.id);
  return {
    id: options.id,
    sessionKey: "",
    async create(id) {
      if (!(await createMachineRun(runtime, { ...options, id }, { parent })))
        throw new RefoldError("id_conflict", `Run ${id} exists. Give each child run an id of its own.`);
    },
  };
}

export async function forkMachine(
  runtime: MachineRuntime,
  parent: string,
  options: object,
): Promise<Started> {
  const { id = newRunId(), at, by: _by, detach, ...changes } = parseSettings(forkOptions, options);
  checkRunId(id);
  const { state: now } = await loadMachine(runtime, parent);
  const last = Math.min(now.seq + 1, now.failure?.seq ?? Infinity, now.run.outcome?.seq ?? Infinity) - 1;
  const prefix = await loadMachine(runtime, parent, at ?? last);
  const { state } = prefix;
  if (state.run.outcome || state.failure)
    throw new RefoldError(
      "fork_too_late",
      `At event ${state.seq}, the machine of run ${parent} has stopped. Fork it at ${last} or earlier.`,
    );
  expectCode(runtime.machines, state);
  checkHooksPresent(runtime.hooks, state.run.settings, parent);
  const active = await forkRun(runtime.kernel, runtime.machineKind, {
    id,
    parent,
    prefix,
    detach,
    // By default the fork stands at the moment of the last input, and not at that of the event before.
    forked: {
      changes,
      asOf:
        at === undefined && last < now.seq
          ? (await readEvent(runtime.store, parent, last + 1))?.at
          : undefined,
    },
  });
  return { id, active };
}
