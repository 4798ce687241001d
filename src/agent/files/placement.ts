import { statSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, join, relative } from "node:path";
import { sha256 } from "../../store/chain.js";
import type { Store } from "../../store/store.js";
import { look } from "../../workspace/disk.js";
import { isFolder, isWithin, realPath } from "../../workspace/paths.js";
import { identityOf } from "../../workspace/tree.js";
import type { Settings } from "../settings.js";
import type { RunState } from "../state.js";

/** The settings that put a run in this very folder. `before` is what it would otherwise inherit. */
export function placedAt(runtime: { store: Store }, workspace: string, before?: Settings): Partial<Settings> {
  const { workspace: root = "", movedFrom } = before ?? {};
  const given =
    movedFrom && (isWithin(root, workspace) ? join(movedFrom, relative(root, workspace)) : workspace);
  return { workspace, workspaceId: markOf(runtime, workspace), movedFrom: given };
}

/**
 * A path says nothing on another machine, and nor does an inode in another container of the same
 * image. A rebuilt folder has another mark for everyone but its maker, so no one else works in it.
 */
function markOf({ store }: { store: Store }, folder: string): string | undefined {
  const { fleet } = store.backend;
  return markAs(folder, folder, fleet !== undefined && isWithin(realPath(fleet.workspaces), folder));
}

/** The mark that the folder would have at `path`. */
function markAs(folder: string, path: string, isOwn: boolean): string | undefined {
  const stats = look(folder);
  if (!stats?.isDirectory()) return undefined;
  // A Mac takes its name from each network that it joins.
  const machine = [process.platform === "darwin" ? "" : hostname(), identityOf(statSync("/"))];
  return sha256(JSON.stringify([machine, path, identityOf(stats), isOwn])).slice(0, 32);
}

/** Whether this is the very folder that got `mark` while it was at `path`. */
export function wasAt(folder: string, path: string, mark: string): boolean {
  return isFolder(folder) && markAs(folder, path, false) === mark;
}

/** The path, and then each folder above it. */
export function withAncestors(path: string): string[] {
  return path === dirname(path) ? [path] : [path, ...withAncestors(dirname(path))];
}

/** Whether the run has a workspace that this process does not share. Only a store on a server asks. */
export function isElsewhere(runtime: { store: Store }, { run: { settings } }: RunState): boolean {
  const { workspace, workspaceId } = settings;
  if (!runtime.store.backend.fleet || workspace === undefined) return false;
  return workspaceId === undefined || markOf(runtime, workspace) !== workspaceId;
}
