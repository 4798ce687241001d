import { schedule, wakeHere } from "../engine/index.js";
import { messageOf } from "../errors.js";
import { expectWithinRoots } from "./policy.js";
import type { Site } from "./route.js";

const POLL_MS = 2000;

/** Resumes every run under the roots that is interrupted, queued or due, now and until the signal aborts. */
export function keepRunsGoing({ runtime, policy, warn }: Site, signal: AbortSignal): Promise<void> {
  const resume = wakeHere(runtime.kernel, {
    check: (id) => expectWithinRoots(runtime, policy, id),
    report: (id, why) => warn(`Run ${id} cannot go on: ${why}`),
  });
  let storeTrouble: string | undefined;
  const wake = (ids: string[]): Promise<void> => {
    storeTrouble = undefined;
    return resume(ids);
  };
  const onError = (error: unknown): void => {
    if (messageOf(error) !== storeTrouble) warn(`The store cannot be read: ${messageOf(error)}`);
    storeTrouble = messageOf(error);
  };
  return schedule(runtime.kernel, { pollMs: POLL_MS, wake, onError }, signal);
}
