import { mkdirSync, readdirSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { messageOf, RefoldError } from "../../errors.js";
import type { RunState } from "../../state/fold.js";
import { removeAll, unlock } from "../../workspace/aside.js";
import { namesIn } from "../../workspace/names.js";
import { isWithin, realPath } from "../../workspace/paths.js";
import { restore } from "../../workspace/restore.js";
import { modeOf, Trees } from "../../workspace/tree.js";
import { loadRun } from "../load.js";
import type { Runtime } from "../runtime.js";
import { storeFolder } from "../tools/surroundings.js";
import { noSnapshot, workspaceOf } from "./changes.js";

export interface CheckedOut {
  folder: string;
  seq: number;
  /** Paths that were there, and that snapshots do not hold. */
  unstored: string[];
}

/** Writes the files as of an event, or of the last, into a new or empty folder. */
export async function checkoutRun(
  runtime: Runtime,
  id: string,
  { at, to }: { at?: number; to: string },
): Promise<CheckedOut> {
  const { state } = await loadRun(runtime.store, id, at);
  workspaceOf(state);
  return withFiles(runtime, id, state, to, async (written) => written);
}

/** If writing or `use` fails, the folder is left as it was found, so that the same command can be tried again. */
export async function withFiles<T>(
  runtime: Runtime,
  id: string,
  state: RunState,
  to: string,
  use: (written: CheckedOut) => Promise<T>,
): Promise<T> {
  // Nothing has run before the first snapshot, so that one stands for the events before it.
  const isEarly = !state.files.scanned && !state.files.first;
  const seen = isEarly ? (await loadRun(runtime.store, id)).state : state;
  const snapshot = isEarly ? seen.files.first : seen.files.latest;
  if (!snapshot) throw noSnapshot(seen);
  const trees = new Trees(runtime.store);
  const root = await trees.root(snapshot);
  const unstored = [...(await trees.unstored(snapshot)).keys()];

  const { folder, created } = emptyFolder(runtime, to);
  try {
    const mode = created ? root.mode : modeOf(statSync(folder));
    const [left] = await restore(trees, { root: folder }, undefined, { ...root, mode });
    if (left)
      throw new RefoldError(
        "invalid_input",
        `${left[0]} cannot be written in ${folder}. ${left[1]} Name another folder.`,
      );
    return await use({ folder, seq: state.seq, unstored });
  } catch (error) {
    unlock(folder);
    for (const path of created ? [folder] : namesIn(folder).map((name) => `${folder}/${name}`))
      await removeAll(path);
    throw error;
  }
}

function emptyFolder(runtime: Runtime, typed: string): { folder: string; created: boolean } {
  let problem = "it is not empty";
  try {
    const folder = realPath(resolve(typed));
    if (isWithin(storeFolder(runtime), folder)) throw new Error("it is inside the store");
    const created = mkdirSync(folder, { recursive: true }) !== undefined;
    if (readdirSync(folder).length === 0) return { folder, created };
  } catch (error) {
    problem = messageOf(error);
  }
  throw new RefoldError(
    "invalid_input",
    `The files cannot go into ${resolve(typed)}: ${problem}. Name a new or empty folder.`,
  );
}
