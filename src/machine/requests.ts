/** What can be asked of a machine's run, and the events that each request makes. */

import { z } from "zod";
import { RefoldError } from "../base/errors.js";
import { isSameJson } from "../base/json.js";
import { count } from "../base/shapes.js";
import { isRecord } from "../base/text.js";
import { approveRequest, denyRequest, notWaiting } from "../runs/approvals.js";
import { sharedSettings } from "../runs/settings.js";
import { keep } from "./deferred.js";
import { editImage } from "./edit-image.js";
import { CANCEL, type Draft, type Input, machineEvents } from "./events.js";
import { isCall } from "./logic.js";
import { openDelivery } from "./pending.js";
import type { Registry } from "./registry.js";
import { codeProblem, expectCode, missingCode, treeOf } from "./revive.js";
import {
  callIdOf,
  heldResultOf,
  isAsking,
  isSafeToRepeat,
  type LiveActor,
  type MachineState,
  mayTake,
  nameOf,
} from "./state.js";
import { acceptedBy } from "./step.js";
import { readable } from "./stored/nodes.js";
import type { ActorTree, Member } from "./tree.js";
import { activeNodes } from "./xstate-internals.js";

const by = z.string();
const fieldsOf = <Shape extends { step: z.ZodType }>({
  data,
}: {
  data: { shape: Shape };
}): Omit<Shape, "step"> => {
  const { step: _step, ...fields } = data.shape;
  return fields;
};

/** Items wait in the store, so a released shape stays readable. */
const request = z.discriminatedUnion("kind", [
  machineEvents["event.sent"].data
    .pick({ key: true, by: true, event: true })
    .extend({ kind: z.literal("send"), defer: z.boolean().optional(), postedAt: z.number().optional() }),
  /** From an action that has outlived its driver. */
  z.object({ kind: z.literal("message"), ...fieldsOf(machineEvents["actor.sent"]) }),
  /** `after` is the last event that the new state and context take in. */
  z.object({ kind: z.literal("migrate"), after: count, ...fieldsOf(machineEvents["machine.migrated"]) }),
  approveRequest.extend({ result: machineEvents["actor.done"].data.shape.output.optional() }),
  denyRequest,
  z.object({ kind: z.literal("laneCalled"), call: z.string() }),
  z.object({ kind: z.literal("budgetChanged") }),
  z.object({ kind: z.literal("cancel"), by, force: z.boolean().optional() }),
  z.object({ kind: z.literal("retry"), by, changes: sharedSettings }),
  z.object({ kind: z.literal("resume"), by, changes: sharedSettings }),
]);
export type Request = z.infer<typeof request>;
export type Of<Kind extends Request["kind"]> = Extract<Request, { kind: Kind }>;

/** It throws the reason if the run refuses. */
export function decide(machines: Registry, state: MachineState, given: unknown): Draft[] {
  const { run } = state;
  const { data: asked } = request.safeParse(given);
  if (!asked) throw onlyForAgents(run.id);
  // Its children hear of it, and a machine itself spends nothing.
  if (asked.kind === "budgetChanged") return [];
  if (asked.kind === "laneCalled")
    return state.ended ? [] : [{ type: "lane.called", data: { call: asked.call } }];
  if (asked.kind === "resume")
    return [...rejoin(state), ...(run.outcome || state.failure ? [] : resume(state, asked))];
  if (asked.kind === "cancel") return cancel(machines, state, asked);
  if (run.outcome && !isTakenAfterOutcome(state, asked)) throw hasFinished(run.id, run.outcome.status);
  const isForFailed = ["retry", "migrate"].includes(asked.kind) || (asked.kind === "message" && !state.ended);
  if (state.failure && !isForFailed)
    throw new RefoldError(
      "run_failed",
      `Run ${run.id} has failed, and takes nothing until it is retried. Try again later.`,
    );

  switch (asked.kind) {
    case "send": {
      const { key, by, event, defer } = asked;
      expectStarted(state);
      expectCode(machines, state);
      return [{ type: "event.sent", data: { key, by, event, ifTaken: defer } }];
    }
    case "message":
      expectCode(machines, state);
      return [{ type: "actor.sent", data: { from: asked.from, to: asked.to, event: asked.event } }];
    case "migrate":
      return migrate(machines, state, asked);
    case "retry":
      return retry(machines, state, asked);
    case "approve":
      return approve(state, asked);
    case "deny":
      return waiting(state, asked.calls).map((call) => ({
        type: "approval.denied",
        data: { call, by: asked.by, reason: asked.reason },
      }));
  }
}

/** A machine that has finished may still have actions to retry or to decide on. */
function isTakenAfterOutcome({ ended, failure, batches }: MachineState, { kind }: Request): boolean {
  if (failure && kind === "retry") return true;
  const hasOpenActions = batches.length > 0 && (!ended || failure !== undefined);
  return hasOpenActions && ["retry", "approve", "deny"].includes(kind);
}

/** What the run records for a request that it has refused, where the refusal is not the last word. */
export function onRefusal(
  state: MachineState,
  given: unknown,
  error: RefoldError,
): Draft[] | RefoldError | "later" | undefined {
  const { data: asked } = request.safeParse(given);
  const isPosted = (given as { postedAt?: number }).postedAt !== undefined;
  if (isPosted && (error.code === "machine_missing" || error.code === "machine_changed")) return "later";
  if (asked?.kind === "send") return keep(state, asked, error);
  if (asked?.kind !== "cancel") return undefined;
  if (error.code === "transition_refused") return [{ type: "run.cancelled", data: { by: asked.by } }];
  const message = `A cancel by ${asked.by} was refused. ${error.message}`;
  return isPosted && !state.ended ? [{ type: "warning.raised", data: { message } }] : undefined;
}

export function hasFinished(id: string, status: string): RefoldError {
  return new RefoldError(
    "run_ended",
    `Run ${id} has already finished (${status}). Start a new run, or fork this one.`,
  );
}

/** A machine gets `refold.cancel` only if it names that event, since a catch-all would swallow it and never end. */
function cancel(machines: Registry, state: MachineState, { by, force }: Of<"cancel">): Draft[] {
  const { run, failure, batches, children } = state;
  const stop: Draft[] = [{ type: "run.cancelled", data: { by, force } }];
  if (state.isStopped) return force && !state.cancel?.force && children.length > 0 ? stop : [];
  // A machine that has finished keeps its outcome, unless a cancel is the way past an action that hangs.
  const isStuck = force
    ? batches.length + children.length > 0
    : batches.some(({ status }) => status !== "due");
  if (run.outcome && !failure && !isStuck) {
    if (openDelivery(state)) return [{ type: "run.delivered", data: { error: `Cancelled by ${by}.` } }];
    if (state.cancel) return [];
    throw hasFinished(run.id, run.outcome.status);
  }
  if (force) return stop;
  const tree = run.outcome ? undefined : treeOf(machines, state);
  if (!state.cancel && !(tree ? acceptedBy(tree.snapshot) : state.accepts).includes(CANCEL)) return stop;
  const advice = "To stop it with nothing undone, cancel it with force.";
  // The machine must have seen what its calls gave, or it would not know what to undo.
  if (
    failure &&
    (state.cancel || state.held.some(({ type }) => type !== "actor.failed" && type !== "timer.fired"))
  )
    throw new RefoldError(
      "run_failed",
      `Run ${run.id} has failed, and can undo its work only once it is retried. ${advice}`,
    );
  if (state.cancel) return [];
  const problem = codeProblem(machines, state);
  if (problem) throw new RefoldError(problem.code, `${problem.message} ${advice}`);
  return [
    { type: "event.sent", data: { by, event: { json: { type: CANCEL, by } }, ifTaken: true, cancels: true } },
  ];
}

function onlyForAgents(id: string): RefoldError {
  return new RefoldError(
    "invalid_input",
    `Run ${id} is a machine's, and only an agent takes that. Send it an event: refold send ${id} EVENT`,
  );
}

function expectStarted({ run, startAt }: MachineState): void {
  if (startAt === null) return;
  throw new RefoldError(
    "not_waiting",
    `Run ${run.id} starts at ${new Date(startAt).toISOString()}, and takes nothing until then.`,
  );
}

/** Approves each call that waits for an approval, and whose tool is covered. An unknown call is never among them. */
function grants(
  { actors }: MachineState,
  by: string,
  covers: (tool: string, call: string) => boolean,
): Draft[] {
  return actors
    .filter(
      (one) => isAsking(one) && one.question?.kind === "approval" && covers(one.question.tool, one.actor),
    )
    .map(({ actor: call }) => ({ type: "approval.granted", data: { call, by } }));
}

/** Whoever waits for a lane asks again, and keeps its place. That gets the line moving in this process. */
function rejoin({ lines }: MachineState): Draft[] {
  return Object.entries(lines).flatMap(([call, { lane }]): Draft[] =>
    lane ? [{ type: "lane.called", data: { call } }] : [],
  );
}

function resume(state: MachineState, { by, changes }: Of<"resume">): Draft[] {
  const isSame = isSameJson({ ...state.run.settings, ...changes }, state.run.settings);
  const changed: Draft[] = isSame ? [] : [{ type: "settings.changed", data: { changes, by } }];
  return [...changed, ...grants(state, by, () => changes.yes === true)];
}

function waiting({ run, actors, batches }: MachineState, calls: string[]): string[] {
  const open = [
    ...actors.filter(isAsking).map(({ actor }) => actor),
    ...batches.filter(({ status }) => status === "unknown").map(callIdOf),
  ];
  const stray = calls.find((call) => !open.includes(call));
  if (calls.length > 0 && stray === undefined) return calls;
  throw notWaiting(run.id, stray, open);
}

function approve(state: MachineState, { kind: _kind, calls, result, ...decision }: Of<"approve">): Draft[] {
  waiting(state, calls);
  const named = state.actors.filter(({ actor }) => calls.includes(actor));
  const granted = calls.map((call): Draft => ({ type: "approval.granted", data: { call, ...decision } }));
  if (result) {
    const [call] = named;
    if (calls.length > 1 || call?.question?.kind !== "unknown")
      throw new RefoldError(
        "invalid_input",
        "A result is for one call whose outcome is unknown. Name that call, or leave the result out.",
      );
    return [...granted, { type: "actor.done", data: { actor: call.actor, output: result } }];
  }
  const isAlways = (tool: string, call: string): boolean =>
    decision.always === true &&
    !calls.includes(call) &&
    named.some(({ question }) => question?.tool === tool);
  return [...granted, ...grants(state, decision.by, isAlways)];
}

/** A run that has not failed is left as it is, so a second retry changes nothing. */
function retry(machines: Registry, state: MachineState, { by, changes }: Of<"retry">): Draft[] {
  if (!state.failure) return [];
  expectCode(machines, state);
  const again = state.held.map((event): Draft => {
    const call = state.actors.find(({ actor }) => "actor" in event.data && actor === event.data.actor);
    if (!call || !isCall(call.kind) || !isInDoubt(event, call, treeOf(machines, state)))
      return { type: "step.retried", data: { of: event.seq } };
    const input = isRecord(call.input) ? call.input : call.input === undefined ? {} : { input: call.input };
    return {
      type: "approval.requested",
      data: { call: call.actor, kind: "unknown", tool: nameOf(call), input },
    };
  });
  return [{ type: "run.retried", data: { by } }, ...resume(state, { kind: "resume", by, changes }), ...again];
}

/** Whether a person must say what came of the call: the log's copy could mislead the machine, or the call may have taken effect. */
function isInDoubt({ type, data }: Input, call: LiveActor, tree: ActorTree | undefined): boolean {
  if (type === "actor.done") return data.output.lossy === true;
  if (type !== "actor.failed") return false;
  // In format 2, a result that could not be stored became the call's error.
  const { message = "" } = (readable(data.error) ?? {}) as Partial<Error>;
  if (/has finished, but its output|actor\.done event may hold at most/.test(message)) return true;
  const isRepeated = data.step?.failed?.isUnhandled || !hasErrorHandler(tree?.members.get(call.actor));
  return isRepeated ? !isSafeToRepeat(call, data.error) : data.error.lossy === true;
}

function hasErrorHandler(member: Member | undefined): boolean {
  const type = `xstate.error.actor.${member?.actor.id}`;
  return (
    !member?.parent ||
    activeNodes(member.parent.getSnapshot()).some((node) => mayTake([...node.transitions.keys()], type))
  );
}

function migrate(
  machines: Registry,
  state: MachineState,
  { kind: _kind, after, ...data }: Of<"migrate">,
): Draft[] {
  const { run, inputs, image, batches } = state;
  if (inputs.seq === 0 && state.failure)
    throw new RefoldError(
      "invalid_input",
      `Run ${run.id} failed as it started, so it has no state to move. Retry it.`,
    );
  expectStarted(state);
  const code = machines.find(data.machine);
  if (!code) throw missingCode(machines, run.id, data.machine);
  const refuse = (why: string): RefoldError =>
    new RefoldError("run_active", `Run ${run.id} ${why} It is unchanged.`);
  if (after !== inputs.seq) throw refuse("has moved on meanwhile. Look at it, and migrate it again.");
  const tree = treeOf(machines, state);
  // A call whose code is gone could never end, so it must not stand in the way.
  const kept = tree && image && editImage(code, image, data.value, null).image.actors;
  const cut =
    tree &&
    state.actors.find(
      ({ actor, kind, started }) =>
        isCall(kind) && started && !heldResultOf(state, actor) && (!kept || kept[actor]?.hasStopped),
    );
  if (cut && !isAsking(cut))
    throw refuse(`has the call ${cut.actor} in flight, which that state would cut short. Let it end first.`);
  // Without their code, the actions of a log of format 2 cannot be found.
  const lost =
    image || tree ? [] : batches.map(({ batch }): Draft => ({ type: "actions.skipped", data: { batch } }));
  return [...lost, { type: "machine.migrated", data }];
}
