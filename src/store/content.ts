import { deflateRawSync, inflateRawSync } from "node:zlib";
import { type Statement, sql } from "./backend.js";
import type { Store } from "./store.js";

/** Node's zlib is far quicker than PostgreSQL's compression inside WASM. */
export function deflate(content: string | Uint8Array): Uint8Array {
  return deflateRawSync(content, { level: 1 });
}

/** Takes a bytea column as PostgreSQL prints it. */
export function inflate(column: string): Buffer {
  return inflateRawSync(Buffer.from(column.slice(2), "hex"));
}

/** `digest` must be the SHA-256 of `content`. */
export function putContent(digest: string, content: string | Uint8Array): Statement {
  return sql("INSERT INTO content VALUES ($1, $2) ON CONFLICT DO NOTHING", digest, deflate(content));
}

export async function readContent(store: Store, digest: string): Promise<Buffer | undefined> {
  const [row] = await store.query(sql("SELECT deflated FROM content WHERE digest = $1", digest));
  return row?.[0] ? inflate(row[0]) : undefined;
}
