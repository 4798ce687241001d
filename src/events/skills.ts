import { z } from "zod";
import { fact, transition } from "./shapes.js";

export const chosenSkill = z.object({
  name: z.string(),
  description: z.string(),
  folder: z.string().optional(),
  /** Those of further parents, for a skill that was derived from several. */
  otherFolders: z.array(z.string()).optional(),
  /** Names this text of the skill, which evolution or an edit may replace. */
  version: z.string(),
  body: z.string(),
});
export type ChosenSkill = z.infer<typeof chosenSkill>;

export const skillEvents = {
  /** Makes the run one side of a trial: it gets these skills and no others, and counts in no record. */
  "skills.pinned": fact({ skills: z.array(chosenSkill) }),
  "skills.selected": transition({
    skills: z.array(chosenSkill),
    plan: z.string().optional(),
    /** The names that the model chose from. */
    candidates: z.array(z.string()).optional(),
    /** Skills that were skipped, or why selection failed. */
    warnings: z.array(z.string()).optional(),
  }),
  "skill.retrieved": fact({ skill: chosenSkill.omit({ body: true }) }),
};
