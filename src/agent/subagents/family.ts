import { codeOf } from "../../errors.js";
import type { Store } from "../../store/store.js";
import { type Budget, budgetLeftFor, hasBudget, type Relatives } from "../models/spending.js";
import { loadRun } from "../reducer.js";
import { type RunResult, resultOf } from "../result.js";
import type { RunState } from "../state.js";

/** Undefined: the run has been deleted, or is a child that is only about to be stored. */
export function stateIfAny(store: Store, id: string): Promise<RunState | undefined> {
  return loadRun(store, id).then(
    ({ state }) => state,
    (error) => (codeOf(error) === "run_not_found" ? undefined : Promise.reject(error)),
  );
}

/** The run's live children and theirs. Those in `known` are not read again. */
async function descendantsOf(
  store: Store,
  { children }: RunState,
  known: RunState[] = [],
): Promise<RunState[]> {
  const found: RunState[] = [];
  for (const { run: id } of children) {
    const child = known.find(({ run }) => run.id === id) ?? (await stateIfAny(store, id));
    if (child) found.push(child, ...(await descendantsOf(store, child, known)));
  }
  return found;
}

/** The run's parent, then that one's, and so on. */
export async function ancestorsOf(store: Store, { ties }: RunState): Promise<RunState[]> {
  const parent = ties.parent?.run === undefined ? undefined : await stateIfAny(store, ties.parent.run);
  return parent ? [parent, ...(await ancestorsOf(store, parent))] : [];
}

/** The runs that share a budget with this one, as their logs stand now. */
export async function relativesFor(store: Store, state: RunState): Promise<Relatives> {
  const line = [state, ...(await ancestorsOf(store, state))];
  const top = line.findLast(hasBudget);
  const family = top ? [...line, ...(await descendantsOf(store, top, line))] : [];
  return new Map(family.map((member) => [member.run.id, member]));
}

/** The budget for a fork of this run. A fork has no parent, so it takes along what the family leaves to the run. */
export async function inheritedBudget(store: Store, state: RunState): Promise<Budget> {
  const line = [state, ...(await ancestorsOf(store, state))];
  const family = [...line];
  // A finished child is no longer among its parent's descendants, so each ancestor is asked.
  for (const member of line) family.push(...(await descendantsOf(store, member, family)));
  return budgetLeftFor(state, new Map(family.map((member) => [member.run.id, member])));
}

/** The runs whose waits hold this one up: itself, or the sub-agents that it waits for, however deep. */
export async function waitersOf(store: Store, result: RunResult): Promise<RunResult[]> {
  const children = result.waitingFor.flatMap(({ runId }) => runId ?? []);
  if (children.length === 0) return result.status === "waiting" ? [result] : [];
  const found: RunResult[] = [];
  for (const id of children) {
    const child = await stateIfAny(store, id);
    if (child) found.push(...(await waitersOf(store, resultOf(child, []))));
  }
  return found;
}
