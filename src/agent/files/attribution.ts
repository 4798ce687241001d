import { basename } from "node:path";
import type { Trees } from "../../workspace/tree.js";
import type { Stretch } from "../../workspace/undo.js";
import type { Act } from "./history.js";

export interface Attributed {
  /** What the acts are known to have changed, oldest first. */
  stretches: Stretch[];
  /** Paths that changed while no driver watched, perhaps by another's hand. */
  doubtful: Set<string>;
}

export async function attribute(trees: Trees, acts: Act[]): Promise<Attributed> {
  const stretches: Stretch[] = [];
  const doubtful = new Set<string>();
  for (const { before, after, unwatched, tool, input, plan } of acts) {
    if (!before || !after) continue;
    if (!unwatched) {
      stretches.push({ before, after });
      continue;
    }
    // A file tool said beforehand what it would write, so that much is its own.
    const isFileTool = tool === "write_file" || tool === "edit_file";
    const changes = await trees.between(before, after);
    const only = changes
      .filter(
        ({ path, after }) =>
          isFileTool && after?.ref === plan?.to && basename(path) === basename(`${input.path}`),
      )
      .map(({ path }) => path);
    if (only.length > 0) stretches.push({ before, after, only });
    for (const { path } of changes)
      if (!only.some((own) => `${own}/`.startsWith(`${path}/`))) doubtful.add(path);
  }
  return { stretches, doubtful };
}
