import { type Release, sql } from "../store/backend.js";
import { ContentWriter } from "../store/content.js";
import type { Store } from "../store/store.js";
import { holdOffSweeps, submitter } from "../store/sweep.js";
import type { Work } from "./effects/effect.js";

/** By run. A hold that a broken driver left behind passes to the run's next one. */
const holds = new WeakMap<Store, Map<string, { release: Release }>>();

/** Stores content that the run's next event will name. No prune sweeps until that event is durable. */
export async function storing<T>(
  { runtime: { store }, journal }: Work,
  write: (writer: ContentWriter) => Promise<T>,
): Promise<T> {
  const held = holds.get(store) ?? new Map();
  holds.set(store, held);
  let mine: { release: Release } | undefined;
  const writer = new ContentWriter(store, async () => {
    // A sweep cannot know to wait for a run that is not in the store yet.
    const name = journal.state.run.epoch === 0 ? submitter() : journal.stream;
    mine = { release: held.get(journal.stream)?.release ?? (await holdOffSweeps(store, name)) };
    held.set(journal.stream, mine);
  });
  try {
    const result = await write(writer);
    await writer.flush();
    return result;
  } finally {
    if (mine) {
      // There must be a next commit, even if the caller is stopped before it records anything.
      journal.attach(sql("SELECT 1"));
      journal.whenDurable(() => {
        if (held.get(journal.stream) === mine) void stopStoring(store, journal.stream);
      });
    }
  }
}

/** Lets prunes in again, once the run's content is named or its driver has broken off. It never fails. */
export async function stopStoring(store: Store, id: string): Promise<void> {
  const hold = holds.get(store)?.get(id);
  holds.get(store)?.delete(id);
  await hold?.release().catch(() => {});
}
