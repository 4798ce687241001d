import { existsSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { sha256 } from "../events/stored.js";
import { stateFolder } from "../state-folder.js";
import { CONFIG_FILES } from "../tools/scope.js";
import { isFile, realPath } from "../workspace/paths.js";

/** The nearest folder, from this one up, that has a config file or is a git checkout. Failing that, this one. */
export function projectRoot(start: string): string {
  for (let folder = start; ; folder = dirname(folder)) {
    const hasConfig = CONFIG_FILES.some((name) => isFile(join(folder, name)));
    if (hasConfig || existsSync(join(folder, ".git"))) return folder;
    if (folder === dirname(folder)) return start;
  }
}

/** One store a project, outside the project, where an agent's `git clean` cannot reach it. */
export function defaultStore(cwd: string): string {
  const root = projectRoot(realPath(resolve(cwd)));
  return join(stateFolder(), `${basename(root).slice(0, 40)}-${sha256(root).slice(0, 12)}`);
}
