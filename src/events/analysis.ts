import { z } from "zod";
import { count, fact, problem } from "./shapes.js";

export const evolutionType = z.enum(["fix", "derived", "captured"]);
export type EvolutionType = z.infer<typeof evolutionType>;

/** One text of one skill. */
export const skillRef = z.object({ name: z.string(), version: z.string() });
export type SkillRef = z.infer<typeof skillRef>;

/** `pending` waits for `skills promote`. Only `provisional` and `trusted` can be selected. */
export const versionStatus = z.enum(["pending", "provisional", "trusted", "rolledBack"]);
export type VersionStatus = z.infer<typeof versionStatus>;

function listOf<Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> {
  return z.preprocess((given) => given ?? [], z.array(item).default([]));
}
const words = z.preprocess((given) => given ?? "", z.string().default(""));

/** The arguments of `report_analysis`. Models leave out, or send null for, what they have nothing to say of. */
export const analysisReport = z.object({
  taskCompleted: z.boolean(),
  note: words,
  toolIssues: listOf(z.object({ tool: z.string(), note: words })),
  skills: listOf(z.object({ name: z.string(), applied: z.boolean(), note: words })),
  suggestions: listOf(z.object({ type: evolutionType, targets: listOf(z.string()), direction: z.string() })),
});
export type AnalysisReport = z.infer<typeof analysisReport>;

export const assignment = z.object({
  type: evolutionType,
  targets: z.array(skillRef),
  direction: z.string(),
  /** The run that shows the need. */
  source: z.string(),
  /** A periodic check asked for it, and not this run's analysis. */
  periodic: z.boolean().optional(),
});
export type Assignment = z.infer<typeof assignment>;

const evolvedSkill = skillRef.extend({
  origin: evolutionType,
  parents: z.array(skillRef),
  status: versionStatus,
});
export type EvolvedSkill = z.infer<typeof evolvedSkill>;

/** A suggestion that led to no skill. */
export const dropped = z.object({ type: evolutionType, targets: z.array(z.string()), reason: z.string() });
export type Dropped = z.infer<typeof dropped>;

/** What follows a run's outcome. `index` is a place in the plan's assignments. */
export const analysisEvents = {
  /** This run's outcome made a provisional version trusted, or rolled it back. */
  "skill.judged": fact({ ...skillRef.shape, status: versionStatus }),
  "evolution.planned": fact({ assignments: z.array(assignment), dropped: z.array(dropped) }),
  "candidate.refused": fact({ index: count, problems: z.array(z.string()) }),
  "skill.evolved": fact({ index: count, skill: evolvedSkill }),
  "evolution.dropped": fact({ index: count, reason: z.string() }),
  "learning.failed": fact({ error: problem }),
};
