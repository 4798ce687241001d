import { join } from "node:path";
import { type Clock, sleepUntil } from "../clock.js";
import { sha256 } from "../events/stored.js";
import { tryFileLock } from "../file-lock.js";
import { runtimeFolder } from "../private-folder.js";

export const TURN_WAIT_SECONDS = 660;
const RETRY_MS = 20;

/** The right to change a workspace, among all of this user's runs and stores. Returns what gives it up. */
export function tryTurn(root: string): (() => void) | undefined {
  return tryFileLock(join(runtimeFolder(), `turn-${sha256(root).slice(0, 32)}`));
}

/** Undefined: the turn did not come in time. */
export async function awaitTurn(
  root: string,
  clock: Clock,
  signal: AbortSignal,
): Promise<(() => void) | undefined> {
  const giveUpAt = clock.now() + TURN_WAIT_SECONDS * 1000;
  while (true) {
    const release = tryTurn(root);
    if (release || clock.now() >= giveUpAt) return release;
    await sleepUntil(clock, clock.now() + RETRY_MS, signal);
  }
}
