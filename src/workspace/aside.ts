import { chmodSync, copyFileSync, mkdirSync, renameSync, rmdirSync, symlinkSync, unlinkSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf } from "../errors.js";
import { breathe, look } from "./disk.js";
import { namesIn, onDisk, targetOf } from "./names.js";
import { modeOf } from "./tree.js";

/** Lets the owner into a folder, whatever a tool has made of its mode. */
export function unlock(path: string): void {
  const stats = look(path);
  if (stats?.isDirectory() && (stats.mode & 0o700) !== 0o700) chmodSync(onDisk(path), modeOf(stats) | 0o700);
}

/** It may be cut short and run again: the destination appears whole or not at all. */
export async function moveAside(from: string, to: string): Promise<void> {
  mkdirSync(onDisk(dirname(to)), { recursive: true, mode: 0o700 });
  unlock(from);
  if (!look(to)) {
    try {
      return renameSync(onDisk(from), onDisk(to));
    } catch (error) {
      if (codeOf(error) !== "EXDEV") throw error;
    }
    const partial = `${dirname(to)}/.refold-partial`;
    await removeAll(partial);
    await copyAll(from, partial);
    if (look(partial)) renameSync(onDisk(partial), onDisk(to));
  }
  await removeAll(from);
}

/** Sockets and FIFOs hold nothing to copy. */
async function copyAll(from: string, to: string): Promise<void> {
  await breathe();
  const stats = look(from);
  if (stats?.isSymbolicLink()) symlinkSync(onDisk(targetOf(from)), onDisk(to));
  else if (stats?.isFile()) {
    if ((stats.mode & 0o400) === 0) chmodSync(onDisk(from), modeOf(stats) | 0o400);
    copyFileSync(onDisk(from), onDisk(to));
  } else if (stats?.isDirectory()) {
    unlock(from);
    mkdirSync(onDisk(to), modeOf(stats) | 0o700);
    for (const name of namesIn(from)) await copyAll(`${from}/${name}`, `${to}/${name}`);
  }
}

/** Unlike `rm`, it gets through read-only folders. */
export async function removeAll(path: string): Promise<void> {
  await breathe();
  const stats = look(path);
  if (!stats) return;
  if (!stats.isDirectory()) return unlinkSync(onDisk(path));
  unlock(path);
  for (const name of namesIn(path)) await removeAll(`${path}/${name}`);
  rmdirSync(onDisk(path));
}
