import type { z } from "zod";
import { agentEvents } from "./agents.js";
import { analysisEvents } from "./analysis.js";
import { modelEvents } from "./model.js";
import { runEvents } from "./run.js";
import { skillEvents } from "./skills.js";
import { stepEvents } from "./step.js";
import { workspaceEvents } from "./workspace.js";

/** The shape of stored events. A reader refuses a higher one. */
export const FORMAT_VERSION = 2;
/** How a log becomes a request. Raise it with any change to that, and keep the old way for old runs. */
export const BEHAVIOUR_VERSION = 2;

/** Every event of a run's stream. */
export const EVENTS = {
  ...runEvents,
  ...stepEvents,
  ...modelEvents,
  ...skillEvents,
  ...workspaceEvents,
  ...analysisEvents,
  ...agentEvents,
};

/** The type of an event in a run's log. Later versions may add more. */
export type EventType = keyof typeof EVENTS;
export type EventData<Type extends EventType> = z.infer<(typeof EVENTS)[Type]["data"]>;

/** An event before it has a place in a stream. */
export type Draft<Type extends EventType = EventType> = {
  [T in Type]: { type: T; data: EventData<T> };
}[Type];

/** An event in a run's log. Narrow it by `type`. */
export type RunEvent<Type extends EventType = EventType> = Draft<Type> & {
  stream: string;
  /** Counts from 1. */
  seq: number;
  /** Milliseconds since 1970. */
  at: number;
  /** Each machine's state after the event. */
  state: Record<string, string>;
  hash: string;
};
