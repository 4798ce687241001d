import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { SKILL_FILES } from "./skills.js";
import type { World } from "./world.js";

export const WORKSPACE_FILES = { "notes.txt": "Some notes.\n", "old/draft.txt": "A draft.\n" };

export function layOut({ root, scenario }: World) {
  const write = (folder: string, files: Record<string, string>) => {
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(join(root, folder, path)), { recursive: true });
      writeFileSync(join(root, folder, path), content);
    }
  };
  if (scenario.workspace) write("workspace", WORKSPACE_FILES);
  if (scenario.skill) write("skills", SKILL_FILES);
}

/** It counts its own runs, outside the workspace. */
export function verifyCommand(failures: number) {
  return `echo >> ../verified; [ $(wc -l < ../verified) -gt ${failures} ]`;
}

/** Each file's text, and null for each folder. */
export function treeOf(root: string) {
  const paths = (readdirSync(root, { recursive: true }) as string[]).sort();
  return Object.fromEntries(
    paths.map((path) => [
      path,
      statSync(join(root, path)).isFile() ? readFileSync(join(root, path), "utf8") : null,
    ]),
  );
}
