import { isDeepStrictEqual } from "node:util";
import type { RunResult } from "../engine/index.js";
import { diffOf, loadRun, readLedger, textOf } from "../engine/index.js";
import { isLive } from "../skills/current.js";
import { keyOf } from "../skills/ledger.js";
import type { Connection } from "./connect.js";
import { defaultSkillFolders } from "./folders.js";

/** For each skill of a person's that the run has replaced: what changed, and the command that undoes it. */
export async function replacedSkillLines(
  { runtime, config, command }: Connection,
  { id, evolvedSkills }: RunResult,
): Promise<string[]> {
  if (evolvedSkills.length === 0) return [];
  const ledger = await readLedger(runtime);
  const { skills: roots } = (await loadRun(runtime.store, id)).state.run.settings;
  const usual = config.skills ?? defaultSkillFolders(config.workspace ?? process.cwd());
  const folders = isDeepStrictEqual(roots, usual) ? [] : ["--skills", ...roots];
  return evolvedSkills
    .flatMap((skill) => ledger.versions[keyOf(skill)] ?? [])
    .filter((version) => version.base !== undefined && isLive(version))
    .flatMap((version) => [
      `Later runs use this version in place of your skill ${version.name}. Your file is unchanged.`,
      diffOf(textOf(ledger, version.parents[0]), version).trimEnd(),
      `Undo it with: ${command("skills", "rollback", version.name, version.version, ...folders)}`,
    ]);
}
