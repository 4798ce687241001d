import { basename, relative, resolve, sep } from "node:path";
import { isWithin, realPath } from "../workspace/paths.js";
import { ToolError } from "./tool.js";

export const CONFIG_FILE = "refold.config.json";

/** Where the file tools may go. All paths are real, with no links in them. */
export interface Scope {
  root: string;
  /** Neither read nor written: the store. */
  hidden: string[];
  /** Never written: the config, and the code that it names. */
  guarded: string[];
  /** Folders outside the workspace that may be read: those of skills. */
  readable(): string[];
}

export function pathToRead(scope: Scope, path: string): string {
  return confine(scope, path, [scope.root, ...scope.readable()]);
}

export function pathToWrite(scope: Scope, path: string): string {
  const real = confine(scope, path, [scope.root]);
  const names = [basename(real), basename(path)].map((name) => name.toLowerCase());
  // Git runs what its hooks and config name, so a write there would get around approval.
  const inGit = relative(scope.root, real).toLowerCase().split(sep).includes(".git");
  if (inGit || names.includes(CONFIG_FILE) || scope.guarded.includes(real)) {
    throw new ToolError("PathRefused", `${path} configures refold or git, and file tools may not change it.`);
  }
  return real;
}

/** How a path is shown to the model: relative to the workspace, where it lies inside. */
export function shown(scope: Scope, path: string): string {
  return isWithin(scope.root, path) ? relative(scope.root, path) || "." : path;
}

function confine(scope: Scope, path: string, folders: string[]): string {
  if (path.includes("\0")) throw new ToolError("PathRefused", "A path cannot hold a NUL character.");
  const real = realPath(resolve(scope.root, path));
  if (!folders.some((folder) => isWithin(folder, real))) {
    throw new ToolError("PathRefused", `${path} is outside the workspace. Use a path inside it.`);
  }
  if (scope.hidden.some((folder) => isWithin(folder, real) && !isWithin(folder, scope.root))) {
    throw new ToolError("PathRefused", `${path} is in refold's store, which tools may not touch.`);
  }
  return real;
}
