/** Takes a machine's view past an event. It needs none of the machine's code, since each event says what it led to. */

import { voidsApproval } from "../runs/approvals.js";
import { deliveryAfter } from "../runs/delivery.js";
import { enteredAfter } from "../runs/states.js";
import { addChildUsage, withoutChildUsage } from "../runs/usage.js";
import type { Input, Placed, Step } from "./events.js";
import {
  type Batch,
  callIdOf,
  deliveryOf,
  heldResultOf,
  type LiveActor,
  type MachineView,
  type Outcome,
} from "./state.js";

type Changes = Partial<MachineView> | undefined;

const MOST_WARNINGS = 20;

/** `event` is what went into the machine, which for a `step.retried` is the event that was held. */
export function changesOfStep(view: MachineView, event: Input, step: Step, retried?: number): Changes {
  const counted = { ...view.inputs, count: view.inputs.count + 1 };
  const failed = failureIn(step);
  if (!failed && !step.held) {
    const held = view.held.filter(({ seq }) => seq !== retried);
    const { of, cancels, by = "" } = event.type === "event.sent" ? event.data : {};
    const deferred = of === undefined ? view.deferred : view.deferred.filter(({ seq }) => seq !== of);
    if (step.ignored) return { inputs: counted, held, deferred };
    const cancel = cancels ? { by } : view.cancel;
    return {
      held,
      deferred,
      cancel,
      ...changesOfMacrostep({ ...view, cancel }, event, step),
      ...(cancels && view.failure && nextOutcome(view)),
    };
  }
  const actor = "actor" in event.data ? event.data.actor : undefined;
  const held = retried === undefined && event.type !== "machine.migrated" ? [...view.held, event] : view.held;
  return {
    inputs: counted,
    held,
    ...(failed && { failure: { ...failed, actor, seq: event.seq } }),
    // A failed step of format 2 may have named a state.
    ...(step.value !== undefined && {
      value: step.value,
      entered: enteredAfter(view.entered, step.value, event.at),
    }),
  };
}

/** In a log of format 2, a failure is an end. */
export function failureIn({ failed, end }: Step): Step["failed"] {
  return failed ?? (end?.error && { error: end.error });
}

export function dueBatch({ batches }: MachineView): number | undefined {
  return batches.find(({ status }) => status === "due")?.batch;
}

function changesOfMacrostep(view: MachineView, { type, data, seq, at }: Input, step: Step): Changes {
  const isMigration = type === "machine.migrated";
  // In format 2, a migration ended all actors and timers without naming them.
  const keepsNothing = isMigration && step.patch === undefined && !view.image;
  const stopped = new Set(step.stopped);
  const gone = new Set([...(step.cancelled ?? []), type === "timer.fired" && data.timer]);
  const { children, repeated } = step;
  const actors = [
    ...(keepsNothing ? [] : view.actors.filter(({ actor }) => !stopped.has(actor))).map((one) =>
      one.actor === repeated?.actor
        ? {
            ...repeated,
            since: at,
            ...(one.kind === "run" && { run: one.run, spent: one.spent, isRepeat: true }),
          }
        : one,
    ),
    ...(step.started ?? []).map((started): LiveActor => ({ ...started, since: at })),
  ];
  const timers = [
    ...(keepsNothing ? [] : view.timers.filter(({ timer }) => !gone.has(timer))),
    ...(step.timers ?? []).map(({ timer, ms, event }) => {
      // The same delay of the same state goes on where it was.
      const kept = isMigration ? view.timers.find((old) => old.event === event) : undefined;
      return { timer, event, seq, at: kept?.at ?? at + ms };
    }),
  ];
  const opensBatch = step.actions && dueBatch(view) === undefined;
  return {
    startAt: null,
    ...(isMigration && { machine: data.machine, migration: data.plan }),
    ...(step.value !== undefined && {
      value: step.value,
      entered: enteredAfter(view.entered, step.value, at),
      tags: step.tags ?? [],
      accepts: step.accepts ?? [],
    }),
    actors: children ? actors.map((one) => ({ ...one, value: children[one.actor] ?? one.value })) : actors,
    timers: timers.sort((a, b) => a.at - b.at),
    batches: opensBatch ? [...view.batches, { batch: seq, status: "due" }] : view.batches,
    inputs: { count: view.inputs.count + 1, firstSeq: isMigration ? seq : view.inputs.firstSeq || seq, seq },
    ...(step.end && endWith(view, step.end)),
  };
}

function endWith({ run, seq, cancel }: MachineView, end: Omit<Outcome, "seq">): Changes {
  const cancelled =
    cancel &&
    ({ status: "cancelled", error: { code: "cancelled", message: `Cancelled by ${cancel.by}.` } } as const);
  const outcome = { ...end, ...cancelled, seq: run.outcome?.seq ?? seq };
  return { run: { ...run, outcome }, actors: [], timers: [], accepts: [], startAt: null };
}

/** `before` is the view before the kernel's part of it moved on. */
export function changesOf(view: MachineView, event: Placed, before: MachineView): Changes {
  const { type, data, at } = event;
  const { run, actors, batches } = view;
  const change = (isMeant: (actor: LiveActor) => boolean, fields: Partial<LiveActor>): Changes => ({
    actors: actors.map((one) => (isMeant(one) ? { ...one, ...fields } : one)),
  });
  const changeActor = (key: string | undefined, fields: Partial<LiveActor>): Changes =>
    change(({ actor }) => actor === key, fields);
  const changeBatch = (batch: number | undefined, fields: Partial<Batch>): Changes => ({
    batches: batches.map((one) => (one.batch === batch ? { ...one, ...fields } : one)),
  });
  const warn = (message: string): Changes => ({
    warnings: [...view.warnings, message].slice(-MOST_WARNINGS),
  });
  const asked = "call" in data ? batches.find((one) => callIdOf(one) === data.call)?.batch : undefined;

  switch (type) {
    case "run.started": {
      const {
        machine,
        input,
        startAt = at,
        settings,
        context,
        senderIsOwner,
        isVisitor,
        lane,
        deliverTo,
      } = data;
      return {
        machine,
        input,
        startAt,
        run: { ...run, settings, context, senderIsOwner, isVisitor, lane, deliverTo },
      };
    }
    case "settings.changed":
      return { run: { ...run, settings: { ...run.settings, ...data.changes } } };
    case "run.forked":
      return {
        ...forked(view, at - (data.asOf ?? before.at)),
        // As with an agent, whoever waits for the original does not hear of its fork.
        run: { ...run, deliverTo: undefined, settings: { ...run.settings, ...data.changes } },
      };
    case "run.cancelled":
      return {
        ...endWith({ ...view, cancel: data }, { status: "cancelled" }),
        cancel: data,
        isStopped: true,
        compensating: data.force ? [] : view.compensating,
        ...(view.failure && nextOutcome(view)),
      };
    case "machine.failed": {
      const { batch, index, ...failure } = data;
      if (view.isStopped) return undefined;
      return {
        ...changeBatch(batch, { status: "again", done: index }),
        failure: view.failure ?? { ...failure, seq: view.seq },
      };
    }
    case "run.retried":
      return { ...nextOutcome(view), held: view.held, actors: actors.map(withoutFailedCheck) };
    case "run.ended":
      return { ended: true };
    case "warning.raised":
      return warn(data.message);
    case "event.deferred":
      return { deferred: [...view.deferred, { ...data, seq: view.seq }] };
    case "event.refused":
      return {
        ...warn(data.error.message),
        deferred: view.deferred.map((one) => (one.seq === data.of ? { ...one, error: data.error } : one)),
      };
    case "delivery.failed":
    case "run.delivered": {
      const longWait = "longWait" in data && data.longWait;
      return { delivery: { ...deliveryAfter(deliveryOf(view), event), longWait } };
    }
    case "delivery.due":
      return { delivery: { ...deliveryOf(view), longWait: false, retryAt: null } };

    case "actions.started":
      return changeBatch(data.batch, { status: "started" });
    case "actions.skipped":
      // In format 2 this followed an action that threw, and did not say which. A retry asks.
      if (view.failure && !view.image)
        return changeBatch(data.batch, { status: "unknown", names: "the actions that failed" });
      return withoutBatch(view, data.batch);
    case "actions.finished":
      return withoutBatch(view, data.batch);

    case "actor.started":
      return changeActor(data.actor, { started: data });
    case "actor.postponed":
      return changeActor(data.actor, { started: undefined });
    case "tool.checked": {
      const { approved } = actors.find(({ actor }) => actor === data.call) ?? {};
      return changeActor(data.call, {
        checked: { deny: data.deny, ask: data.ask, error: data.error },
        ...(data.arguments && { arguments: data.arguments }),
        ...(voidsApproval(data, approved) && { approved: undefined }),
      });
    }
    case "tool.retrying":
      return changeActor(data.call, { retry: { attempt: data.attempt, retryAt: data.retryAt } });
    case "approval.requested":
      if (asked !== undefined) return changeBatch(asked, { status: "unknown", names: data.tool });
      return {
        ...changeActor(data.call, { question: { ...data, at } }),
        held: view.held.filter((event) => event !== heldResultOf(view, data.call)),
      };
    case "approval.denied":
      if (asked !== undefined) return withoutBatch(view, asked);
      return changeActor(data.call, { denial: { by: data.by, reason: data.reason } });
    case "approval.granted": {
      if (asked !== undefined) return changeBatch(asked, { status: "again" });
      const { question, hasResult } = actors.find(({ actor }) => actor === data.call) ?? {};
      const granted = {
        question: undefined,
        started: undefined,
        ...(hasResult && { run: undefined, hasResult: undefined }),
        approved: data.arguments ?? question?.input,
        ...(data.arguments && { arguments: data.arguments, checked: undefined }),
      };
      const always = data.always && question ? [question.tool] : [];
      return { ...changeActor(data.call, granted), alwaysAllowed: [...view.alwaysAllowed, ...always] };
    }

    case "child.spawned": {
      const { spent } = actors.find(({ actor }) => actor === data.label) ?? {};
      return {
        // A fork's retry still has the first try's start, which would say that this child exists already.
        ...changeActor(data.label, {
          run: data.run,
          started: undefined,
          spent: undefined,
          hasResult: undefined,
        }),
        usage: spent ? withoutChildUsage(view.usage, spent) : view.usage,
      };
    }
    case "child.compensating":
      return { compensating: [...view.compensating, data.run] };
    case "child.finished":
      return {
        actors: actors.map((one) =>
          one.run === data.run
            ? { ...one, hasResult: true, ...(one.kind === "run" && { spent: data.spent }) }
            : one,
        ),
        compensating: view.compensating.filter((id) => id !== data.run),
        ...(data.status === "failed" &&
          !actors.some((one) => one.run === data.run) &&
          warn(
            `The child run ${data.run} has failed, and may not have undone its work. Retry it, or cancel it.`,
          )),
        usage: addChildUsage(view.usage, data.spent),
      };
    default:
      return undefined;
  }
}

/** A failure has been delivered, or is given up, and the run's next outcome gets a delivery of its own. */
function nextOutcome({ retries }: MachineView): Changes {
  return { failure: undefined, held: [], ended: false, delivery: undefined, retries: retries + 1 };
}

function withoutBatch({ batches, image }: MachineView, batch: number): Changes {
  const { [batch]: _done, ...work } = image?.work ?? {};
  return { batches: batches.filter((one) => one.batch !== batch), image: image && { ...image, work } };
}

/** A hook that failed may have been mended. */
function withoutFailedCheck(actor: LiveActor): LiveActor {
  return actor.checked?.error === undefined ? actor : { ...actor, checked: undefined };
}

/** A fork's timers have the time left that they had. It asks again what was asked, and its parent keeps the agents at work. */
function forked({ actors, timers, batches }: MachineView, laterMs: number): Changes {
  const settle = (one: LiveActor): LiveActor => ({
    ...withoutFailedCheck(one),
    question: undefined,
    denial: undefined,
    ...(one.run !== undefined &&
      !one.hasResult && {
        run: undefined,
        isRepeat: undefined,
        started: { actor: one.actor, effect: "unsafe" },
      }),
  });
  return {
    actors: actors.map(settle),
    timers: timers.map((timer) => ({ ...timer, at: timer.at + laterMs })),
    batches: batches.map((one) => (one.status === "unknown" ? { ...one, status: "started" } : one)),
    alwaysAllowed: [],
    compensating: [],
  };
}
