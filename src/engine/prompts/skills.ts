/** The words of choosing and using skills. */

import type { Said } from "../../events/agents.js";
import type { ChosenSkill } from "../../events/skills.js";
import type { SkillRecord } from "../../skills/ledger.js";
import { clip, oneLine } from "../../text.js";
import { paragraphs } from "./step.js";

export const SELECT_SYSTEM =
  "You choose skills for an agent that is about to start a task. A skill is a written procedure. Choose at most 2, and only those that clearly fit: a skill that does not fit misleads the agent, so none is often the right answer. Where a skill has a record, prefer one that completes its tasks to one that falls back. Reply by calling select_skills.";

export const SELECT_DESCRIPTION =
  "Name the skills to use, best first, and say briefly how to go about the task.";

export const RETRIEVE_DESCRIPTION =
  "Fetch the text of a skill, which is a written procedure. Give its name, or say what you need to do.";

function recordLine({ selected, applied, completed, fellBack }: SkillRecord): string {
  return selected === 0
    ? ""
    : ` [selected ${selected}, applied ${applied}, completed ${completed}, fell back ${fellBack}]`;
}

export function selectRequest(
  task: string,
  earlier: readonly Said[],
  candidates: readonly (ChosenSkill & { record: SkillRecord })[],
): string {
  const lines = candidates.map(
    ({ name, description, record }) => `- ${name}: ${oneLine(description, 1024)}${recordLine(record)}`,
  );
  const turns = earlier.map(({ role, content }) => `[${role}] ${clip(content, 1000)}`);
  return paragraphs(
    turns.length > 0 && `The conversation before the task:\n${turns.join("\n")}`,
    `The task:\n${clip(task, 8000)}`,
    `The skills:\n${lines.join("\n")}`,
  );
}

export function skillInFull({ name, description, folder, otherFolders = [], body }: ChosenSkill): string {
  const where =
    folder === undefined ? "" : `\nIts own files are in ${[folder, ...otherFolders].join(" and ")}`;
  return `<skill name=${JSON.stringify(name)}>${where}\n\n${body || description}\n</skill>`;
}

export function skillsInFull(skills: readonly ChosenSkill[], plan: string, stay: boolean): string {
  return paragraphs(
    "These skills were chosen for the task. Follow them where they fit. Where one conflicts with the task or with what you find, the task and the facts come first.",
    !stay && "Their text is shown for this step only, and retrieve_skill brings it back.",
    ...skills.map(skillInFull),
    plan && `A plan to start from: ${plan}`,
  );
}

export function skillsInBrief(skills: readonly ChosenSkill[]): string {
  const lines = skills.map(({ name, folder }) => `- ${name}${folder === undefined ? "" : ` (${folder})`}`);
  return `You are following these skills. To read one again, call retrieve_skill with its name.\n${lines.join("\n")}`;
}

export const NO_SKILL_FOUND = "No skill matches that. Go on without one.";
