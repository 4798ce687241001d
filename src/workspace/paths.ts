import { lstatSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";
import { codeOf } from "../errors.js";

export function isWithin(folder: string, path: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

/** Where the path really leads, even if its end does not exist yet or is a dangling link. */
export function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
  }
  const parent = realPath(dirname(path));
  const own = join(parent, basename(path));
  const isLink = lstatSync(own, { throwIfNoEntry: false })?.isSymbolicLink();
  return isLink ? realPath(resolve(parent, readlinkSync(own))) : own;
}
