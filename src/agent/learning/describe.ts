import type { EventLines } from "../events.js";

export const learningLines: EventLines = {
  "skills.selected": ({ skills }) => skills.map((skill) => skill.name).join(", ") || "none",
  "skill.judged": ({ name, version, status }) => `${name}@${version} is now ${status}`,
  "skill.evolved": ({ skill }) => `${skill.name}@${skill.version}`,
  "candidate.refused": ({ problems }) => problems.join(" "),
  "evolution.dropped": ({ reason }) => reason,
};
