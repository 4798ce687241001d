import { z } from "zod";
import { assignment, chosenSkill, evolutionType, skillRef, versionStatus } from "./shapes.js";

function event<Type extends string, Shape extends z.ZodRawShape>(
  type: Type,
  shape: Shape,
): z.ZodObject<{ type: z.ZodLiteral<Type>; data: z.ZodObject<Shape> }> {
  return z.object({ type: z.literal(type), data: z.object(shape) });
}

export const storedVersion = chosenSkill.extend({
  origin: evolutionType,
  parents: z.array(skillRef),
  /** The version of the user's file that this one stands in for. It lapses when that file changes. */
  base: z.string().optional(),
  sourceRun: z.string(),
  model: z.string(),
  reason: z.string(),
  status: versionStatus,
  /** The writing run's uid and assignment, so that a resumed run finds what it had written. */
  key: z.string(),
});
export type StoredVersion = z.infer<typeof storedVersion>;

/** The events of the `$skills` stream, which outlives runs. `uid` comes first, since it is looked up by prefix. */
export const learningEvent = z.discriminatedUnion("type", [
  /** `excused`: phase 1 ended for a reason that no skill is to blame for. In `results`, 1 is a success. */
  event("run.noted", {
    uid: z.string(),
    run: z.string(),
    skills: z.array(skillRef),
    phase1: z.enum(["succeeded", "failed", "excused"]),
    tools: z.array(z.object({ name: z.string(), results: z.string() })),
  }),
  /** `doubted`: phase 1 succeeded, but the analysis found the task undone or the skill unused. */
  event("run.analyzed", { uid: z.string(), applied: z.array(skillRef), doubted: z.array(skillRef) }),
  /** `originals` are the parents that were files, whose text the store would otherwise not have. */
  event("version.added", { skill: storedVersion, originals: z.array(chosenSkill) }),
  /** `by` is a person, or the uid of the run whose outcome decided. */
  event("version.marked", { ...skillRef.shape, status: versionStatus, by: z.string(), reason: z.string() }),
  event("version.tried", { ...skillRef.shape, runs: z.array(z.string()), noWorse: z.boolean() }),
  /** `flagged` is every tool that now fails too often. `guards` name the evidence, which is not used twice. */
  event("checks.ran", {
    flagged: z.array(z.object({ name: z.string(), calls: z.number(), successes: z.number() })),
    requests: z.array(z.object({ assignment, guards: z.array(z.string()) })),
  }),
  event("request.settled", skillRef.shape),
]);
export type LearningEvent = z.infer<typeof learningEvent>;
export type LearningData<Type extends LearningEvent["type"]> = Extract<LearningEvent, { type: Type }>["data"];
