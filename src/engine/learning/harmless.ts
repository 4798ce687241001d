import { codeOf, messageOf } from "../../errors.js";
import type { Work } from "../effects/effect.js";

/**
 * The outcome stands, so whatever goes wrong after it is recorded, and not thrown. A store that has
 * failed still stops the driver, at the next commit.
 */
export async function harmlessly<T>(
  { journal, signal }: Work,
  act: () => Promise<T>,
): Promise<T | undefined> {
  try {
    return await act();
  } catch (error) {
    signal.throwIfAborted();
    journal.record("learning.failed", {
      error: { code: codeOf(error) ?? "unexpected", message: messageOf(error) },
    });
    return undefined;
  }
}
