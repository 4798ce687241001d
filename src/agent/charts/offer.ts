/** What the agent's machines are offered, and what they would make of an event. */

import type { Draft } from "../events.js";
import type { RunState } from "../state.js";
import type { MachineEvent } from "./machine-event.js";
import { move } from "./stack.js";

/** An event with what its guards may know: the run just before it. */
export function machineEventOf(
  state: RunState,
  { type, data }: Draft,
  drivenMs = state.drivenMs,
): MachineEvent {
  const { ties } = state;
  const run = {
    settings: state.run.settings,
    drivenMs,
    isFinalized: state.run.outcome !== null,
    hasLiveChildren: state.children.length > 0,
    hasAudience: Boolean(ties.session ?? ties.parent ?? ties.deliverTo),
    hasHadReply: state.turn.hasHadReply || ties.hadReply === true,
    hasUnreadMessages: state.transcript.unread.length > 0,
  };
  return { type, data, run } as MachineEvent;
}

/** Where each machine would stand after the event. Undefined: none accepts it. */
export function statesAfter(state: RunState, draft: Draft): Record<string, string> | undefined {
  return move(state.charts, state.stack, machineEventOf(state, draft))?.states;
}

export function accepts(state: RunState, draft: Draft): boolean {
  return statesAfter(state, draft) !== undefined;
}
