import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { OpenOptions } from "../store/backend.js";
import { CONFIG_FILES } from "../tools/scope.js";
import { isFile, realPath } from "../workspace/paths.js";
import { findStore } from "./projects/find.js";
import { claimStore, storePath } from "./projects/records.js";

/** The nearest folder, from this one up, that has a config file or is a git checkout. Failing that, this one. */
export function projectRoot(start: string): string {
  for (let folder = start; ; folder = dirname(folder)) {
    const hasConfig = CONFIG_FILES.some((name) => isFile(join(folder, name)));
    if (hasConfig || existsSync(join(folder, ".git"))) return folder;
    if (folder === dirname(folder)) return start;
  }
}

/** One store a project, outside the project, where an agent's `git clean` cannot reach it. */
export async function defaultStore(cwd: string, { reading }: OpenOptions = {}): Promise<string> {
  const root = projectRoot(realPath(resolve(cwd)));
  const name = await findStore(root);
  if (!reading || existsSync(storePath(name))) claimStore(name, root);
  return storePath(name);
}
