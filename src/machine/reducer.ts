/** How a machine's log becomes its state. A logged step needs none of the machine's code. A new one is taken by its actors. */

import { RefoldError } from "../base/errors.js";
import { LIMITS } from "../base/limits.js";
import type { Reducer } from "../kernel/fold.js";
import { canSkipRowUpdate } from "../runs/result.js";
import { describeValue } from "../runs/states.js";
import {
  type Draft,
  EVENTS,
  type EventType,
  INPUTS,
  type Input,
  isInput,
  MACHINE,
  type Placed,
  type Step,
} from "./events.js";
import { type Image, opaqueIn, patchBetween, patched } from "./image.js";
import { withLanes } from "./lanes.js";
import { inheritCheckpoint } from "./old-checkpoint.js";
import { pending, summaryOf } from "./pending.js";
import { labelOf, type Registered } from "./registry.js";
import { type Code, expectCode, keepTree, treeOf } from "./revive.js";
import { runPastSteps } from "./second-run.js";
import { INITIAL, isSafeToRepeat, type MachineState } from "./state.js";
import { type TakenStep, takeStep } from "./step.js";
import { Misfit } from "./stored/decode.js";
import { readable, typeOf } from "./stored/nodes.js";
import type { Patch } from "./stored/patch.js";
import type { ActorTree } from "./tree.js";
import { changesOf, changesOfStep, dueBatch } from "./view.js";

/** The start of a call is no progress, since that call may be what takes the process down. */
const PROGRESS = new Set<EventType>([
  ...INPUTS,
  "listeners.started",
  "actions.skipped",
  "approval.requested",
  "tool.retrying",
  "delivery.failed",
  "lane.queued",
]);

export function machineReducer(code: Code): Reducer<MachineState, Draft> {
  return {
    name: MACHINE,
    events: EVENTS,
    initial: () => ({ ...INITIAL, cache: {} }),

    evolve(state, event, before) {
      const placed = event as Placed;
      const { next, found } = isInput(placed)
        ? afterInput(code, state, placed)
        : { next: afterFact(state, placed, before), found: undefined };
      return {
        state: withLanes(next, placed),
        states: { [next.machine.id]: describeValue(next.value) },
        found,
      };
    },

    pending,
    summary: summaryOf,
    canSkipRowUpdate,
    searchText: ({ machine, input }) => `${labelOf(machine)} ${JSON.stringify(readable(input)) ?? ""}`,
    isProgress: ({ type }) => PROGRESS.has(type),

    checkpoint: {
      freeze: ({ cache: _cache, rerun, ...view }) => (rerun ? undefined : JSON.stringify(view)),
      thaw: async (json) => ({ ...JSON.parse(json), cache: {} }),
      inherit: inheritCheckpoint,
    },
  };
}

function afterFact(state: MachineState, event: Placed, before: MachineState): MachineState {
  const next: MachineState = { ...state, ...changesOf(state, event, before) };
  // A fork's root actor has the fork's id.
  if (event.type === "run.forked") next.cache = {};
  if (next.batches.length < state.batches.length) {
    next.cache.tree?.keepWork(next.batches.map(({ batch }) => batch));
    if (next.image && opaqueIn(next.image) === undefined) next.rerun = undefined;
  }
  return next;
}

function afterInput(code: Code, state: MachineState, given: Input): { next: MachineState; found?: object } {
  const retried = given.type === "step.retried" ? given.data.of : undefined;
  const held = retried === undefined ? given : state.held.find(({ seq }) => seq === retried);
  if (!held) throw new RefoldError("invalid_event", `Event ${retried} is not waiting for a retry.`);
  const logged = given.data.step;
  const withStep = (step: Step | undefined): Input =>
    ({ type: held.type, seq: given.seq, at: given.at, data: { ...held.data, step } }) as Input;
  const batch = dueBatch(state) ?? given.seq;
  const { step, image } = logged
    ? {
        step: logged,
        image: patched(state.image, logged.patch),
      }
    : newStep(code, state, withStep(undefined), batch, held.data.step);
  const event = withStep(step);
  const next: MachineState = { ...state, image, ...changesOfStep(state, event, step, retried) };
  if (next.inputs.seq === given.seq) {
    const open = state.batches.map((one) => one.batch);
    const past = {
      event,
      machine: next.machine,
      open,
      batch,
      before: state.image,
      after: image,
      previous: state.rerun,
    };
    next.rerun = !image || opaqueIn(image) !== undefined ? past : undefined;
  }
  return { next, found: logged ? undefined : { step } };
}

/** `earlier` is what came of the event before, if it is being retried. It throws to refuse an event that has been sent. */
function newStep(
  code: Code,
  state: MachineState,
  event: Input,
  batch: number,
  earlier: Step | undefined,
): { step: Step; image?: Image } {
  const { cache, image, run } = state;
  const isMigration = event.type === "machine.migrated";
  const cancels = event.type === "event.sent" && event.data.cancels;
  if (state.failure && !isMigration && !cancels) return { step: { held: true }, image };
  if (!isMigration) expectCode(code, state);
  const attempt = (repeats: boolean): TakenStep => {
    const tree = treeOf(code, state);
    // A second run would start here, and must give the same ids.
    if (!state.rerun) tree?.memory.forgetOpaques();
    const registered = code.find(isMigration ? event.data.machine : state.machine) as Registered;
    const opaques = isMigration && !tree ? runPastSteps(code, registered, state).opaques : undefined;
    const real = earlier ? undefined : cache.real;
    // The tree is of use again only once its step has been found good.
    cache.seq = undefined;
    try {
      return takeStep(
        {
          code: registered,
          tree,
          image,
          run: { id: run.id, input: state.input },
          batch,
          real,
          repeats,
          opaques,
        },
        event,
      );
    } catch (error) {
      if (!(error instanceof Misfit)) throw error;
      const advice = "Give a state that does not own it, or a context without it.";
      throw new RefoldError(
        "machine_changed",
        `${labelOf(registered)} cannot take run ${run.id} over: ${error.message}. ${advice}`,
      );
    }
  };
  let taken = attempt(earlier?.failed?.isUnhandled === true);
  const call = state.actors.find(({ actor }) => "actor" in event.data && actor === event.data.actor);
  const mayRepeat = earlier && event.type === "actor.failed" && isSafeToRepeat(call, event.data.error);
  if (mayRepeat && taken.step.failed?.isUnhandled) taken = attempt(true);

  const patch = taken.image && taken.image !== image ? patchBetween(image, taken.image) : undefined;
  const { failed = tooLarge(patch, taken.step) } = taken.step;
  if (!failed) {
    keepTree(cache, taken.tree, taken.step.ignored ? state.inputs.seq : event.seq);
    if (taken.step.ignored && event.type === "event.sent" && event.data.ifTaken)
      throw new RefoldError("transition_refused", "No transition takes the event.");
    const step = { ...taken.step, ...(isMigration && leftBehind(state, taken.tree)), patch };
    return { step, image: taken.image };
  }
  if (isMigration)
    throw new RefoldError(
      "invalid_input",
      `Run ${run.id} is unchanged, since that state fails: ${failed.error.message}`,
    );
  if (event.type !== "event.sent") return { step: { failed }, image };
  // Such an event failed a run of format 2. Today it would have been refused.
  if (earlier) return { step: { ignored: true }, image };
  const cause = Object.assign(new Error(failed.error.message), { stack: failed.stack });
  throw new RefoldError(
    "event_rejected",
    `Run ${run.id} is unchanged, since its machine failed on ${typeOf(event.data.event)}: ${failed.error.message}`,
    { cause },
  );
}

function tooLarge(patch: Patch | undefined, { end }: Step): Step["failed"] {
  const json = JSON.stringify([patch, end]);
  if (json.length * 3 <= LIMITS.eventBytes || Buffer.byteLength(json) <= LIMITS.eventBytes) return undefined;
  return {
    error: {
      code: "too_large",
      message: `One step may change at most ${LIMITS.eventBytes} bytes of a machine's state.`,
    },
  };
}

/** A migration drops actors and timers before its macrostep, which therefore does not know of them. */
function leftBehind({ actors, timers }: MachineState, tree: ActorTree): Step {
  return {
    stopped: actors.map(({ actor }) => actor).filter((key) => !tree.members.has(key)),
    cancelled: timers.map(({ timer }) => timer).filter((id) => !tree.timers.has(id)),
  };
}
