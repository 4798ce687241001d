/** Where a machine's run stands, for people and programs. */

import type { AnyStateMachine, OutputFrom, SnapshotFrom, StateValue } from "xstate";
import type { Problem } from "../base/shapes.js";
import { costOf } from "../runs/budget.js";
import type { DeliveryReport } from "../runs/delivery.js";
import type { BaseResult } from "../runs/result.js";
import { describeValue } from "../runs/states.js";
import { usageOf } from "../runs/usage.js";
import type { Wait } from "../runs/waits.js";
import type { Difference } from "./differences.js";
import type { ActorKind } from "./events.js";
import { contextIn } from "./image.js";
import { isOver, summaryOf } from "./pending.js";
import { type Code, codeProblem, treeOf } from "./revive.js";
import { deliveryOf, type MachineState, type Outcome } from "./state.js";
import { acceptedBy } from "./step.js";
import { unpack } from "./stored/decode.js";
import { Memory } from "./stored/names.js";
import { typeOf } from "./stored/nodes.js";
import type { ActorTree } from "./tree.js";
import { copy, toJson } from "./values.js";

/** What a machine is busy with. */
export interface MachineReport {
  id: string;
  version?: string;
  /** The events that the present state has a transition for. */
  events: string[];
  /** `id` is also the `callId` of its approvals. `runId` is a child run, and `value` a child machine's state. */
  actors: {
    id: string;
    kind: ActorKind;
    since: number;
    input?: unknown;
    value?: StateValue;
    runId?: string;
  }[];
  /** Earliest first. */
  timers: { event: string; until: number }[];
  /** The events that are kept for a later state, oldest first, if there are any. `error` is why one's transition threw. */
  deferred?: { seq: number; type: string; error?: Problem }[];
  /** Set while a cancelled machine undoes its work. */
  cancelling?: true;
  /** Whether this engine has code that fits the run. */
  code: "matches" | "missing" | "changed";
  /** If the code has changed: what no longer fits. */
  misfit?: string;
}

/** Why a machine's run has failed. */
export interface MachineError extends Problem {
  /** Where the machine's code threw. */
  stack?: string;
  /** The call whose error or result it was. */
  actor?: string;
  /** That call's input, unless it is long. */
  input?: unknown;
  /** How to go on. */
  advice?: string;
}

/** Where a machine's run stands, or how it ended. */
export interface MachineResult<Machine extends AnyStateMachine = AnyStateMachine>
  extends BaseResult<OutputFrom<Machine>> {
  /** The machine's `id` and `version`, the `events` that it accepts, its `actors` and `timers`, and whether this engine's `code` fits the run. */
  machine: MachineReport;
  /** The machine's `value`, `context` and `tags`. */
  snapshot: Pick<SnapshotFrom<Machine>, "value" | "context"> & { tags: string[] };
  /** Why the run did not succeed. A failure also has its `stack`, the `actor` with its `input`, and `advice`. */
  error: MachineError | null;
  /** What went wrong without failing the run, such as an async action that rejected. The latest 20. */
  warnings: string[];
  /** How far the delivery of the outcome has got. Only in a run with `deliver`, once it has one. */
  delivery?: DeliveryReport;
  /** Only from `replay`: the first 100 steps that today's code would decide otherwise, if there are any. */
  differences?: Difference[];
}

/** The outcome counts once the last actions have run. */
function outcomeOf(state: MachineState): Outcome | null {
  return !state.failure && isOver(state) ? state.run.outcome : null;
}

function errorOf(state: MachineState): MachineError | null {
  const { failure, actors, run } = state;
  if (!failure) return outcomeOf(state)?.error ?? null;
  const { error, stack, actor } = failure;
  const { input } = actors.find((one) => one.actor === actor) ?? {};
  const advice = `Mend the cause, then go on with engine.retry("${run.id}"), or with: refold retry ${run.id}`;
  return { ...error, ...JSON.parse(JSON.stringify({ stack, actor, input })), advice };
}

/** A process that has no version of the machine cannot know whether the one that drives the run does. */
export function codeWaits(code: Code, state: MachineState): Wait[] {
  const isKnown = !state.ended && !state.run.outcome && code.all.some(({ id }) => id === state.machine.id);
  const problem = isKnown && codeProblem(code, state);
  return problem ? [{ kind: "code", message: problem.message }] : [];
}

/** Secrets are redacted, as in the log. */
export function contextOf({ names }: Code, { image }: MachineState, tree: ActorTree | undefined): unknown {
  if (!image) return copy(tree?.snapshot.context);
  return contextIn(image, names, {
    isShown: true,
    refs: tree,
    memory: tree && new Memory(tree.memory.opaques),
  });
}

function fitOf(
  code: Code,
  { machine, inputs }: MachineState,
  tree: ActorTree | undefined,
): MachineReport["code"] {
  if (!code.find(machine) && inputs.count > 0) return "missing";
  return tree || inputs.seq === 0 ? "matches" : "changed";
}

export function resultOf(code: Code, state: MachineState): MachineResult {
  const { run, value, tags, usage, machine, failure } = state;
  const tree = treeOf(code, state);
  const { id, task, status, steps, waitingFor, forkedFrom } = summaryOf(state);
  const outcome = outcomeOf(state);
  const { longWait: _longWait, ...delivery } = deliveryOf(state);
  // Newer code may take more events than the log knows of.
  const events = failure ? [] : tree && !run.outcome ? acceptedBy(tree.snapshot) : state.accepts;
  const plain: Omit<MachineResult, "output"> = structuredClone({
    id,
    task,
    status,
    steps,
    forkedFrom,
    ...(run.labels && { labels: run.labels }),
    error: errorOf(state),
    warnings: [
      ...state.warnings,
      ...(run.outcome ? state.deferred : [])
        .slice(0, 1)
        .map(
          ({ event }) =>
            `The machine has stopped with deferred events that no state took, such as ${typeOf(event)}.`,
        ),
    ],
    ...(run.deliverTo && isOver(state) && { delivery }),
    snapshot: { value, context: undefined, tags },
    machine: {
      id: machine.id,
      version: machine.version,
      events,
      actors: state.actors.map(({ actor, kind, since, input, value, run }) => ({
        id: actor,
        kind,
        since,
        input,
        value,
        runId: run,
      })),
      timers: state.timers.map(({ event, at }) => ({ event, until: at })),
      ...(state.deferred.length > 0 && {
        deferred: state.deferred.map(({ seq, event, error }) => ({
          seq,
          type: typeOf(event),
          ...(error && { error }),
        })),
      }),
      ...(state.cancel && !run.outcome && { cancelling: true as const }),
      code: fitOf(code, state, tree),
      ...(!tree && state.cache.misfit !== undefined && { misfit: state.cache.misfit }),
    },
    waitingFor: [
      ...codeWaits(code, state),
      ...waitingFor.map((wait) => (wait.kind === "event" ? { ...wait, events } : wait)),
    ],
    usage: usageOf(usage.rows),
    cost: costOf(usage.rows, run.settings),
    durationMs: state.drivenMs,
    seq: state.seq,
    state: { [machine.id]: describeValue(value) },
  });
  // Copies, since the state may be kept for the next request.
  const output = outcome?.output ? unpack(outcome.output, code.names, { isShown: true }) : null;
  return { ...plain, output, snapshot: { ...plain.snapshot, context: contextOf(code, state, tree) } };
}

/** A context or an output may hold what `JSON.stringify` throws at or loses, such as a BigInt or a Map. */
export function printable(result: MachineResult): MachineResult {
  const toJSON = (): unknown => ({
    ...result,
    output: toJson(result.output),
    snapshot: { ...result.snapshot, context: toJson(result.snapshot.context) },
  });
  return Object.defineProperty({ ...result }, "toJSON", { value: toJSON });
}
