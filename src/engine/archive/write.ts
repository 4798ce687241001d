import { createHash } from "node:crypto";
import { FORMAT_VERSION, type RunEvent } from "../../events/index.js";
import { decode } from "../../events/stored.js";
import { packageVersion } from "../../package.js";
import { digestsIn, expectContent, readContent } from "../../store/content.js";
import { readEvents } from "../../store/events.js";
import type { Store } from "../../store/store.js";
import { Trees } from "../../workspace/tree.js";
import { snapshotsNamedBy } from "../time-travel/history.js";
import { CLOSING, CONTENT, HEADER, lineOf } from "./format.js";

/** The content without which a run cannot be replayed or resumed. */
export function contentNamedBy(event: RunEvent): string[] {
  if (event.type === "run.started") return Object.values(event.data.machines);
  return event.type === "tool.finished" && event.data.full ? [event.data.full] : [];
}

/** The lines of an export, without their line ends. `files` adds the snapshots, verbatim. */
export async function* exportLines(
  store: Store,
  streams: AsyncIterable<string> | string[],
  { files = false }: { files?: boolean } = {},
): AsyncGenerator<string> {
  const hash = createHash("sha256");
  const hashed = (line: string): string => {
    hash.update(`${line}\n`);
    return line;
  };
  const named = new Set<string>();
  /** What an import may have come without, or what may only look like a digest. */
  const optional = new Set<string>();
  const snapshots = new Set<string>();
  let count = 0;

  yield hashed(JSON.stringify({ type: HEADER, format: FORMAT_VERSION, refold: packageVersion() }));
  for await (const stream of streams) {
    for await (const stored of readEvents(store, stream)) {
      const event = stream.startsWith("$") ? undefined : decode(stored);
      if (!event) for (const digest of digestsIn(stored.data)) optional.add(digest);
      else for (const digest of contentNamedBy(event)) named.add(digest);
      if (event && files) {
        for (const snapshot of snapshotsNamedBy(event)) snapshots.add(snapshot);
        if (event.type === "workspace.scanned" && event.data.rules) optional.add(event.data.rules);
      }
      count += 1;
      yield hashed(lineOf(stored));
    }
  }
  const trees = new Trees(store);
  const seen = new Set<string>();
  for (const snapshot of snapshots)
    for await (const digest of trees.contentOf(snapshot, seen)) named.add(digest);
  for (const digest of new Set([...named, ...optional])) {
    const content = await (named.has(digest) ? expectContent : readContent)(store, digest);
    if (content) yield hashed(JSON.stringify({ type: CONTENT, digest, base64: content.toString("base64") }));
  }
  yield JSON.stringify({ type: CLOSING, count, hash: hash.digest("hex") });
}
