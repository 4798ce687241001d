import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { CONFIG_FILES } from "../../tools/scope.js";
import { isFile } from "../../workspace/paths.js";

/** The nearest folder, from this one up, that has a config file or is a git checkout. Failing that, this one. */
export function projectRoot(start: string): string {
  for (let folder = start; ; folder = dirname(folder)) {
    const hasConfig = CONFIG_FILES.some((name) => isFile(join(folder, name)));
    if (hasConfig || existsSync(join(folder, ".git"))) return folder;
    if (folder === dirname(folder)) return start;
  }
}
