/** Where a command works, and where its skills are, when no flag says. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { existingFolder } from "../workspace/paths.js";
import type { Config } from "./config.js";

export interface FolderFlags {
  skills?: string[];
  workspace?: string;
}

export function defaultSkillFolders(workspace: string): string[] {
  return [".agents", ".claude"]
    .map((folder) => join(workspace, folder, "skills"))
    .filter((folder) => existsSync(folder));
}

export function workspaceOf(flags: FolderFlags, config: Config): string {
  return existingFolder(flags.workspace ?? config.workspace ?? ".", "workspace");
}

/** The folders that `run` would load. */
export function rootsOf(flags: FolderFlags, config: Config): string[] {
  const roots = flags.skills ?? config.skills ?? defaultSkillFolders(workspaceOf(flags, config));
  return roots.map((root) => existingFolder(root, "skills folder"));
}
