import { type AnyActorScope, type AnyMachineSnapshot, type AnyStateMachine, initialTransition } from "xstate";
import type { EndStatus } from "../events/shapes.js";
import type { Signal } from "../events/signal.js";
import type { Charts } from "./charts.js";

/** The active machines, outermost first. Each but the first is the child of the state before it. */
export type Stack = readonly AnyMachineSnapshot[];

/** What a state's `meta` may say. */
export interface StateMeta {
  effect?: string;
  waitsFor?: string;
  child?: string;
  childStartsOn?: string;
  status?: EndStatus;
}

export interface Moved {
  stack: Stack;
  /** Each active machine's state, and that of a machine which this very event ended. */
  states: Record<string, string>;
}

/** XState's own `transition()` builds an actor for each call. Pure machines need none. */
const inert = {
  self: {},
  defer: () => {},
  actionExecutor: () => {},
  system: { _sendInspectionEvent: () => {} },
} as unknown as AnyActorScope;

const initials = new WeakMap<AnyStateMachine, AnyMachineSnapshot>();

export function initialOf(charts: Charts, id: string): AnyMachineSnapshot {
  const machine = charts[id];
  if (!machine) throw new Error(`The run has no machine named ${id}.`);
  const initial = initials.get(machine) ?? initialTransition(machine)[0];
  initials.set(machine, initial);
  return initial;
}

export function metaOf(snapshot: AnyMachineSnapshot | undefined): StateMeta {
  return snapshot?.machine.states[snapshot.value]?.meta ?? {};
}

export function statesOf(stack: Stack): Record<string, string> {
  const states: Record<string, string> = {};
  for (const { machine, value } of stack) states[machine.id] = value;
  return states;
}

/** Where XState took each transition that has no action. It need not be asked twice. */
const arrivals = new WeakMap<object, AnyMachineSnapshot>();

function step(snapshot: AnyMachineSnapshot, signal: Signal): AnyMachineSnapshot | undefined {
  const { machine, status, context } = snapshot;
  const transition = status === "active" ? machine.getTransitionData(snapshot, signal)[0] : undefined;
  if (!transition || !(transition.target || transition.actions.length > 0)) return undefined;
  const arrival = arrivals.get(transition);
  if (arrival) return { ...arrival, context };
  const next = machine.transition(snapshot, signal, inert);
  if (transition.actions.length === 0 && next.context === context) arrivals.set(transition, next);
  return next;
}

/** Offers the signal to every active machine. Undefined: none of them accepts it. */
export function move(charts: Charts, stack: Stack, signal: Signal): Moved | undefined {
  const stepped = stack.map((snapshot) => step(snapshot, signal));
  let accepted = stepped.some(Boolean);

  // A child lives as long as its parent stays in one state.
  const leaver = stack.findIndex((before, depth) => stepped[depth] && stepped[depth].value !== before.value);
  const depth = leaver < 0 ? stack.length : leaver + 1;
  const next = stack.slice(0, depth).map((snapshot, index) => stepped[index] ?? snapshot);
  const ended = stepped.slice(depth).filter((child): child is AnyMachineSnapshot => child?.status === "done");

  const { child, childStartsOn } = metaOf(next.at(-1));
  if (child && childStartsOn === signal.type) {
    const initial = initialOf(charts, child);
    next.push(step(initial, signal) ?? initial);
    accepted = true;
  }
  return accepted ? { stack: next, states: statesOf([...next, ...ended]) } : undefined;
}
