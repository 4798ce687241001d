/** One scheduler wakes every run that no one drives. It asks the store which are due, and polls no single run. */
import { sleepUntil } from "../clock.js";
import { codeOf, messageOf } from "../errors.js";
import { idsWithWork, nextWakeAt, readRun } from "../store/runs.js";
import type { Kernel } from "./kernel.js";

/** However long the backlog, the scheduler takes at most one part in this many of the time. */
const TIME_SHARE = 10;
const FIRST_PAUSE_MS = 10_000;
const LONGEST_PAUSE_MS = 600_000;

/** Runs that are interrupted or queued, whose timer is due, or that have mail. Someone may hold them. Oldest first. */
export function dueRuns({ store, clock }: Kernel): Promise<string[]> {
  return idsWithWork(store, clock.now());
}

export interface Schedule {
  /** How soon work is found that no timer announces, such as that of a process which died. */
  pollMs: number;
  /** Gets the due runs going, here or on a worker. */
  wake(ids: string[]): Promise<void>;
  onError(error: unknown): void;
}

/** Wakes the runs that are due, now and until the signal aborts. */
export async function schedule(
  kernel: Kernel,
  { pollMs, wake, onError }: Schedule,
  signal: AbortSignal,
): Promise<void> {
  const { store, clock } = kernel;
  while (!signal.aborted) {
    const began = clock.now();
    let timerAt = Number.POSITIVE_INFINITY;
    try {
      await wake(await dueRuns(kernel));
      timerAt = (await nextWakeAt(store, began)) ?? timerAt;
    } catch (error) {
      if (!signal.aborted) onError(error);
    }
    const now = clock.now();
    // A round that sat out an outage was not slow, and the next is needed soon.
    const restMs = Math.min((now - began) * TIME_SHARE, pollMs * 5);
    await sleepUntil(clock, Math.max(now + restMs, Math.min(now + pollMs, timerAt)), signal).catch(() => {});
  }
}

interface Backoff {
  pauseMs: number;
  retryAt: number;
  message: string;
}

/** Drives due runs in this process. One that cannot go on is reported once, and left alone for longer each time. */
export function wakeHere(
  kernel: Kernel,
  { check, report }: { check?(id: string): Promise<void>; report(id: string, why: string): void },
): Schedule["wake"] {
  const { store, clock } = kernel;
  const backoffs = new Map<string, Backoff>();

  const backOff = (id: string, error: unknown): void => {
    if (codeOf(error) === "engine_closed") return;
    const before = backoffs.get(id);
    const message = messageOf(error);
    const pauseMs = before ? Math.min(before.pauseMs * 2, LONGEST_PAUSE_MS) : FIRST_PAUSE_MS;
    backoffs.set(id, { pauseMs, retryAt: clock.now() + pauseMs, message });
    if (message !== before?.message) report(id, message);
  };

  const wake = async (id: string): Promise<void> => {
    if ((backoffs.get(id)?.retryAt ?? 0) > clock.now()) return;
    if (kernel.activeRun(id) || (await store.backend.isHeld(id))) return;
    await check?.(id);
    (await kernel.tryDrive(id))?.done.catch((error) => backOff(id, error));
    const parked = whyParked(await readRun(store, id));
    if (parked) throw new Error(parked);
  };

  return async (ids) => {
    const due = new Set(ids);
    for (const id of backoffs.keys()) if (!due.has(id)) backoffs.delete(id);
    for (const id of ids) await wake(id).catch((error) => backOff(id, error));
  };
}

export function whyParked(
  run: { waitingFor: { kind: string; message?: string }[] } | undefined,
): string | undefined {
  return run?.waitingFor.find(({ kind }) => kind === "crashes")?.message;
}
