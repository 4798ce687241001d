import { lstatSync, type Stats } from "node:fs";
import { relative, resolve } from "node:path";
import { browse } from "./browse.js";
import { isWithin } from "./paths.js";

/** What a workspace already holds, as paths relative to it. */
export interface Survey {
  named: string[];
  recent: string[];
  top: string[];
  /** Top-level names beyond those in `top`. */
  more: number;
}

export const RECENT_SECONDS = 600;
const LOOKED_AT = 5000;
const LISTED = 40;
const SHOWN = 20;

function statsOf(path: string): Stats | undefined {
  try {
    return lstatSync(path);
  } catch {
    return undefined;
  }
}

export function survey(root: string, hidden: readonly string[], task: string, now: number): Survey {
  const words = task.slice(0, 20_000).match(/[\p{L}\p{N}_@./-]{2,200}/gu) ?? [];
  const ascii = task.slice(0, 20_000).match(/[\w@./-]{2,200}/g) ?? [];
  const mentioned = new Set([...words, ...ascii].map((word) => word.replace(/\.+$/, "")));
  const named = new Set(
    [...mentioned]
      .map((word) => resolve(root, word))
      .filter((path) => isWithin(root, path) && statsOf(path)?.isFile()),
  );
  const top: string[] = [];
  const recent: { path: string; changedAt: number }[] = [];
  let seen = 0;
  for (const { path, entry, ignored } of browse(root, root, hidden)) {
    if (++seen > LOOKED_AT) break;
    if (relative(root, path) === entry.name) top.push(entry.name + (entry.isDirectory() ? "/" : ""));
    if (ignored || !entry.isFile()) continue;
    if (mentioned.has(entry.name)) named.add(path);
    const changedAt = statsOf(path)?.mtimeMs ?? 0;
    if (changedAt >= now - RECENT_SECONDS * 1000) recent.push({ path, changedAt });
  }
  const shown = (paths: string[]): string[] =>
    paths
      .slice(0, SHOWN)
      .map((path) => relative(root, path))
      .sort();
  return {
    named: shown([...named]),
    recent: shown(recent.sort((a, b) => b.changedAt - a.changedAt).map(({ path }) => path)),
    top: top.slice(0, LISTED),
    more: Math.max(0, top.length - LISTED),
  };
}
