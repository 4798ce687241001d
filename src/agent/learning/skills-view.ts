import type { ChosenSkill } from "../../skills/shapes.js";
import { type Projection, projection } from "../view.js";

export interface SkillsView {
  selected: ChosenSkill[];
  /** Set for a trial run. */
  pinned: ChosenSkill[] | null;
  plan: string;
  /** The selector had skills to choose from, and answered. */
  hadChoice: boolean;
  /** Skills that the model fetched in mid-run. */
  retrieved: Omit<ChosenSkill, "body">[];
}

export const skills: Projection<SkillsView> = projection<SkillsView, unknown>(
  { selected: [], pinned: null, plan: "", hadChoice: false, retrieved: [] },
  {
    "skills.pinned": (view, { data }) => {
      view.pinned = data.skills;
    },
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
