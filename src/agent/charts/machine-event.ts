import type { Draft, EventType } from "../events.js";
import type { Settings } from "../settings.js";

/** What a guard may know beyond the event and its machine's context: the run just before the event. */
export interface GuardFacts {
  settings: Settings;
  drivenMs: number;
  /** The outcome is durable, and only analysis is left. */
  isFinalized: boolean;
  hasHadReply: boolean;
  hasLiveChildren: boolean;
  /** A session, a parent or a delivery waits for the outcome. */
  hasAudience: boolean;
  hasUnreadMessages: boolean;
}

/** An event as a machine receives it. */
export type MachineEvent<Type extends EventType = EventType> = Draft<Type> & { run: GuardFacts };
