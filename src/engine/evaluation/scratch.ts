/** An evaluation's scratch folder. It holds one attempt's files and skills at a time, and nothing of an earlier one. */

import { constants, existsSync, lstatSync, mkdirSync, mkdtempSync, readlinkSync, symlinkSync } from "node:fs";
import { cp } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import { checkoutRun } from "../../agent/files/checkout.js";
import { runSetup } from "../../agent/files/setup.js";
import { storeFolder } from "../../agent/files/surroundings.js";
import { loadRun } from "../../agent/reducer.js";
import type { Runtime } from "../../agent/runtime.js";
import { loadSkills } from "../../skills/load.js";
import { removeAll } from "../../workspace/aside.js";
import { gitRootOf } from "../../workspace/ignore-files.js";
import { existingFolder, isFolder, isWithin, realPath } from "../../workspace/paths.js";
import { scratchOf } from "./leftovers.js";
import type { Attempt, Plan } from "./plan.js";
import { copyRepository, newRepository, overlook } from "./repository.js";

/** Where an attempt works. */
export interface Place {
  workspace?: string;
  skills: string[];
  /** What its source run had, and the snapshot lacks. */
  missing: string[];
}

/** A link within the folder leads to the copy, and any other to where it led before. */
function targetInCopy(from: string, link: string): string {
  const text = readlinkSync(link);
  const named = resolve(dirname(link), text);
  if (!isAbsolute(text) && isWithin(from, named)) return text;
  const target = existsSync(link) ? realPath(link) : named;
  return isWithin(from, target) ? relative(dirname(link), target) || "." : target;
}

function copyFolder(from: string, to: string, leftOut: string[], signal: AbortSignal): Promise<void> {
  return cp(from, to, {
    recursive: true,
    preserveTimestamps: true,
    mode: constants.COPYFILE_FICLONE,
    filter(path, copy) {
      signal.throwIfAborted();
      const stats = lstatSync(path);
      // A .git that is a file or a link leads to the user's own repository.
      if (leftOut.includes(path) || (basename(path) === ".git" && !stats.isDirectory())) return false;
      if (!stats.isSymbolicLink()) return stats.isFile() || stats.isDirectory();
      symlinkSync(targetInCopy(from, path), copy);
      return false;
    },
  });
}

async function copyWorkspace(
  source: string,
  folder: string,
  hidden: string[],
  signal: AbortSignal,
): Promise<string> {
  const from = existingFolder(source, "workspace");
  const workspace = join(folder, basename(from));
  const inside = hidden.filter((path) => path !== from && isWithin(from, path));
  await copyFolder(from, workspace, [...inside, join(from, ".git")], signal);
  if (gitRootOf(from) === from) {
    await copyRepository(from, workspace);
    await overlook(
      workspace,
      inside.map((path) => relative(from, path)),
    );
  }
  return workspace;
}

/** The workspace lies as deep in the folder as the source run's did in its repository. */
async function restoreWorkspace(
  runtime: Runtime,
  id: string,
  folder: string,
): Promise<Omit<Place, "skills">> {
  const { state: source } = await loadRun(runtime.store, id);
  const original = source.run.settings.workspace;
  if (original === undefined) return { missing: [] };
  const repository = source.files.head && isFolder(original) ? gitRootOf(original) : undefined;
  const below = repository ? relative(repository, original) : "";
  const workspace = join(folder, below);
  const { unstored } = await checkoutRun(runtime, id, { at: 1, to: workspace });
  if (repository) await copyRepository(repository, folder, below, source);
  else if (source.files.head) await newRepository(folder);
  return { workspace, missing: unstored };
}

/** Empties the scratch folder, and fills it for an attempt. */
export async function prepare(
  runtime: Runtime,
  { salt, id, plan, attempt }: { salt: string; id: string; plan: Plan; attempt: Attempt },
  signal: AbortSignal,
): Promise<Place> {
  const { task, arm } = attempt;
  const scratch = scratchOf(salt, id);
  await removeAll(scratch);
  mkdirSync(scratch, { mode: 0o700 });
  // A new name each time, since a setup command may have outlived a kill.
  const folder = mkdtempSync(`${scratch}/`);

  // Always at the same path, since a learnt skill names its parent's folder.
  const skills = join(scratch, "skills");
  mkdirSync(skills);
  const own = loadSkills(plan.skills).skills;
  for (const { name, folder: from } of arm.selects ? own : [])
    await copyFolder(from, join(skills, name.replace(/[/\\]|^\./g, "-")), [], signal);

  // An arm with no skills must not find them among the files.
  const withheld = arm.selects ? [] : own.flatMap((skill) => [skill.folder, dirname(skill.path)]);
  const hidden = [storeFolder(runtime), scratch, ...(plan.file ? [plan.file] : []), ...withheld];
  const { workspace, missing } =
    task.sourceRun === undefined
      ? { workspace: await copyWorkspace(task.workspace ?? "", folder, hidden, signal), missing: [] }
      : await restoreWorkspace(runtime, task.sourceRun, folder);
  if (workspace && task.setup !== undefined) await runSetup(runtime, workspace, task.setup, signal);
  return {
    workspace,
    skills: arm.selects ? [skills] : [],
    missing: missing.filter((path) => !existsSync(join(workspace ?? "", path))),
  };
}
