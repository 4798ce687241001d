/** A run's actors. They are XState's own, cut off from the world: events go in, and what would come out is only noted. */

import {
  type AnyActorLogic,
  type AnyActorRef,
  type AnyEventObject,
  type AnyMachineSnapshot,
  type AnyStateMachine,
  createActor,
  type InspectionEvent,
  type Snapshot,
  type UnknownAction,
} from "xstate";
import { LIMITS } from "../base/limits.js";
import { clip } from "../base/text.js";
import type { ActorKind, Taken } from "./events.js";
import type { KeyTree, SavedActor } from "./image.js";
import { placeOf } from "./inline-actions.js";
import { kindOf, type Post, postOf, runsInFold } from "./logic.js";
import type { Registered } from "./registry.js";
import { keysOf, pathOf } from "./shapes.js";
import { packInput } from "./stored/encode.js";
import { Memory, type Refs } from "./stored/names.js";
import { copy } from "./values.js";
import type { Work } from "./work.js";
import {
  type Action,
  type Origin,
  originOf,
  type Relay,
  reroute,
  runActions,
  STOP,
  takeOver,
} from "./xstate-internals.js";

export interface Member extends Origin {
  /** The name that the log knows it by. The root's is empty. */
  key: string;
  actor: AnyActorRef;
  kind: ActorKind;
  depth: number;
  tree: ActorTree;
  /** The event that its parent was taking when it was made. */
  cause?: AnyEventObject;
  initialKeys?: KeyTree;
  /** The part of its image that never changes. */
  origin?: Omit<SavedActor, "snapshot">;
}

export interface PendingTimer {
  source: AnyActorRef;
  target: AnyActorRef;
  event: AnyEventObject;
  ms: number;
  /** What `cancel` names it by. */
  sendId: string | undefined;
  /** As in XState, it can no longer be cancelled once another with its `sendId` has been set or has fired. */
  isShadowed?: true;
  /** The image has it under another delay. */
  isUnsaved?: boolean;
}

/** What has happened so far in answer to one event. */
export interface Macrostep {
  seq: number;
  /** Each actor that has started or had a message, with its snapshot before that. None: it has started. */
  touched: Map<Member, Snapshot<unknown> | undefined>;
  timers: Set<string>;
  cancelled: string[];
  work: Work[];
  taken: Taken[];
  /** Actors whose `cause` is not known until their parent's microstep has ended. */
  uncaused: Member[];
  /** A transition of the root has been taken. */
  isTaken: boolean;
  /** The limit that the machine has run into. */
  runaway?: string;
}

/** The event by which a stand-in gets the real actor's snapshot. */
const UPDATE = "refold.update";
/** The event by which a migration starts what is missing. */
const RUN = "refold.run";
const MOST_TAKEN = 100;
const NAME_CHARS = 100;

export class ActorTree implements Refs {
  /** Those that are alive, by key. */
  readonly members = new Map<string, Member>();
  readonly timers = new Map<string, PendingTimer>();
  /** Real actors, with the member that stands in for each. */
  readonly standIns = new WeakMap<object, Member>();
  /** Those that have stopped, and that some value still refers to. */
  readonly stopped = new Map<string, AnyActorRef>();
  /** By batch. */
  readonly work = new Map<number, Work[]>();
  /** Those that differ from their image, though no step has touched them. */
  readonly unsaved = new Set<Member>();
  /** Takes what a listener, a call or an action sends to a member. */
  onSend: Relay | undefined;
  root!: Member;
  readonly #byActor = new WeakMap<object, Member>();
  #deliver!: Relay;
  #macrostep: Macrostep | undefined;
  #counts = new Map<string, number>();
  /** Set while an image is restored, to the names of the next actor. */
  #restoring: { key: string; sessionId: string } | undefined;

  constructor(
    readonly code: Registered,
    private readonly rootId: string,
    readonly memory = new Memory(),
  ) {}

  get snapshot(): AnyMachineSnapshot {
    return this.root.actor.getSnapshot();
  }

  memberOf(actor: object): Member | undefined {
    return this.#byActor.get(actor);
  }

  nameOf(value: object): string | undefined {
    return (this.#byActor.get(value) ?? this.standIns.get(value))?.key;
  }

  find(key: string): AnyActorRef | undefined {
    return this.members.get(key)?.actor ?? (key === "" ? this.root.actor : this.stopped.get(key));
  }

  /** Runs `act`, which sends the event `seq` on its way. */
  takeMacrostep(seq: number, act: () => void): Macrostep {
    const macrostep: Macrostep = {
      seq,
      touched: new Map(),
      timers: new Set(),
      cancelled: [],
      work: [],
      taken: [],
      uncaused: [],
      isTaken: false,
    };
    this.#macrostep = macrostep;
    this.#counts = new Map();
    try {
      act();
    } finally {
      this.#macrostep = undefined;
    }
    for (const { key, actor } of macrostep.touched.keys())
      if (actor.getSnapshot().status !== "active") this.members.delete(key);
    return macrostep;
  }

  createRoot(logic: AnyActorLogic, options: { input?: unknown; snapshot?: Snapshot<unknown> }): AnyActorRef {
    const actor = createActor(logic, {
      ...options,
      id: this.rootId,
      inspect: (event) => this.#inspect(event),
    });
    // With no one to tell, XState would throw the machine's error at the process.
    actor.subscribe({ error() {} });
    return actor;
  }

  /** Runs `restore` with the actor of these names about to be created or started. Nothing is sent or noted meanwhile. */
  quietly<Result>(names: { key: string; sessionId: string }, restore: () => Result): Result {
    this.#restoring = names;
    try {
      return restore();
    } finally {
      this.#restoring = undefined;
    }
  }

  send(from: string | undefined, to: string, event: AnyEventObject): void {
    const target = this.members.get(to)?.actor;
    if (target) this.#deliver(from === undefined ? undefined : this.find(from), target, event);
  }

  update(key: string, fields: object): void {
    this.send(undefined, key, { type: UPDATE, fields });
  }

  run(actions: UnknownAction[]): void {
    this.send(undefined, "", { type: RUN, actions });
  }

  /** Real actors and actions may still hold this tree's refs, so those show the snapshots of the tree that follows it. */
  giveWayTo(next: ActorTree): void {
    for (const { key, actor } of [this.root, ...this.members.values()]) {
      const own = actor.getSnapshot.bind(actor);
      actor.getSnapshot = (): unknown => next.find(key)?.getSnapshot() ?? own();
    }
  }

  /** Forgets the work of all other batches. */
  keepWork(batches: readonly number[]): void {
    for (const batch of this.work.keys()) if (!batches.includes(batch)) this.work.delete(batch);
  }

  fire(id: string): void {
    const timer = this.timers.get(id);
    this.timers.delete(id);
    if (!timer) return;
    this.#shadow(timer);
    this.#relay(timer.source, timer.target, timer.event);
  }

  #inspect(event: InspectionEvent): void {
    // Outside a macrostep, these are the real actors behind the stand-ins.
    if (!this.#macrostep && !this.#restoring) return;
    if (event.type === "@xstate.actor") this.#adopt(event.actorRef as AnyActorRef);
    if (event.type !== "@xstate.microstep" || !this.#macrostep) return;
    this.#countMicrostep();
    const macrostep = this.#macrostep;
    for (const member of macrostep.uncaused)
      if (member.parent === event.actorRef) member.cause ??= event.event;
    macrostep.uncaused = macrostep.uncaused.filter(({ cause }) => !cause);
    const actor = this.nameOf(event.actorRef) || undefined;
    for (const transition of event._transitions) {
      const { source, target, actions, eventType: on } = transition;
      macrostep.isTaken ||= actor === undefined && Boolean(target || actions.length > 0);
      const index = (on ? source.transitions.get(on) : source.always)?.indexOf(transition) ?? -1;
      if (index >= 0 && macrostep.taken.length < MOST_TAKEN)
        macrostep.taken.push({ actor, state: pathOf(source), on, index, to: target?.map(pathOf) });
    }
  }

  #adopt(actor: AnyActorRef): void {
    const origin = originOf(actor);
    const parent = origin.parent && this.memberOf(origin.parent);
    const { key, sessionId } = this.#restoring ?? this.#namesFor(origin);
    const member: Member = {
      key,
      actor,
      tree: this,
      kind: kindOf(origin.logic),
      depth: parent ? parent.depth + 1 : 0,
      ...origin,
    };
    this.#byActor.set(actor, member);
    if (parent && this.#macrostep) {
      // The entry into a machine's first states is no microstep.
      if (this.members.has(parent.key)) this.#macrostep.uncaused.push(member);
      else member.cause = { type: "xstate.init", input: parent.input };
    }
    if (!parent) {
      this.root = member;
      this.#deliver = reroute(actor.system, (...message) => this.#relay(...message), {
        schedule: (source, target, event, ms, sendId) =>
          this.#setTimer({ source, target, event, ms, sendId }),
        cancel: (source, sendId) => this.#cancelTimers(this.#timersOf(source, sendId)),
        cancelAll: (source) => this.#cancelTimers(this.#timersOf(source)),
      });
    }
    takeOver(actor, {
      sessionId,
      logic: this.#logicFor(member),
      onAction: (action) => this.#putOff(action, member),
      onEmit: (event, run) => {
        this.#macrostep?.work.push(
          parent ? { is: "action", name: "emit", actor, exec: run } : { is: "emit", event: copy(event) },
        );
      },
    });
    if (member.depth > LIMITS.actorDepth)
      this.#runAway(`nested its actors more than ${LIMITS.actorDepth} deep`);
    if (this.#macrostep && this.#count("actors") > LIMITS.microsteps) this.#runAway(TOO_MANY_ACTORS);
  }

  /** Names come from the event's `seq`, so they are the same in every replay and need no counter that lasts. */
  #namesFor({ parent, src, id, logic }: Origin): { key: string; sessionId: string } {
    // XState calls an invoke with no id after its state, as in 0.invoice.paying.
    const [, state] = /^\d+\.(?:.*\.)?(.*)/.exec(id ?? "") ?? [];
    const named = typeof src === "string" && !src.startsWith("xstate.invoke.") ? src : undefined;
    const name = clip((state === undefined ? id : undefined) ?? named ?? state ?? kindOf(logic), NAME_CHARS);
    return { key: parent ? this.#unique(`${name}:`) : "", sessionId: this.#unique("x:", "session") };
  }

  #unique(prefix: string, counter = prefix): string {
    const count = this.#count(counter);
    return `${prefix}${this.#macrostep?.seq}${count > 1 ? `-${count}` : ""}`;
  }

  #count(name: string): number {
    const count = (this.#counts.get(name) ?? 0) + 1;
    this.#counts.set(name, count);
    return count;
  }

  #logicFor(member: Member): AnyActorLogic {
    const { kind, logic: given } = member;
    const logic = kind === "machine" ? this.code.prepare(given as AnyStateMachine) : given;
    const own: AnyActorLogic = {
      getPersistedSnapshot: (snapshot, options) => logic.getPersistedSnapshot(snapshot, options),
      restoreSnapshot: (snapshot) => snapshot,
      getInitialSnapshot(scope, input) {
        const snapshot = logic.getInitialSnapshot(scope, input);
        if (kind === "machine") member.initialKeys = keysOf(snapshot.context);
        // As with a machine, a literal context would be shared by all runs.
        return kind === "transition" ? copy(snapshot) : snapshot;
      },
      start: (snapshot, scope) => {
        this.members.set(member.key, member);
        if (this.#restoring) return;
        this.#macrostep?.touched.set(member, undefined);
        if (this.members.size > LIMITS.actors + 1) this.#runAway(TOO_MANY_ACTORS);
        if (kind === "machine") logic.start?.(snapshot, scope);
        if (kind === "listener") this.#macrostep?.work.push({ is: "start", listener: member.actor });
      },
      transition: (snapshot, event, scope) => {
        if (this.#macrostep && !this.#macrostep.touched.has(member))
          this.#macrostep.touched.set(member, snapshot);
        if (kind !== "machine") this.#countMicrostep();
        if (event.type === RUN && event.actions)
          return runActions(logic as AnyStateMachine, snapshot, event.actions, scope);
        // A reducer's snapshot does not show that its actor has stopped.
        if (event.type === STOP) this.members.delete(member.key);
        return runsInFold(kind)
          ? logic.transition(snapshot, event, scope)
          : this.#standIn(member, snapshot, event);
      },
    };
    return Object.assign(Object.create(logic), own);
  }

  #standIn(member: Member, snapshot: Snapshot<unknown>, event: AnyEventObject): Snapshot<unknown> {
    if (event.type === UPDATE) return { ...snapshot, ...event.fields };
    const isStop = event.type === STOP;
    const listener = member.actor;
    if (member.kind === "listener")
      this.#macrostep?.work.push(
        isStop ? { is: "stop", listener } : { is: "message", listener, event: copy(event) },
      );
    if (member.kind === "run" && !isStop) this.#posting({ to: "", actor: member.key, event })();
    return isStop ? { ...snapshot, status: "stopped", output: undefined, error: undefined } : snapshot;
  }

  /** XState's own actions run in the step. Any other is noted. */
  #putOff(action: Action, { actor, kind, logic }: Member): Action {
    const { type: name, exec, info, params } = action;
    if (!exec || (name.startsWith("xstate.") && name !== "xstate.log")) return action;
    // Worked out in the step, so that a bug in it is the step's, and later code need not have it.
    const post = postOf(exec, info, params);
    if (post) return { ...action, exec: this.#posting(post) };
    const isNamed = kind === "machine" && (logic as AnyStateMachine).implementations.actions[name] === exec;
    const work: Work = {
      is: "action",
      name,
      actor,
      context: info.context,
      event: info.event,
      params,
      ...(!isNamed && { exec, inline: placeOf(this.code, exec) }),
    };
    return { ...action, exec: () => void this.#macrostep?.work.push(work) };
  }

  /** Returns what notes the post. It throws at once for an event that cannot be stored. */
  #posting(post: Post): () => void {
    packInput(post.event, "event", this.code.names);
    return () => void this.#macrostep?.work.push({ is: "post", ...copy(post) });
  }

  #relay(source: AnyActorRef | undefined, target: AnyActorRef, event: AnyEventObject): void {
    if (this.#restoring || this.#macrostep?.runaway) return;
    const deliver = (): void => this.#deliver(source, target, event);
    const isMember = this.memberOf(target) !== undefined;
    if (isMember && !this.#macrostep) this.onSend?.(source, target, event);
    // An actor of another system is part of the world.
    else if (!isMember && this.#macrostep)
      this.#macrostep.work.push({
        is: "action",
        name: "sendTo",
        actor: source ?? this.root.actor,
        exec: deliver,
      });
    else deliver();
  }

  #setTimer(timer: PendingTimer): void {
    const id = this.#unique("", "timer");
    this.#shadow(timer);
    this.timers.set(id, timer);
    this.#macrostep?.timers.add(id);
    if (this.timers.size > LIMITS.timers) this.#runAway(`has more than ${LIMITS.timers} timers at once`);
  }

  #shadow({ source, sendId }: PendingTimer): void {
    if (sendId === undefined) return;
    for (const timer of this.timers.values())
      if (timer.source === source && timer.sendId === sendId) timer.isShadowed = true;
  }

  #timersOf(source: AnyActorRef, sendId?: string): string[] {
    const isMeant = (timer: PendingTimer): boolean =>
      timer.source === source && !timer.isShadowed && (sendId === undefined || timer.sendId === sendId);
    return [...this.timers].filter(([, timer]) => isMeant(timer)).map(([id]) => id);
  }

  #cancelTimers(ids: string[]): void {
    for (const id of ids) {
      this.timers.delete(id);
      if (!this.#macrostep?.timers.delete(id)) this.#macrostep?.cancelled.push(id);
    }
  }

  #countMicrostep(): void {
    if (this.#macrostep?.runaway || this.#count("microsteps") > LIMITS.microsteps)
      this.#runAway(
        `took more than ${LIMITS.microsteps} transitions on one event. Look for a loop of \`always\`, \`raise\` or \`sendTo\``,
      );
  }

  /** XState makes an actor's error of the throw. No `onError` can take it, since nothing more is delivered. */
  #runAway(what: string): never {
    if (this.#macrostep) this.#macrostep.runaway ??= `The machine ${what}.`;
    throw new Error(this.#macrostep?.runaway);
  }
}

const TOO_MANY_ACTORS = `has more than ${LIMITS.actors} actors at once. Spawn them in batches`;
