/**
 * An export is JSON Lines: a header, the events stream by stream, the content that they name, and a
 * closing line with the count of events and a hash of all that came before.
 */
import { z } from "zod";
import { count, digest } from "../../events/shapes.js";
import type { StoredEvent } from "../../events/stored.js";

export const HEADER = "export.header";
export const CONTENT = "export.content";
export const CLOSING = "export.closing";

export const contentLine = z.object({ digest, base64: z.string() });
export const closingLine = z.object({ count, hash: digest });
export const eventLine = z.strictObject({
  stream: z.string(),
  seq: count,
  at: z.number().int(),
  type: z.string(),
  state: z.unknown(),
  data: z.unknown(),
  hash: z.string(),
});

/** The stored JSON goes in as it is, and parsing then printing it gives the same bytes back. */
export function lineOf({ stream, seq, at, type, state, data, hash }: StoredEvent): string {
  const head = JSON.stringify({ stream, seq, at, type }).slice(0, -1);
  return `${head},"state":${state},"data":${data},"hash":"${hash}"}`;
}
