/** What can be told of an unstored path without reading its content. */
import type { Stats } from "node:fs";
import { sha256 } from "../store/chain.js";
import { breathe, isDenied, isGone, look } from "./disk.js";
import { namesIn } from "./names.js";
import { isStore } from "./stores.js";

/** A stamp is taken at every snapshot, so that of a large folder covers only the paths nearest its top. */
const STAMPED_PATHS = 2000;
const PARTIAL = "+";
/** Even `git status` writes these. A commit or a stash also shows in the refs. */
const GIT_CHURN = /\/\.git(\/index|\/objects)?$/;

interface Found {
  path: string;
  stats: Stats;
  isStore: boolean;
}

/** The path and all that is in it, nearest first. It enters no store. */
function* walk(top: string): Generator<Found> {
  const queue = [top];
  for (const path of queue) {
    const isChurn = GIT_CHURN.test(path);
    if (isChurn && !path.endsWith("/.git")) continue;
    try {
      const stats = look(path);
      if (!stats) continue;
      const names = stats.isDirectory() ? namesIn(path).sort() : [];
      const found = { path, stats, isStore: stats.isDirectory() && isStore(path, names) };
      if (!found.isStore) for (const name of names) queue.push(`${path}/${name}`);
      if (!(isChurn && stats.isDirectory())) yield found;
    } catch (error) {
      if (!isDenied(error) && !isGone(error)) throw error;
    }
  }
}

/** A digest of names, sizes and times. It changes when anything in the path is written, and not when the path is renamed. */
export function stampOf(top: string): string {
  const lines: string[] = [];
  for (const { path, stats } of walk(top)) {
    const state = stats.isDirectory() ? "" : `${stats.ino} ${stats.size} ${stats.mtimeMs}`;
    if (lines.push(`${path.slice(top.length)}\0${state}`) >= STAMPED_PATHS) break;
  }
  return sha256(lines.join("\0")).slice(0, 16) + (lines.length < STAMPED_PATHS ? "" : PARTIAL);
}

/** False for the stamp of a large folder, and where an earlier version of refold took none. */
export function coversAll(stamp: string | undefined): boolean {
  return stamp !== undefined && !stamp.endsWith(PARTIAL);
}

async function some(top: string, test: (found: Found) => boolean): Promise<boolean> {
  for (const found of walk(top)) {
    if (test(found)) return true;
    await breathe();
  }
  return false;
}

export function holdsStore(top: string): Promise<boolean> {
  return some(top, ({ isStore }) => isStore);
}

export function hasChangedSince(top: string, time: number): Promise<boolean> {
  return some(top, ({ stats, isStore }) => !isStore && Math.floor(stats.ctimeMs) > time);
}
