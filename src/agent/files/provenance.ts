/** Works out from a run's snapshots what its calls made from nothing, and what may hold someone's only copy. */

import { isUnder } from "../../workspace/names.js";
import {
  birthOf,
  type Change,
  type Entry,
  isIdentical,
  isSame,
  type Listing,
  namesOf,
  type Trees,
  unstoredIn,
} from "../../workspace/tree.js";
import type { Stretch } from "../../workspace/undo.js";
import { type Attributed, attribute } from "./attribution.js";
import type { Act } from "./history.js";
import { somePaths } from "./view.js";

/** Its stretches leave out what `spared` names. */
export interface Provenance extends Attributed {
  /** The unstored paths that the acts made or brought in, by identity. */
  made: Set<string>;
  /** Those of them that someone else has changed since. */
  edited: Set<string>;
  /** The unstored paths that the acts deleted or replaced, and had not made from nothing, each under its first name. */
  lost: string[];
  /** The paths written by an act that lost one, each with the reason to keep it. */
  spared: Map<string, string>;
  /** The same for unstored paths, by identity. */
  holders: Map<string, string>;
  /** What others changed between the acts. */
  foreign: Change[];
}

/** `current` is the workspace after the acts, and `since` is when the run started. */
export async function traceActs(
  trees: Trees,
  acts: Act[],
  current: string,
  since: number,
): Promise<Provenance> {
  const traced: Provenance = {
    stretches: [],
    doubtful: new Set(),
    made: new Set(),
    edited: new Set(),
    lost: [],
    spared: new Map(),
    holders: new Map(),
    foreign: [],
  };
  const present = new Set((await trees.unstored(current)).values());
  // What is older than the run was brought in, or was stored until it grew or got another name.
  const isFromNothing = (identity: string): boolean =>
    traced.made.has(identity) && !isOlder(birthOf(identity), since);
  const firstNames = new Map<string, string>();
  const noteNames = (changes: Change[]): void => {
    for (const [identity, path] of unstoredIn(changes, "before"))
      if (!firstNames.has(identity)) firstNames.set(identity, path);
  };
  const noteOthers = (changes: Change[]): void => {
    for (const change of changes) traced.foreign.push(change);
    for (const { before, after } of changes) {
      const isOnlyStamped = isSame(before, after) && before?.stamp === undefined;
      if (after?.kind === "unstored" && !isOnlyStamped && traced.made.delete(after.ref))
        traced.edited.add(after.ref);
    }
    noteNames(changes);
  };

  let last: string | undefined;
  for (const act of acts) {
    const attributed = await attribute(trees, [act]);
    for (const path of attributed.doubtful) traced.doubtful.add(path);
    const [stretch] = attributed.stretches;
    if (!stretch) continue;
    const { before, after, only } = stretch;
    noteOthers(await trees.between(last ?? before, before, isIdentical));
    last = after;
    const changes = await trees.between(before, after, isIdentical);
    if (only) {
      noteOthers(changes.filter(({ path }) => !only.some((own) => isUnder(path, own))));
      traced.stretches.push(stretch);
      continue;
    }

    const [left, came] = [unstoredIn(changes, "before"), unstoredIn(changes, "after")];
    const isNew = (identity: string): boolean => !left.has(identity) && !firstNames.has(identity);
    const fresh = [...came.keys()].filter(isNew);
    noteNames(changes);
    // A cleanup moves aside what it takes away, and so loses nothing.
    const lost = [...(act.tool === "cleanup" ? [] : left.keys())]
      .filter((identity) => !came.has(identity) && !present.has(identity) && !isFromNothing(identity))
      .map((identity) => firstNames.get(identity) as string);
    for (const path of lost) traced.lost.push(path);
    if (lost.length > 0) traced.stretches.push(await spare(trees, traced, stretch, changes, lost));
    else {
      for (const identity of fresh) traced.made.add(identity);
      traced.stretches.push(stretch);
    }
  }
  noteOthers(await trees.between(last ?? current, current, isIdentical));
  return traced;
}

/** A file system that keeps no such time gives 0. */
export function isOlder(time: number, since: number): boolean {
  return time > 0 && time < since;
}

/** Keeps what a stretch wrote, since it may hold what the stretch lost. Only its deletions and renames are left to undo. */
async function spare(
  trees: Trees,
  { spared, holders, made }: Provenance,
  { before, after }: Stretch,
  changes: Change[],
  lost: string[],
): Promise<Stretch> {
  const reason = `It may hold the only copy of ${somePaths(lost)}, which the same call deleted or replaced.`;
  const left = new Map(changes.map(({ before }) => [before?.ref, before]));
  const isRenamed = (entry: Entry): boolean => entry.kind === "unstored" && left.has(entry.ref);
  for (const { path, before: old, after: now } of changes) {
    if (!now || (old?.kind === "folder" && now.kind === "folder")) continue;
    if (isRenamed(now) && left.get(now.ref)?.stamp === now.stamp) continue;
    if (!isRenamed(now)) spared.set(path, reason);
    if (now.kind !== "unstored") continue;
    holders.set(now.ref, reason);
    made.delete(now.ref);
  }

  const merge = async (old: Entry | undefined, now: Entry | undefined): Promise<Entry | undefined> => {
    if (!now || isSame(old, now) || isRenamed(now)) return old;
    if (now.kind !== "folder") return now;
    const [olds, nows] = [await trees.children(old), await trees.children(now)];
    const listing: Listing = new Map();
    for (const name of namesOf(olds, nows)) {
      const entry = await merge(olds.get(name), nows.get(name));
      if (entry) listing.set(name, entry);
    }
    return { kind: "folder", mode: (old?.kind === "folder" ? old : now).mode, ref: trees.make(listing) };
  };
  const root = await merge(await trees.root(before), await trees.root(after));
  return { before: trees.snapshotOf(root as Entry), after };
}
