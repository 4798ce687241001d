import type { EventLines } from "../events.js";

export const subagentLines: EventLines = {
  "child.spawned": ({ run, label }) => `${run} ${label ?? ""}`,
  "child.reported": ({ run, text }) => `${run}: ${text}`,
  "child.finished": ({ run, status }) => `${run}: ${status}`,
};
