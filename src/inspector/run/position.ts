import type { RunLog } from "../log/log.js";

/** A run as of one event, which is what every pane shows. */
export interface Position {
  log: RunLog;
  at: number;
  /** With no event, it goes to the last one and stays with the run as it grows. */
  go(seq?: number): void;
}
