import { sleepUntil } from "../clock.js";
import { resumeUnattended } from "../engine/control.js";
import { codeOf, messageOf } from "../errors.js";
import { whyParked } from "../state/waiting.js";
import { idsWithWork, readRun } from "../store/runs.js";
import { expectWithinRoots } from "./policy.js";
import type { Site } from "./route.js";

const LOOK_EVERY_MS = 2000;
const FIRST_PAUSE_MS = 10_000;
const LONGEST_PAUSE_MS = 600_000;

interface Setback {
  pauseMs: number;
  retryAt: number;
  message: string;
}

/**
 * Resumes every run that is interrupted, queued or due, now and until the signal aborts. Unlike
 * `resumeAll`, it keeps to the roots, and leaves a run that fails alone for longer each time.
 */
export async function keepRunsGoing(site: Site, signal: AbortSignal): Promise<void> {
  const { runtime, policy, warn } = site;
  const { store, clock, drivers } = runtime;
  const setbacks = new Map<string, Setback>();

  const setBack = (id: string, error: unknown): void => {
    if (codeOf(error) === "engine_closed") return;
    const before = setbacks.get(id);
    const message = messageOf(error);
    const pauseMs = before ? Math.min(before.pauseMs * 2, LONGEST_PAUSE_MS) : FIRST_PAUSE_MS;
    setbacks.set(id, { pauseMs, retryAt: clock.now() + pauseMs, message });
    if (message !== before?.message) warn(`Run ${id} cannot go on: ${message}`);
  };

  const resume = async (id: string): Promise<void> => {
    if ((setbacks.get(id)?.retryAt ?? 0) > clock.now()) return;
    if (drivers.shiftOf(id) || (await store.backend.isHeld(id))) return;
    await expectWithinRoots(runtime, policy, id);
    await resumeUnattended(runtime, id);
    const parked = whyParked(await readRun(store, id));
    if (parked) throw new Error(parked);
    drivers.shiftOf(id)?.done.catch((error) => setBack(id, error));
  };

  let storeTrouble: string | undefined;
  while (!signal.aborted) {
    try {
      const ids = new Set(await idsWithWork(store, clock.now()));
      for (const id of setbacks.keys()) if (!ids.has(id)) setbacks.delete(id);
      for (const id of ids) if (!signal.aborted) await resume(id).catch((error) => setBack(id, error));
      storeTrouble = undefined;
    } catch (error) {
      if (messageOf(error) !== storeTrouble) warn(`The store cannot be read: ${messageOf(error)}`);
      storeTrouble = messageOf(error);
    }
    await sleepUntil(clock, clock.now() + LOOK_EVERY_MS, signal).catch(() => {});
  }
}
