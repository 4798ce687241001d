import type { ChosenSkill } from "../../events/skills.js";
import { type Projection, projection } from "../projection.js";

export interface SkillsView {
  selected: ChosenSkill[];
  plan: string;
  /** The selector had skills to choose from, and answered. */
  hadChoice: boolean;
  /** Skills that the model fetched in mid-run. */
  retrieved: Omit<ChosenSkill, "body">[];
}

export const skills: Projection<SkillsView> = projection<SkillsView>(
  { selected: [], plan: "", hadChoice: false, retrieved: [] },
  {
    "skills.selected": (view, { data }) => {
      view.selected = data.skills;
      view.plan = data.plan ?? "";
      view.hadChoice = data.candidates !== undefined;
    },
    "skill.retrieved": (view, { data: { skill } }) => {
      if (![...view.selected, ...view.retrieved].some(({ name }) => name === skill.name))
        view.retrieved.push(skill);
    },
  },
);
