import type { Runtime, TextListener } from "../runtime.js";

/** Hands text that has just arrived to whoever displays it. */
export function showText({ textListeners }: Runtime, delta: string, runId: string): void {
  for (const listener of textListeners) {
    try {
      listener(delta, runId);
    } catch {
      // A broken display is no failure of the model's.
    }
  }
}

/** Returns what stops the listening. */
export function listenToText({ textListeners }: Runtime, listener: TextListener): () => void {
  textListeners.add(listener);
  return () => void textListeners.delete(listener);
}
