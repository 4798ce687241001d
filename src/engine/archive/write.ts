import { createHash } from "node:crypto";
import { RefoldError } from "../../errors.js";
import { FORMAT_VERSION, type RunEvent } from "../../events/index.js";
import { decode } from "../../events/stored.js";
import { packageVersion } from "../../package.js";
import { readContent } from "../../store/content.js";
import { readEvents } from "../../store/events.js";
import type { Store } from "../../store/store.js";
import { CLOSING, CONTENT, HEADER, lineOf } from "./format.js";

/** The content without which a run cannot be replayed or resumed. */
export function contentNamedBy(event: RunEvent): string[] {
  if (event.type === "run.started") return Object.values(event.data.machines);
  return event.type === "tool.finished" && event.data.full ? [event.data.full] : [];
}

/** The lines of an export, without their line ends. */
export async function* exportLines(
  store: Store,
  streams: AsyncIterable<string> | string[],
): AsyncGenerator<string> {
  const hash = createHash("sha256");
  const hashed = (line: string): string => {
    hash.update(`${line}\n`);
    return line;
  };
  const named = new Set<string>();
  let count = 0;

  yield hashed(JSON.stringify({ type: HEADER, format: FORMAT_VERSION, refold: packageVersion() }));
  for await (const stream of streams) {
    for await (const stored of readEvents(store, stream)) {
      if (!stream.startsWith("$")) for (const digest of contentNamedBy(decode(stored))) named.add(digest);
      count += 1;
      yield hashed(lineOf(stored));
    }
  }
  for (const digest of named) {
    const content = await readContent(store, digest);
    if (!content)
      throw new RefoldError(
        "content_missing",
        `The store lacks the content ${digest}. Run \`refold doctor\`.`,
      );
    yield hashed(JSON.stringify({ type: CONTENT, digest, base64: content.toString("base64") }));
  }
  yield JSON.stringify({ type: CLOSING, count, hash: hash.digest("hex") });
}
