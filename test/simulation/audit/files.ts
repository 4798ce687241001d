import type { RunEvent } from "../../../src/agent/events.js";
import { treeOf, WORKSPACE_FILES } from "../files.js";
import { expect, type World } from "../world.js";

const ORIGINAL = { old: null, ...WORKSPACE_FILES };
/** What the scripted calls may add. */
const WRITTEN = ["made", "made/deep", "made/deep/new.txt", "shell.txt", "shreds.txt"];

export function auditFiles(world: World, id: string, events: RunEvent[], workspace: string) {
  const tree = treeOf(workspace);
  const stray = Object.keys(tree).find((path) => !(path in ORIGINAL) && !WRITTEN.includes(path));
  expect(!stray, "no stray file", `${id} has left ${stray} in its workspace.`);
  const edits = tree["notes.txt"]?.match(/t\d+/g) ?? [];
  expect(new Set(edits).size === edits.length, "unsafe once", `An edit was made twice: ${edits}.`);
  auditCleanup(world, id, events);
}

/** Only what a tool did with no driver watching may stay, and then the event names it. */
function auditCleanup(world: World, id: string, events: RunEvent[]) {
  const tree = world.restored.get(id);
  const cleanup = events.find((event) => event.type === "workspace.restored");
  if (!tree || !cleanup) return;
  const wasUnwatched = events.some(
    ({ data }) => (data.unwatched || data.kind === "unknown") && !/_file$/.test(data.tool),
  );
  const kept = wasUnwatched ? (cleanup.data.kept ?? []).map(({ path }) => path.replace(/\/$/, "")) : [];
  for (const path of Object.keys({ ...ORIGINAL, ...tree })) {
    const isKept = kept.some((name) => `${path}/`.startsWith(`${name}/`) || name.startsWith(`${path}/`));
    expect(isKept || tree[path] === ORIGINAL[path], "cleanup restores", `${path} differs in ${id}.`);
  }
}
