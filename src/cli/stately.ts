import { setTimeout as sleep } from "node:timers/promises";
import { createInspector } from "@statelyai/inspect";
import type { InspectionEvent } from "xstate";
import type { Inspect } from "../engine/index.js";
import { type RelayOptions, startRelay } from "./relay/relay.js";
import { note } from "./terminal.js";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export interface Stately {
  url: string;
  inspect: Inspect;
  /** Lets the page catch up, then stops the relay. */
  close(): Promise<void>;
}

/** Starts the relay to the Stately Inspector, and prints its URL. */
export async function openStately(options: RelayOptions & { waitMs?: number } = {}): Promise<Stately> {
  const { waitMs = process.stderr.isTTY ? 120_000 : 20_000 } = options;
  const relay = await startRelay(options);
  const inspector = createInspector({ send: relay.send });
  note(`Stately Inspector: ${relay.url}`);
  note("Stately hosts that page. It gets states and counters, no prompts or file contents.", "dim");

  let hasNews = false;
  let isWaiting = false;
  const noNeedToWait = new AbortController();
  void relay.opened.then(() => noNeedToWait.abort());
  const onSignal = (signal: NodeJS.Signals): void => {
    noNeedToWait.abort();
    // Listening has switched off the default, which is to end the process.
    if (!isWaiting && process.listenerCount(signal) === 0) process.kill(process.pid, signal);
  };
  for (const signal of SIGNALS) process.once(signal, onSignal);

  return {
    url: relay.url,
    inspect(event: InspectionEvent): void {
      hasNews = true;
      // The inspector reads an actor's first snapshot on a timer, by when a replay has long moved on.
      const snapshot = event.actorRef.getSnapshot();
      inspector.inspect.next?.({ ...event, actorRef: { ...event.actorRef, getSnapshot: () => snapshot } });
    },
    async close() {
      // This timer comes after all of the inspector's.
      await sleep(0);
      if (hasNews && !noNeedToWait.signal.aborted) {
        isWaiting = true;
        note(`Waiting up to ${waitMs / 1000} s for you to open ${relay.url} (Ctrl-C skips this).`);
        await sleep(waitMs, undefined, { signal: noNeedToWait.signal }).catch(() => {});
      }
      noNeedToWait.abort();
      for (const signal of SIGNALS) process.off(signal, onSignal);
      await relay.close();
    },
  };
}
