import type { ModelReply } from "../../src/models/model.js";
import type { ModelRequest } from "../../src/models/protocol.js";
import type { World } from "./world.js";

const SKILL = "tidy-notes";
const DESCRIPTION = "Tidy the notes in a folder. Use it when notes need tidying.";

export const SKILL_FILES = {
  [`${SKILL}/SKILL.md`]: `---\nname: ${SKILL}\ndescription: ${DESCRIPTION}\n---\n\n# Tidy notes\n\n1. Read notes.txt.\n2. Sort its lines.\n`,
};

export function report({ scenario }: World) {
  return {
    taskCompleted: true,
    note: "The notes were tidied.",
    toolIssues: [],
    skills: scenario.skill === "picked" ? [{ name: SKILL, applied: true, note: "It was followed." }] : [],
    suggestions: (scenario.suggestions ?? []).map((type) => ({
      type,
      targets: type === "captured" ? [] : [SKILL],
      direction: `Write a ${type} version that checks its work.`,
    })),
  };
}

/** The model's answer to a question outside the step loop. */
export function consultation(world: World, { purpose, messages }: ModelRequest): ModelReply {
  if (purpose === "summary") return { text: "Some steps were taken." };
  if (purpose === "select") {
    const skills = world.scenario.skill === "picked" ? [SKILL] : [];
    return { toolCalls: [{ name: "select_skills", arguments: { skills, plan: "Follow it." } }] };
  }
  // Each text is new, so a version that is stored twice cannot hide as a duplicate.
  const number = world.count("skill texts");
  const type = /Write a (\w+) version/.exec(messages.map(({ content }) => content).join())?.[1] ?? "fix";
  const steps = Array.from(
    { length: 8 },
    (_, step) => `${step + 1}. Check part${number}x${step} of list${step}y${number}.`,
  );
  const skill = {
    name: type === "fix" ? SKILL : `${type}-${number}`,
    description: type === "fix" ? DESCRIPTION : `Check list ${number}. Use it when that list changes.`,
    body: `# Check the notes\n\n${steps.join("\n")}\n`,
  };
  return { toolCalls: [{ name: "write_skill", arguments: skill }] };
}
