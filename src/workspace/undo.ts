import { childPath, isUnder } from "./names.js";
import { type Entry, isSame, type Listing, namesOf, type Trees } from "./tree.js";

/** Two snapshots, and what changed between them is to be taken back. */
export interface Stretch {
  before: string;
  after: string;
  /** Only these paths, with what is under them. */
  only?: string[];
}

export interface Undone {
  /** The snapshot to bring the workspace to. Its new listings are in `trees`, and not yet stored. */
  target: string;
  /** Paths that have changed since, and so stay as they are. */
  conflicts: string[];
}

interface Job {
  trees: Trees;
  /** The identities of the unstored paths that exist now. Only those can be put back. */
  present: Set<string>;
  /** Unstored paths that a later stretch replaced, with their identity before. What is there now stands in. */
  replaced: Map<string, string>;
  conflicts: Set<string>;
  only: string[];
}

/** Works out the workspace without these stretches' changes, and with everyone else's. It touches no file. */
export async function undo(trees: Trees, current: string, stretches: Stretch[]): Promise<Undone> {
  const present = new Set((await trees.unstored(current)).values());
  const conflicts = new Set<string>();
  const replaced = new Map<string, string>();
  let root = await trees.root(current);
  for (const { before, after, only = [""] } of joined(stretches).reverse()) {
    const job = { trees, present, replaced, conflicts, only };
    root = (await takeBack(job, "", root, await trees.root(before), await trees.root(after))) ?? root;
  }
  return { target: trees.snapshotOf(root), conflicts: [...conflicts].sort() };
}

/** Stretches with nothing between them are one, so that states in passing count for nothing. */
function joined(stretches: Stretch[]): Stretch[] {
  const all: Stretch[] = [];
  for (const next of stretches) {
    const last = all.at(-1);
    if (last?.after === next.before && last.only === next.only) last.after = next.after;
    else all.push({ ...next });
  }
  return all;
}

type Maybe = Entry | undefined;

async function takeBack(job: Job, path: string, now: Maybe, before: Maybe, after: Maybe): Promise<Maybe> {
  const isChosen = job.only.some((chosen) => isUnder(chosen, path));
  const isOnTheWay = job.only.some((chosen) => isUnder(path, chosen));
  if (isSame(before, after) || job.conflicts.has(path) || !(isChosen || isOnTheWay)) return now;
  const isAsLeft = isSame(now, after) || (after !== undefined && job.replaced.get(path) === after.ref);
  const conflict = (): Maybe => {
    if (!isSame(now, before)) job.conflicts.add(path);
    return now;
  };
  if (before?.kind === "unstored" && !job.present.has(before.ref)) {
    if (isAsLeft) job.replaced.set(path, before.ref);
    return now;
  }

  const staysFolder = now?.kind === "folder" && (before?.kind === "folder" || after?.kind === "folder");
  if (!staysFolder && !isAsLeft) return conflict();
  if (!staysFolder && before?.kind !== "folder") return isChosen ? before : now;

  const listing = await takeBackWithin(job, path, now, before, after);
  if (before?.kind !== "folder") {
    if (listing.size === 0) return before;
    // What others have put in it keeps the folder alive, in the place of whatever was there.
    if (before && isChosen) job.conflicts.add(path);
  }
  if (now?.kind !== "folder" && !isChosen && listing.size === 0) return now;
  const keepsMode =
    now?.kind === "folder" && !(isChosen && before?.kind === "folder" && now.mode === after?.mode);
  return { kind: "folder", mode: (keepsMode ? now : (before as Entry)).mode, ref: job.trees.make(listing) };
}

async function takeBackWithin(
  job: Job,
  path: string,
  now: Maybe,
  before: Maybe,
  after: Maybe,
): Promise<Listing> {
  const listing = new Map(await job.trees.children(now));
  const [old, left] = [await job.trees.children(before), await job.trees.children(after)];
  for (const name of namesOf(old, left)) {
    const entry = await takeBack(
      job,
      childPath(path, name),
      listing.get(name),
      old.get(name),
      left.get(name),
    );
    if (entry) listing.set(name, entry);
    else listing.delete(name);
  }
  return listing;
}
