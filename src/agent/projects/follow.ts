/** A run of an embedded store follows its folder when the project is renamed or moved. */
import { basename, join, relative } from "node:path";
import { isFolder, isWithin, realPath } from "../../workspace/paths.js";
import { placedAt, wasAt, withAncestors } from "../files/placement.js";
import { projectMoved } from "../files/prompts.js";
import { hasEnded } from "../lifecycle/pending.js";
import type { Journal, Runtime } from "../runtime.js";
import type { RunState } from "../state.js";
import { readRecord, storePath } from "./records.js";

/** What was under `from` is under `to`. */
interface Move {
  from: string;
  to: string;
}

function apply({ from, to }: Move, path: string): string {
  return isWithin(from, path) ? join(to, relative(from, path)) : path;
}

function moveOf({ store: { backend }, defaults }: Runtime, { run }: RunState): Move | undefined {
  const { workspace, workspaceId = "" } = run.settings;
  // On a shared store, a folder that is not here is rebuilt.
  if (backend.fleet || workspace === undefined) return undefined;
  // A link may have been left at the old path.
  if (wasAt(workspace, workspace, workspaceId)) return { from: workspace, to: realPath(workspace) };

  const name = basename(backend.folder);
  const { root, formerRoots = [] } = (backend.folder === storePath(name) && readRecord(name)) || {};
  const recorded = formerRoots
    .filter(
      ({ root: from, until }) => isWithin(from, workspace) && (run.startedAt < until || !isFolder(workspace)),
    )
    .map(({ root: from }) => ({ from, to: root ?? from }))
    .find((move) => isFolder(apply(move, workspace)));
  if (recorded) return recorded;

  // A store that was named has no record, so the folder itself is looked for, around where refold is used.
  const places = [process.cwd(), defaults.workspace ?? "/"]
    .filter(isFolder)
    .map(realPath)
    .flatMap(withAncestors);
  return withAncestors(workspace)
    .reverse()
    .flatMap((from) => places.map((to) => ({ from, to })))
    .find((move) => wasAt(apply(move, workspace), workspace, workspaceId));
}

/** Where the run's folder is today, which its log says only once the run has been driven there. */
export function currentWorkspace(runtime: Runtime, state: RunState): string | undefined {
  const { workspace } = state.run.settings;
  const move = moveOf(runtime, state);
  return move && workspace ? apply(move, workspace) : workspace;
}

/** Records the run's new folder, if it has one, and tells the model. */
export function followProject(runtime: Runtime, journal: Journal): void {
  const { run } = journal.state;
  const { workspace: old = "", skills } = run.settings;
  const move = hasEnded(journal.state) ? undefined : moveOf(runtime, journal.state);
  if (!move || apply(move, old) === old) return;
  const folder = realPath(apply(move, old));
  const follow = (path: string): string => (isFolder(apply(move, path)) ? apply(move, path) : path);
  journal.record("settings.changed", {
    changes: { ...placedAt(runtime, folder), skills: skills.map(follow) },
    by: "engine",
  });
  journal.record("warning.raised", { message: `${old} has moved, so the run goes on in ${folder}.` });
  // Before its first phase the model has heard of no other folder.
  if (run.phases.length > 0 && !run.outcome && !run.stop)
    journal.record("note.added", { text: projectMoved(old, folder), later: true, moved: true });
}
