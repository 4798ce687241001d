/** Makes the image of a tree after a step. Only the actors that the step has touched are encoded again. */

import type { AnyActorRef, AnyMachineSnapshot } from "xstate";
import { SHORTEST_NAMED } from "../kernel/secrets.js";
import type { Image, SavedActor, SavedTimer, SavedWork } from "./image.js";
import { isCall } from "./logic.js";
import { pathOf, shapeOf } from "./shapes.js";
import { decode } from "./stored/decode.js";
import { Encoder, type Losses, packCopy } from "./stored/encode.js";
import { put, redacted } from "./stored/nodes.js";
import type { ActorTree, Macrostep, Member, PendingTimer } from "./tree.js";
import type { Work } from "./work.js";
import { activeNodes, setSnapshot } from "./xstate-internals.js";

/** XState keeps a finished child until it is stopped, which would make each event cost more than the last. */
const FINISHED_CHILDREN = 100;

export interface Captured {
  image: Image;
  /** The path of an instance that this step has made, and that only its code can make again. */
  newInstance: string | undefined;
}

const references = new WeakMap<object, string[]>();
const savedChildren = new WeakMap<object, NonNullable<SavedActor["children"]>>();

/** `losses` are those of the real result that the step has seen. It throws for a value that is nested too deep. */
export function capture(
  tree: ActorTree,
  macrostep: Macrostep,
  before: Image | undefined,
  losses?: Losses,
): Captured {
  const { memory, code } = tree;
  const changed = new Map<string, Member>();
  for (const member of before
    ? [...macrostep.touched.keys(), ...tree.unsaved]
    : [tree.root, ...tree.members.values()])
    changed.set(member.key, member);
  const actors = { ...before?.actors };
  let newInstance: string | undefined;

  function nameOf(value: object): string | undefined {
    const member = tree.memberOf(value);
    if (member && !actors[member.key] && !changed.has(member.key)) changed.set(member.key, member);
    if (member && !tree.members.has(member.key)) tree.stopped.set(member.key, member.actor);
    return tree.nameOf(value);
  }

  function saved<Part extends object>(make: (encoder: Encoder) => Part): Part & { opaque?: string } {
    const encoder = new Encoder(code.names, { refs: { nameOf }, memory, losses, seq: macrostep.seq });
    const part = withoutUndefined({ ...make(encoder), opaque: encoder.opaque });
    references.set(part, [...encoder.actors]);
    return part;
  }

  function savedActor(member: Member): SavedActor {
    const { key, actor, kind } = member;
    const hasStopped = (key !== "" && !tree.members.has(key)) || undefined;
    if (kind === "machine") dropOldChildren(tree, member);
    return saved((encoder) => {
      const live = actor.getSnapshot();
      const { status, value, context, output, error } = live;
      const fields = kind === "machine" ? { status, value, context, output, error } : live;
      const snapshot = encoder.encode(withoutUndefined(fields), key || code.id, "state");
      // From here on the machine must see what it would see after a restart.
      if (encoder.hasConverted)
        setSnapshot(actor, { ...live, ...(decode(snapshot, code.names, { refs: tree, memory }) as object) });
      newInstance ??= encoder.newInstance;
      member.origin ??= originOf(tree, member, nameOf);
      const {
        invoke,
        logic = invoke || !member.parent || hasStopped ? undefined : opaqueLogic(member, encoder),
      } = member.origin;
      return { hasStopped, ...member.origin, logic, ...(live.machine && statesOf(live, nameOf)), snapshot };
    });
  }

  const isAlive = (key: string): boolean => key === "" || tree.members.has(key);
  for (const [key, member] of changed) if (isAlive(key)) actors[key] = savedActor(member);

  const timers: Image["timers"] = {};
  for (const [id, timer] of tree.timers) {
    const old = timer.isUnsaved ? undefined : before?.timers[id];
    timer.isUnsaved = false;
    timers[id] =
      old && old.isShadowed === timer.isShadowed
        ? old
        : saved((encoder) => savedTimer(id, timer, encoder, nameOf));
  }

  const work: Image["work"] = { ...before?.work };
  for (const [batch, items] of tree.work) {
    const old = work[batch] ?? [];
    // An action's name is part of its path, so that a second run under other code cannot take one action for another.
    const save = (item: Work, at: number): SavedWork =>
      saved((encoder) => ({
        work: encoder.encode(
          "inline" in item && item.inline ? withoutUndefined({ ...item, exec: undefined }) : item,
          `${"name" in item ? item.name : item.is}#${at}`,
          "state",
        ),
      }));
    if (items.length > old.length) work[batch] = [...old, ...items.slice(old.length).map(save)];
  }

  const kept = new Set<string>();
  const keep = (key: string | null | undefined): void => {
    if (key == null || isAlive(key) || kept.has(key)) return;
    kept.add(key);
    const member = changed.get(key);
    if (member) actors[key] = savedActor(member);
    if (actors[key]) keepRelatives(actors[key]);
  };
  const keepRelatives = (part: SavedActor | SavedTimer | SavedWork): void => {
    referencesOf(part).forEach(keep);
    if ("source" in part) keep(part.source);
    if ("kind" in part) [part.parent, ...Object.values(part.children ?? {})].forEach(keep);
  };
  for (const key of Object.keys(actors)) if (isAlive(key)) keepRelatives(actors[key] as SavedActor);
  [...Object.values(timers), ...Object.values(work).flat()].forEach(keepRelatives);
  for (const key of Object.keys(actors)) if (!isAlive(key) && !kept.has(key)) delete actors[key];

  for (const key of tree.stopped.keys()) if (!kept.has(key)) tree.stopped.delete(key);
  tree.unsaved.clear();
  return { image: { code: code.digest, actors, timers, work }, newInstance };
}

type NameOf = (value: object) => string | undefined;

function withoutUndefined<Fields extends object>(fields: Fields): Fields {
  const kept = {} as Fields;
  for (const key of Object.keys(fields) as (keyof Fields & string)[])
    if (fields[key] !== undefined) put(kept as Record<string, unknown>, key, fields[key]);
  return kept;
}

function referencesOf(part: object): string[] {
  const known = references.get(part);
  if (known) return known;
  const found: string[] = [];
  JSON.stringify(part, (key, node) => {
    if (node?.$ === "actor") found.push(node.v);
    return key === "cause" && "json" in Object(node) ? undefined : node;
  });
  references.set(part, found);
  return found;
}

/** What stays the same for an actor's whole life. */
function originOf(tree: ActorTree, member: Member, nameOf: NameOf): NonNullable<Member["origin"]> {
  const { actor, kind, parent, src, logic, systemId, syncSnapshot } = member;
  const names = { id: actor.id, session: actor.sessionId, kind };
  // A key may be a secret, which need not be known again.
  const initialKeys =
    kind === "machine"
      ? JSON.parse(withoutSecrets(JSON.stringify(member.initialKeys ?? {}), tree))
      : undefined;
  if (!parent) return { initialKeys, ...names };
  const snapshot = parent.getSnapshot() as AnyMachineSnapshot;
  const isInvoke = (one: { id: string; src: unknown }): boolean => one.id === actor.id && one.src === src;
  const owner = activeNodes(snapshot).find((node) => node.invoke.some(isInvoke));
  const invoke = owner && { state: pathOf(owner), index: owner.invoke.findIndex(isInvoke) };
  const named = Object.entries(snapshot.machine?.implementations.actors ?? {}).find(
    ([, one]) => one === logic,
  );
  const path = tree.code.paths.get(logic);
  const usesEvent = owner && isCall(kind) && typeof owner.invoke.find(isInvoke)?.input === "function";
  const cause = kind === "machine" ? member.input : usesEvent ? member.cause : undefined;
  return {
    parent: nameOf(parent),
    ...names,
    invoke,
    systemId,
    initialKeys,
    logic: invoke ? undefined : named ? { name: named[0] } : path === undefined ? undefined : { path },
    syncSnapshot: syncSnapshot || undefined,
    cause: cause === undefined ? undefined : packCopy(cause, tree.code.names, { refs: tree }),
  };
}

function opaqueLogic({ key, logic }: Member, encoder: Encoder): SavedActor["logic"] {
  return { opaque: encoder.encodeOpaque(logic, `the logic of ${key}`) };
}

function statesOf(
  snapshot: AnyMachineSnapshot,
  nameOf: NameOf,
): Pick<SavedActor, "states" | "history" | "children"> {
  const { machine, historyValue = {} } = snapshot;
  const live = snapshot.children as Record<string, AnyActorRef | undefined>;
  // XState makes a new object whenever its children change.
  const children =
    savedChildren.get(live) ??
    Object.fromEntries(Object.entries(live).map(([id, child]) => [id, (child && nameOf(child)) ?? null]));
  savedChildren.set(live, children);
  const history = Object.entries(historyValue).map(([id, nodes]) => [
    pathOf(machine.getStateNodeById(id)),
    nodes.map(pathOf),
  ]);
  return {
    states: Object.fromEntries(activeNodes(snapshot).map((node) => [pathOf(node), shapeOf(node)])),
    history: history.length > 0 ? Object.fromEntries(history) : undefined,
    children,
  };
}

function savedTimer(id: string, timer: PendingTimer, encoder: Encoder, nameOf: NameOf): SavedTimer {
  const { source, target, event, sendId, isShadowed } = timer;
  const isIt = ({ eventType }: { eventType: string }): boolean => eventType === sendId;
  const node = sendId?.startsWith("xstate.after.")
    ? activeNodes(source.getSnapshot()).find(({ after }) => after.some(isIt))
    : undefined;
  return {
    source: nameOf(source) ?? "",
    target: encoder.encode(target, `the target of timer ${id}`, "state"),
    ...(node
      ? { after: { state: pathOf(node), delay: String(node.after.find(isIt)?.delay) }, event: null }
      : { event: encoder.encode(event, `the event of timer ${id}`, "state"), sendId }),
    isShadowed,
  };
}

function dropOldChildren(tree: ActorTree, { actor }: Member): void {
  const snapshot = actor.getSnapshot() as AnyMachineSnapshot;
  const all = Object.entries((snapshot.children ?? {}) as Record<string, AnyActorRef | undefined>);
  if (all.length <= 2 * FINISHED_CHILDREN) return;
  const finished = all.filter(
    ([, child]) => child?.getSnapshot().status !== "active" && (!child || tree.memberOf(child)),
  );
  // Dropped in batches, so that most events leave the children as they are.
  if (finished.length <= 2 * FINISHED_CHILDREN) return;
  const dropped = new Set(finished.slice(0, -FINISHED_CHILDREN));
  setSnapshot(actor, {
    ...snapshot,
    children: Object.fromEntries(all.filter((one) => !dropped.has(one))),
  } as never);
}

function withoutSecrets(text: string, { code }: ActorTree): string {
  const parts = text.length < SHORTEST_NAMED ? undefined : code.names.secrets.finder().split(text);
  return parts ? redacted(parts) : text;
}
