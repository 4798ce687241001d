/** What a caller gives with a request to a run, and gets back. */

import { userInfo } from "node:os";
import { tryRead } from "../base/errors.js";
import { once } from "../base/once.js";
import type { ActiveRun } from "../kernel/drivers.js";

/** A run that has been set going. `active` is there if this process drives it. */
export interface Started {
  id: string;
  active?: ActiveRun;
}

/** What every request to a run takes. */
export interface Decision {
  /** Who decides, for the log. The default is the name of the user that runs this process. */
  by?: string;
}

/** How a run is stopped. */
export interface CancelOptions extends Decision {
  /** Stops a machine and its children at once, and does not offer them `refold.cancel`. */
  force?: boolean;
}

/** Which waiting call may run, and how. */
export interface ApproveOptions extends Decision {
  /** The call's id. The default is every call that waits now. */
  call?: string;
  /** Approve this tool for the rest of the run. */
  always?: boolean;
  /** Run the call with these arguments instead. */
  arguments?: Record<string, unknown>;
  /** What came of running a client tool, or of a call of unknown outcome that did take effect. To report a failure, deny the call with a reason. */
  result?: unknown;
}

/** Which waiting call is refused, and why. */
export interface DenyOptions extends Decision {
  /** The call's id. The default is every call that waits now. */
  call?: string;
  /** The model sees it. */
  reason?: string;
}

/** Which question is answered. */
export interface AnswerOptions extends Decision {
  /** The call's id. It is needed only where several questions wait. */
  call?: string;
}

const userName = once(() => tryRead(() => userInfo().username) ?? "unknown");

export function whoIs({ by }: Decision = {}): string {
  return by ?? userName();
}
