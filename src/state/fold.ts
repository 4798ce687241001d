import { RefoldError } from "../errors.js";
import { type Draft, EVENTS } from "../events/index.js";
import type { Signal } from "../events/signal.js";
import type { Charts } from "./charts.js";
import type { Apply, Placed } from "./projection.js";
import { initialOf, metaOf, move, type Stack, statesOf } from "./stack.js";
import { VIEWS, type Views } from "./views/index.js";

/** All that is known of a run after `seq` events. */
export interface RunState extends Views {
  charts: Charts;
  stack: Stack;
  seq: number;
  at: number;
  /** Time with a driver at work: not waiting, crashed or asleep. */
  drivenMs: number;
}

export interface Folded {
  state: RunState;
  /** What the event records as its `state`. */
  states: Record<string, string>;
}

const viewNames = Object.keys(VIEWS) as (keyof Views)[];

/** For each type of event, the views that it bears on. */
const CASES = new Map<string, { name: keyof Views; apply: Apply<never> }[]>();
for (const name of viewNames) {
  for (const [type, apply] of Object.entries(VIEWS[name].on))
    CASES.set(type, [...(CASES.get(type) ?? []), { name, apply: apply as Apply<never> }]);
}

export function emptyState(charts: Charts): RunState {
  const views = Object.fromEntries(viewNames.map((name) => [name, VIEWS[name].initial])) as Views;
  return { ...views, charts, stack: [initialOf(charts, "run")], seq: 0, at: 0, drivenMs: 0 };
}

/** The state after one more event. It throws for a transition that no machine accepts. */
export function fold(before: RunState, event: Placed): Folded {
  const drivenMs = before.drivenMs + drivenSince(before, event);
  const moved =
    EVENTS[event.type].kind === "fact"
      ? { stack: before.stack, states: statesOf(before.stack) }
      : move(before.charts, before.stack, signalOf(before, event, drivenMs));
  if (!moved) {
    const where = Object.values(statesOf(before.stack)).join(" / ");
    throw new RefoldError("transition_refused", `No machine accepts ${event.type} in ${where}.`);
  }

  const state: RunState = { ...before, stack: moved.stack, seq: event.seq, at: event.at, drivenMs };
  for (const { name, apply } of CASES.get(event.type) ?? [])
    state[name] = apply(before[name] as never, event, before);
  return { state, states: moved.states };
}

export function accepts(state: RunState, draft: Draft): boolean {
  return move(state.charts, state.stack, signalOf(state, draft, state.drivenMs)) !== undefined;
}

function signalOf(state: RunState, { type, data }: Draft, drivenMs: number): Signal {
  const { ties } = state;
  const run = {
    settings: state.run.settings,
    drivenMs,
    isFinalized: state.run.outcome !== null,
    hasLiveChildren: ties.children.length > 0,
    hasAudience: Boolean(ties.session ?? ties.parent ?? ties.deliverTo),
    hasHadReply: state.turn.hasHadReply || ties.hadReply === true,
    hasUnreadMessages: state.transcript.unread.length > 0,
  };
  return { type, data, run } as Signal;
}

/** The gap before a claim, a fork or a parking had no driver, and a wait does not count even with one. */
function drivenSince(before: RunState, event: Placed): number {
  if (before.crashes.isParked || metaOf(before.stack.at(-1)).waitsFor) return 0;
  if (before.run.epoch === 0 || ["run.claimed", "run.forked", "run.parked"].includes(event.type)) return 0;
  return Math.max(0, event.at - before.at - (event.type === "run.slept" ? event.data.ms : 0));
}
