/** Gives one event to a run's actors, and says what it led to. */

import type { AnyEventObject, AnyMachineSnapshot } from "xstate";
import type { ErrorCode } from "../base/error-codes.js";
import { codeOf, isError, messageOf, RefoldError, tryRead } from "../base/errors.js";
import { isSameJson } from "../base/json.js";
import type { Problem } from "../base/shapes.js";
import { clip } from "../base/text.js";
import type { Secrets } from "../kernel/secrets.js";
import { sha256 } from "../store/chain.js";
import { capture } from "./capture.js";
import { type Draw, deterministically } from "./determinism.js";
import { editImage, startingAt } from "./edit-image.js";
import type { Draft, Input, StartedActor, Step } from "./events.js";
import { contextIn, type Image } from "./image.js";
import { isMachine } from "./logic.js";
import { chartNameOf, type Registered } from "./registry.js";
import { type RunNames, restore } from "./restore.js";
import { nodeAt } from "./shapes.js";
import type { RealResult } from "./state.js";
import { Misfit, unpack } from "./stored/decode.js";
import { packCopy } from "./stored/encode.js";
import { Memory, type Names } from "./stored/names.js";
import { type Fields, isContainer, type Node, readable, type Stored } from "./stored/nodes.js";
import { diff } from "./stored/patch.js";
import { ActorTree, type Macrostep, type Member } from "./tree.js";
import { activeNodes } from "./xstate-internals.js";

const LOGGED_INPUT_CHARS = 1000;
const ERROR_CHARS = 10_000;
const STACK_CHARS = 4000;

export interface StepSite {
  /** The code that the run has after the step. */
  code: Registered;
  /** The actors before the step, and their image. A start has neither, and a migration needs no tree. */
  tree?: ActorTree;
  image?: Image;
  run: RunNames;
  /** The batch that takes the step's work. */
  batch: number;
  real?: RealResult;
  /** The event is a call's error, and the call is to be made again. */
  repeats?: boolean;
  /** It is a second run of a step of format 2, which needs no image. */
  isOld?: boolean;
  opaques?: Map<string, unknown>;
}

export interface TakenStep {
  /** It has no `patch` yet. After a step that has failed, the tree is of no more use. */
  step: Step;
  tree: ActorTree;
  image?: Image;
}

/** It throws a `Misfit` if a migration's code lacks something that the run keeps. */
export function takeStep(site: StepSite, event: Input): TakenStep {
  const prepared = prepare(site, event);
  const { tree, act } = prepared;
  let macrostep!: Macrostep;
  try {
    const draws = deterministically(event.at, event.data.step?.draws ?? [], () => {
      macrostep = tree.takeMacrostep(event.seq, act);
    });
    return tree.code.names.secrets.withOneFinder(() => describeStep(site, event, prepared, macrostep, draws));
  } catch (error) {
    const isUnhandled = event.type === "actor.failed" && !site.repeats && error === act.value;
    return {
      step: { failed: { ...failureOf(error, tree.code.names), isUnhandled: isUnhandled || undefined } },
      tree,
    };
  }
}

/** It throws if the step has failed. */
function describeStep(
  site: StepSite,
  event: Input,
  { tree, image: before }: Prepared,
  macrostep: Macrostep,
  draws: Draw[],
): TakenStep {
  if (macrostep.runaway) throw new RefoldError("machine_runaway", macrostep.runaway);
  const { status, error, output } = tree.snapshot;
  if (status === "error") throw error;
  if (event.type === "event.sent" && !macrostep.isTaken && status === "active")
    return { step: { ignored: true }, tree, image: site.image };

  if (macrostep.work.length > 0)
    tree.work.set(site.batch, [...(tree.work.get(site.batch) ?? []), ...macrostep.work]);
  const end = status === "done" && {
    status: "success" as const,
    output: packCopy(output, tree.code.names),
  };
  const repeated = site.repeats && tree.members.get((event.data as { actor: string }).actor);
  const step: Step = {
    draws,
    ...(end ? { end } : actorsAndTimersOf(tree, macrostep)),
    ...stateOf(tree, macrostep, event.type === "machine.migrated" || !site.image),
    ...(repeated && { repeated: startOf(repeated, repeated.actor.getSnapshot().input) }),
    actions: macrostep.work.length || undefined,
    taken: macrostep.taken,
    finished: finishedIn(tree, macrostep, before),
  };
  if (site.isOld)
    return { step: { ...withoutEmpty(step), value: stateOf(tree, macrostep, false).value }, tree };
  const { image, newInstance } = capture(tree, macrostep, before, site.real?.losses);
  if (newInstance && "output" in event.data && event.data.output.lossy) throw madeFromLossy(newInstance);
  return { step: withoutEmpty(step), tree, image };
}

function madeFromLossy(path: string): RefoldError {
  return new RefoldError(
    "invalid_value",
    `${path} cannot be stored, and a restart could not make it again from this call's result. List its class in classes.`,
  );
}

function withoutEmpty(step: Step): Step {
  const isSaid = ([name, part]: [string, unknown]): boolean =>
    name === "value" || (part !== undefined && !(isContainer(part) && Object.keys(part).length === 0));
  return Object.fromEntries(Object.entries(step).filter(isSaid));
}

/** Sends the event on its way. `value` is the result or the error that it has given the machine. */
type Act = (() => void) & { value?: unknown };

type Prepared = { tree: ActorTree; image?: Image; act: Act };

function prepare(site: StepSite, event: Input): Prepared {
  const { code, run, opaques = site.tree?.memory.opaques } = site;
  const { names } = code;
  // A run of format 2 gets its first image here.
  const image =
    site.image ??
    (site.tree && !site.isOld
      ? capture(
          site.tree,
          site.tree.takeMacrostep(event.seq, () => {}),
          undefined,
        ).image
      : undefined);
  if (event.type === "machine.started") {
    const tree = new ActorTree(code, run.id, new Memory(opaques));
    return { tree, act: () => tree.createRoot(code.machine, { input: unpack(run.input, names) }).start() };
  }
  if (event.type === "machine.migrated") return prepareMigration({ ...site, image, opaques }, event.data);
  const tree = site.tree as ActorTree;
  const act: Act = () =>
    feed(tree, event, site.repeats, (stored) => {
      act.value = site.real ? site.real.value : unpack(stored, names, { refs: tree });
      return act.value;
    });
  return { tree, image, act };
}

/** The run's actors are kept if they can go on in the new state. Otherwise the machine starts there. */
function prepareMigration(
  { code, run, image, opaques }: StepSite,
  { value, context }: Draft<"machine.migrated">["data"],
): Prepared {
  const { names } = code;
  if (!image || code.machine.resolveState({ value, context: {} }).status !== "active") {
    const tree = new ActorTree(code, run.id, new Memory(opaques));
    const kept = context ? unpack(context, names) : image && contextIn(image, names, { memory: tree.memory });
    return { tree, act: () => tree.createRoot(startingAt(code, value, kept), {}).start() };
  }
  const snapshot = {
    ...(image.actors[""]?.snapshot as Fields),
    value,
    ...(context && { context: context.json }),
  };
  for (const dropped: string[] = []; ; ) {
    const edited = editImage(code, image, value, snapshot as Node, dropped);
    try {
      const tree = restore(code, edited.image, run, opaques);
      return { tree, image: edited.image, act: () => tree.run(edited.starts) };
    } catch (error) {
      // To give a context that lacks a spawned actor which no longer fits is to give that actor up.
      const key = error instanceof Misfit ? error.actor : undefined;
      const isLeftOut =
        context && !JSON.stringify(context.json).includes(JSON.stringify({ $: "actor", v: key }));
      if (key === undefined || !isLeftOut || image.actors[key]?.invoke || dropped.includes(key)) throw error;
      dropped.push(key);
    }
  }
}

function feed(
  tree: ActorTree,
  { type, data }: Input,
  repeats: boolean | undefined,
  value: (stored: Stored) => unknown,
): void {
  switch (type) {
    case "event.sent":
      tree.send(undefined, "", value(data.event) as AnyEventObject);
      break;
    case "actor.sent":
      tree.send(data.from, data.to ?? "", value(data.event) as AnyEventObject);
      break;
    case "timer.fired":
      tree.fire(data.timer);
      break;
    case "actor.updated":
      tree.update(data.actor, value(data.snapshot) as object);
      break;
    case "actor.done":
      tree.update(data.actor, { status: "done", output: value(data.output), input: undefined });
      break;
    case "actor.failed":
      if (repeats) tree.update(data.actor, inputAnew(tree, data.actor));
      else tree.update(data.actor, { status: "error", error: value(data.error), input: undefined });
      break;
  }
}

/** What today's code gives an invoked call. A spawned one keeps its input. */
function inputAnew(tree: ActorTree, key: string): { input?: unknown } {
  const { parent, origin } = tree.members.get(key) ?? {};
  if (!parent || !origin?.invoke) return {};
  const { machine, context } = parent.getSnapshot() as AnyMachineSnapshot;
  const { input } = nodeAt(machine, origin.invoke.state)?.invoke[origin.invoke.index] ?? {};
  const event = unpack(origin.cause, tree.code.names, { refs: tree }) ?? { type: "refold.retried" };
  return { input: typeof input === "function" ? input({ context, event, self: parent }) : input };
}

function hasMoved(member: Member, { touched }: Macrostep): boolean {
  const before = touched.get(member) as AnyMachineSnapshot | undefined;
  return !before || !isSameJson(before.value, member.actor.getSnapshot().value);
}

/** The events that the active states have a transition for. A guard may still turn one down. */
export function acceptedBy(snapshot: AnyMachineSnapshot): string[] {
  const types = snapshot.status === "active" ? activeNodes(snapshot).flatMap((node) => node.ownEvents) : [];
  return [...new Set(types)].filter((type) => !type.startsWith("xstate."));
}

/** A thousand years. It stands for Infinity, which JSON lacks. */
const LONGEST_DELAY_MS = 1000 * 365 * 86_400_000;

function stateOf(
  tree: ActorTree,
  macrostep: Macrostep,
  isFirst: boolean,
): Pick<Step, "value" | "tags" | "accepts"> {
  const { root, snapshot } = tree;
  // With no message, the root is touched only by its start, and one that ends at once is never started.
  const isNews = hasMoved(root, macrostep) && (macrostep.touched.has(root) || snapshot.status !== "active");
  if (!isNews && !isFirst) return {};
  return { value: snapshot.value, tags: [...snapshot.tags], accepts: acceptedBy(snapshot) };
}

function actorsAndTimersOf(tree: ActorTree, macrostep: Macrostep): Step {
  const isAlive = ({ key }: Member): boolean => tree.members.has(key);
  const isNew = (member: Member): boolean => macrostep.touched.get(member) === undefined;
  const others = [...macrostep.touched.keys()].filter((member) => member !== tree.root);
  const moved = others.filter(
    (member) => member.kind === "machine" && isAlive(member) && hasMoved(member, macrostep),
  );
  return {
    children: Object.fromEntries(moved.map(({ key, actor }) => [key, actor.getSnapshot().value])),
    started: others
      .filter((member) => isNew(member) && isAlive(member))
      .map((member) => startOf(member, member.input)),
    stopped: others.filter((member) => !isNew(member) && !isAlive(member)).map(({ key }) => key),
    timers: [...macrostep.timers].map((timer) => {
      const { ms = 0, event } = tree.timers.get(timer) ?? {};
      return {
        timer,
        ms: Math.min(Math.max(Math.ceil(ms) || 0, 0), LONGEST_DELAY_MS),
        event: String(event?.type),
      };
    }),
    cancelled: macrostep.cancelled,
  };
}

function finishedIn(tree: ActorTree, macrostep: Macrostep, before: Image | undefined): Step["finished"] {
  return [...macrostep.touched.keys()].flatMap((member) => {
    const { key, logic, actor } = member;
    if (key === "" || tree.members.has(key) || !isMachine(logic) || !hasMoved(member, macrostep)) return [];
    const { status, value, context, output } = actor.getSnapshot();
    const { json } = packCopy({ status, value, context, output }, tree.code.names, { refs: tree });
    const patch = diff(before?.actors[key]?.snapshot, json as Node);
    const isShort = JSON.stringify(patch ?? null).length <= LOGGED_INPUT_CHARS;
    return { actor: key, machine: chartNameOf(tree.code, logic), value, ...(isShort && { patch }) };
  });
}

/** The input here is for people. The call's own is in the image. */
function startOf({ key: actor, kind, logic, tree }: Member, input: unknown): StartedActor {
  const json = input === undefined ? undefined : readable(packCopy(input, tree.code.names, { refs: tree }));
  const text = JSON.stringify(json) ?? "";
  const shown = text.length > LOGGED_INPUT_CHARS ? { inputDigest: sha256(text) } : { input: json };
  return { actor, kind, ...(isMachine(logic) && { machine: chartNameOf(tree.code, logic) }), ...shown };
}

/** refold's own errors keep their code. Any other is a `machine_error`. */
export function failureOf(error: unknown, { secrets }: Names): { error: Problem; stack?: string } {
  const isOwn = tryRead(() => (error as Error).name === "RefoldError");
  const code = (isOwn && (codeOf(error) as ErrorCode)) || "machine_error";
  const message = clip(secrets.forOutput().redact(messageOf(error)), ERROR_CHARS);
  return { error: { code, message }, stack: isOwn ? undefined : stackOf(error, secrets) };
}

export function stackOf(error: unknown, secrets: Secrets): string | undefined {
  return isError(error)
    ? tryRead(() => clip(secrets.forOutput().redact(error.stack as string), STACK_CHARS))
    : undefined;
}
