import type { AnyStateNode, AnyTransitionDefinition } from "xstate";
import { CHARTS } from "../../src/agent/charts/charts.js";
import { replace } from "./host.js";

function transitionsOf(node: AnyStateNode): [AnyTransitionDefinition, string][] {
  const own = [...node.transitions.values()].flat().map((transition): [AnyTransitionDefinition, string] => {
    const guard = transition.guard ? ` [${transition.guard}]` : "";
    const target = transition.target ? ` -> ${transition.target.map(({ key }) => key)}` : "";
    return [transition, `${node.id}: ${transition.eventType}${guard}${target}`];
  });
  return [...own, ...Object.values(node.states).flatMap(transitionsOf)];
}

const NAMES = new Map(Object.values(CHARTS).flatMap((machine) => transitionsOf(machine.root)));

/** Every transition that the machines define. Each guarded branch is one. */
export const TRANSITIONS = [...NAMES.values()];

/** Adds to `taken` each transition that a machine takes while `folding` runs. */
export async function noting<T>(taken: Set<string>, folding: () => Promise<T>) {
  const watched = (machine) => (real) => (snapshot, event) => {
    const chosen = real.call(machine, snapshot, event);
    for (const transition of chosen) taken.add(NAMES.get(transition));
    return chosen;
  };
  const undo = Object.values(CHARTS).map((machine) =>
    replace(machine, "getTransitionData", watched(machine)),
  );
  try {
    return await folding();
  } finally {
    for (const restore of undo) restore();
  }
}
