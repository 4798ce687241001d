import { type AnyMachineSnapshot, type AnyStateMachine, initialTransition } from "xstate";
import type { EndStatus } from "../../kernel/events.js";
import type { Charts } from "./charts.js";
import type { MachineEvent } from "./machine-event.js";
import { transition } from "./transition.js";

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

/** Offers the signal to every active machine. Undefined: none of them accepts it. */
export function move(charts: Charts, stack: Stack, signal: MachineEvent): Moved | undefined {
  const stepped = stack.map((snapshot) => transition(snapshot, signal));
  let accepted = stepped.some(Boolean);

  // A child lives as long as its parent stays in one state.
  const leaver = stack.findIndex((before, depth) => stepped[depth] && stepped[depth].value !== before.value);
  const depth = leaver < 0 ? stack.length : leaver + 1;
  const next = stack.slice(0, depth).map((snapshot, index) => stepped[index] ?? snapshot);
  const ended = stepped.slice(depth).filter((child): child is AnyMachineSnapshot => child?.status === "done");

  const { child, childStartsOn } = metaOf(next.at(-1));
  if (child && childStartsOn === signal.type) {
    const initial = initialOf(charts, child);
    next.push(transition(initial, signal) ?? initial);
    accepted = true;
  }
  return accepted ? { stack: next, states: statesOf([...next, ...ended]) } : undefined;
}
