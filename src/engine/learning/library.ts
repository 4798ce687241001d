import type { Settings } from "../../events/settings.js";
import type { ChosenSkill } from "../../events/skills.js";
import { describeRemarks, loadSkills } from "../../skills/load.js";
import type { Runtime } from "../runtime.js";

/** The skills that a run may use. */
export async function offeredSkills(
  _runtime: Runtime,
  settings: Settings,
): Promise<{ skills: ChosenSkill[]; warnings: string[] }> {
  const loaded = loadSkills(settings.skills);
  return { skills: loaded.skills.filter((skill) => !skill.unavailable), warnings: describeRemarks(loaded) };
}
