import { codeOf, RefoldError } from "../../errors.js";
import { sha256 } from "../../events/stored.js";
import { type Row, sql } from "../../store/backend.js";
import { readContent } from "../../store/content.js";
import type { Store } from "../../store/store.js";

const PAGE = 500;

export async function* storedDigests(store: Store): AsyncGenerator<string> {
  const text = `SELECT digest FROM content WHERE digest > $1 ORDER BY digest LIMIT ${PAGE}`;
  for (let after: string | null | undefined = ""; typeof after === "string"; ) {
    const rows: Row[] = await store.query(sql(text, after));
    for (const [digest] of rows) yield digest as string;
    after = rows[PAGE - 1]?.[0];
  }
}

/** False: the content is gone, or is not what its digest says. */
export async function isIntact(store: Store, digest: string): Promise<boolean> {
  try {
    const content = await readContent(store, digest);
    return content !== undefined && sha256(content) === digest;
  } catch (error) {
    if (error instanceof RefoldError && codeOf(error) !== "store_damaged") throw error;
    return false;
  }
}
