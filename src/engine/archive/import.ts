import { RefoldError } from "../../errors.js";
import { chainHash, type StoredEvent } from "../../events/stored.js";
import { DivergenceError, replay } from "../../state/replay.js";
import { summaryOf } from "../../state/result.js";
import type { Statement } from "../../store/backend.js";
import { putContent } from "../../store/content.js";
import { lastSeq, readEvent } from "../../store/events.js";
import { putRun } from "../../store/runs.js";
import type { Store } from "../../store/store.js";
import { isRunId } from "../load.js";
import { badExport, type Contents, EDITED, readExport, scanExport, streamsIn } from "./read.js";
import { contentNamedBy } from "./write.js";

export interface Imported {
  imported: string[];
  /** Runs that the store had already. */
  skipped: string[];
}

interface Checked {
  stream: string;
  last: { seq: number; hash: string };
  /** The run's row in the list. Other streams have none. */
  row: Statement[];
}

const BATCH_BYTES = 4 * 1024 * 1024;
/** Cooldowns pass within minutes, so a store's own are never in the way. */
const DISPENSABLE = ["$keys"];

/** Checks the whole file, and that it fits the store, before it writes anything. A second import finishes one that was killed. */
export async function importFile(store: Store, file: string): Promise<Imported> {
  const contents = await scanExport(file);
  const checked: Checked[] = [];
  for await (const events of streamsIn(file)) checked.push(await check(file, contents, events));
  if (!contents.intact || new Set(contents.streams).size < contents.streams.length)
    throw badExport(file, EDITED);

  const fresh = new Map<string, Checked>();
  for (const stream of checked) if (await isNew(store, stream)) fresh.set(stream.stream, stream);

  await storeContent(store, file);
  for await (const events of streamsIn(file)) {
    const also = fresh.get(events[0].stream)?.row;
    if (also) await store.append({ events, after: "", also });
  }
  const runs = contents.streams.filter(isRunId);
  return { imported: runs.filter((id) => fresh.has(id)), skipped: runs.filter((id) => !fresh.has(id)) };
}

async function check(
  file: string,
  contents: Contents,
  events: [StoredEvent, ...StoredEvent[]],
): Promise<Checked> {
  const { stream, seq, hash } = events.at(-1) as StoredEvent;
  const last = { seq, hash };
  if (stream.startsWith("$")) {
    const isChained = events.every(
      (event, index) =>
        event.seq === index + 1 && event.hash === chainHash(events[index - 1]?.hash ?? "", event),
    );
    if (!isChained) throw badExport(file, `has been edited, in the stream ${stream}.`);
    return { stream, last, row: [] };
  }
  try {
    const { state } = await replay([events], async (digest) => contents.definitions.get(digest), {
      visit(event) {
        if (!contentNamedBy(event).every((digest) => contents.digests.has(digest))) {
          throw badExport(file, `lacks content that event ${event.seq} names.`);
        }
      },
    });
    if (state.run.id !== stream || !isRunId(stream)) throw badExport(file, EDITED);
    return { stream, last, row: [putRun(summaryOf(state), state.run.task)] };
  } catch (error) {
    if (!(error instanceof DivergenceError)) throw error;
    throw badExport(
      file,
      `has been edited: event ${error.event.seq} (${error.event.type}) does not fit its ${error.subject}.`,
    );
  }
}

async function isNew(store: Store, { stream, last }: Checked): Promise<boolean> {
  if ((await lastSeq(store, stream)) === 0) return true;
  if (DISPENSABLE.includes(stream) || (await readEvent(store, stream, last.seq))?.hash === last.hash)
    return false;
  throw new RefoldError(
    "id_conflict",
    `The store already has a different ${stream}. Nothing was imported. Use another --store.`,
  );
}

async function storeContent(store: Store, file: string): Promise<void> {
  let batch: Statement[] = [];
  let bytes = 0;
  for await (const entry of readExport(file)) {
    if (!("digest" in entry)) continue;
    batch.push(putContent(entry.digest, entry.content));
    bytes += entry.content.length + 1000;
    if (bytes < BATCH_BYTES) continue;
    await store.backend.run(batch);
    [batch, bytes] = [[], 0];
  }
  if (batch.length > 0) await store.backend.run(batch);
}
