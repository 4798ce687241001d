import type { Work } from "./effect.js";

export function selectSkills({ journal }: Work): void {
  journal.record("skills.selected", { skills: [] });
}
