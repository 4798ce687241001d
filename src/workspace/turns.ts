import { hostname } from "node:os";
import { join } from "node:path";
import { type Clock, sleepUntil } from "../clock.js";
import { sha256 } from "../events/stored.js";
import { tryFileLock } from "../file-lock.js";
import { runtimeFolder } from "../private-folder.js";
import type { Store } from "../store/store.js";

export const TURN_WAIT_SECONDS = 660;
const RETRY_MS = 20;

/** The right to change a workspace, among all of this user's runs and stores. Returns what gives it up. */
export async function tryTurn({ backend }: Store, root: string): Promise<(() => void) | undefined> {
  if (!backend.fleet) return tryFileLock(join(runtimeFolder(), `turn-${sha256(root).slice(0, 32)}`));
  // A file lock would stay with a worker that is paused, and keep its replacement waiting.
  const release = await backend.tryHold(`$turn:${hostname()}:${root}`);
  return release && ((): void => void release().catch(() => {}));
}

/** Undefined: the turn did not come in time. */
export async function awaitTurn(
  store: Store,
  root: string,
  clock: Clock,
  signal: AbortSignal,
): Promise<(() => void) | undefined> {
  const giveUpAt = clock.now() + TURN_WAIT_SECONDS * 1000;
  while (true) {
    const release = await tryTurn(store, root);
    if (release || clock.now() >= giveUpAt) return release;
    await sleepUntil(clock, clock.now() + RETRY_MS, signal);
  }
}
