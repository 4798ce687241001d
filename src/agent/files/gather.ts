import { join, relative } from "node:path";
import { readEvents } from "../../store/events.js";
import type { Store } from "../../store/store.js";
import { isWithin } from "../../workspace/paths.js";
import { restore } from "../../workspace/restore.js";
import { type Entry, ROOT_NAME, Trees } from "../../workspace/tree.js";
import { undo } from "../../workspace/undo.js";
import { decode } from "../events.js";
import type { EffectContext } from "../runtime.js";
import { attribute } from "./attribution.js";
import { actsOf } from "./history.js";
import { childChangesClash } from "./prompts.js";
import { asideFolder, lockWorkspace, snapshot } from "./snapshots.js";

interface Family {
  /** Each folder that the run has worked in, oldest first. */
  folders: string[];
  children: string[];
  /** The children that have finished since the run last took stock of its files. */
  news: string[];
}

/** Whether a child may have finished in another folder, and this is a moment at which files may change. */
export function hasUnmergedChildFiles({ runtime, journal, memory }: EffectContext): boolean {
  const { run, children, calls, files, phase } = journal.state;
  if (!runtime.store.backend.fleet || !files.latest || memory.mergedChildren === children) return false;
  const isMidway = calls.open.some((call) => call.started) || files.restoring || phase.verification;
  return !isMidway && run.phases.length > 0 && !run.stop && !run.outcome;
}

/**
 * On one machine a child writes into its parent's folder. On another it has a copy, so its changes
 * are made again here. The snapshot that follows marks them as gathered; until then it can be repeated.
 */
export async function gatherFromChildren(work: EffectContext): Promise<void> {
  const { runtime, journal } = work;
  const { run, children, files } = journal.state;
  const root = run.settings.workspace ?? "";
  await journal.commit();
  const { folders, news } = await familyOf(runtime.store, journal.stream);
  if (news.length > 0) {
    const release = await lockWorkspace(work);
    if (!release) return;
    try {
      for (const child of news) await bringOver(work, root, folders, child);
      const taken = await snapshot(work);
      // Another child has finished meanwhile, and the mark would cover it too.
      if (journal.state.children !== children) return;
      const kept = { rules: files.rules ?? undefined, head: files.head ?? undefined };
      if (taken) journal.record("workspace.scanned", { snapshot: taken, ...kept });
    } finally {
      release();
    }
  }
  work.memory.mergedChildren = children;
}

async function familyOf(store: Store, id: string): Promise<Family> {
  const family: Family = { folders: [], children: [], news: [] };
  const types = ["run.started", "run.forked", "settings.changed", "workspace.scanned", "child.finished"];
  for await (const stored of readEvents(store, id, { types })) {
    const { type, data } = decode(stored);
    const { workspace } = "settings" in data ? data.settings : "changes" in data ? data.changes : {};
    if (workspace !== undefined) family.folders.push(workspace);
    if (type === "workspace.scanned" || type === "run.forked") family.news = [];
    if (type === "child.finished") for (const list of [family.children, family.news]) list.push(data.run);
  }
  return family;
}

async function bringOver(work: EffectContext, root: string, homes: string[], child: string): Promise<void> {
  const { runtime, journal } = work;
  const { store } = runtime;
  const { folders, children } = await familyOf(store, child);
  const [given] = folders;
  const home = given && homes.findLast((folder) => isWithin(folder, given));
  if (!given || !home || (home === root && folders.length === 1)) return;
  const current = await snapshot(work);
  if (!current) return;

  const trees = new Trees(store);
  const way = relative(home, given);
  let from: Entry | undefined = await trees.root(current);
  for (const name of way.split("/").filter(Boolean)) from = (await trees.children(from)).get(name);
  let clashes = [way];
  if (from?.kind === "folder") {
    const { stretches } = await attribute(trees, await actsOf(store, child));
    // Apply the child's changes by undoing their inverse, which reuses the conflict check.
    const opposites = stretches
      .map(({ before, after, only }) => ({ before: after, after: before, only }))
      .reverse();
    const { target, conflicts } = await undo(trees, trees.make(new Map([[ROOT_NAME, from]])), opposites);
    const site = { root: join(root, way), aside: join(asideFolder(runtime, journal.state.run.uid), child) };
    const left = await restore(trees, site, from, await trees.root(target));
    clashes = [...conflicts, ...left.keys()].map((path) => join(way, path));
  }
  if (clashes.length > 0)
    journal.record("note.added", { text: childChangesClash(child, clashes), later: true });
  for (const grandchild of children) await bringOver(work, join(root, way), folders, grandchild);
}
