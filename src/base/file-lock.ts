import { closeSync, fstatSync, openSync, statSync, unlinkSync } from "node:fs";
import { codeOf } from "./errors.js";
import { lazy } from "./lazy.js";

type TryLock = typeof import("fs-native-extensions").tryLock;

/** The addon is loaded at the first lock, so an engine that takes none runs where there is no build of it, as on Alpine. */
export const tryLock = ((...args: Parameters<TryLock>) => lazy.locks().tryLock(...args)) as TryLock;

/** Whether the path still leads to this open file. */
export function isOpenAt(fd: number, path: string): boolean {
  try {
    const [open, named] = [fstatSync(fd), statSync(path)];
    return open.ino === named.ino && open.dev === named.dev;
  } catch {
    return false;
  }
}

/**
 * Takes an OS lock, and returns what releases it. The OS also releases it when the process dies,
 * and children do not inherit it. Undefined: someone else has it, or is looking at it this instant.
 */
export function tryFileLock(path: string): (() => void) | undefined {
  const fd = openSync(path, "a", 0o600);
  // The last holder unlinks the file, and a lock on an unlinked file keeps no one out.
  if (!tryLock(fd) || !isOpenAt(fd, path)) {
    closeSync(fd);
    return undefined;
  }
  return () => {
    try {
      // If the folder was replaced, the path may be another holder's.
      if (isOpenAt(fd, path)) unlinkSync(path);
    } catch {
      // A file left behind is harmless. Only the lock on it counts.
    }
    closeSync(fd);
  };
}

/** The same, on a file that exists and stays. */
export function tryLockInPlace(path: string): (() => void) | undefined {
  const fd = openSync(path, "r+");
  if (tryLock(fd)) return () => closeSync(fd);
  closeSync(fd);
  return undefined;
}

export function isFileLocked(path: string): boolean {
  let fd: number;
  try {
    fd = openSync(path, "r");
  } catch (error) {
    if (codeOf(error) === "ENOENT") return false;
    throw error;
  }
  try {
    return !tryLock(fd, { shared: true });
  } finally {
    closeSync(fd);
  }
}
