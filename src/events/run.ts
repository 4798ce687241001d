import { z } from "zod";
import { runInput, ties } from "./agents.js";
import { settings } from "./settings.js";
import { count, digest, endStatus, fact, problem, toolSpec, transition } from "./shapes.js";
import { stepsChoice } from "./step.js";

export const phaseName = z.enum(["toolsOnly", "phase1", "phase2", "analyzing"]);
export type PhaseName = z.infer<typeof phaseName>;

/** The run as a whole, and its phases. */
export const runEvents = {
  "run.started": fact({
    format: count,
    behaviour: count,
    /** The digest of each machine's definition. */
    machines: z.record(z.string(), digest),
    id: z.string(),
    /** Random, so that idempotency keys differ even where an id is used again. */
    uid: z.string().regex(/^[\w-]+$/),
    task: z.string(),
    context: z.unknown().optional(),
    settings,
    input: runInput.optional(),
    ties: ties.optional(),
  }),
  "run.claimed": fact({
    epoch: count,
    driver: z.string(),
    host: z.string(),
    pid: count,
    worker: z.boolean().optional(),
  }),
  /** The driver left in good order, so the claims before this were no crashes. */
  "run.released": fact({}),
  /** So many drivers in a row died with no progress that only a resume by name goes on. */
  "run.parked": fact({ crashes: count }),
  "run.unparked": fact({ by: z.string() }),
  "run.slept": fact({ ms: count }),
  "run.steered": fact({ text: z.string(), by: z.string() }),
  "settings.changed": fact({ changes: settings.partial(), by: z.string() }),
  "run.prepared": transition({}),
  "run.resumed": transition({}),
  "run.cancelled": transition({ by: z.string() }),
  "run.timedOut": transition({ seconds: z.number() }),
  "run.forked": transition({
    id: z.string(),
    uid: z.string().regex(/^[\w-]+$/),
    parent: z.string(),
    changes: settings.partial(),
  }),
  "run.finalized": transition({
    status: endStatus,
    answer: z.string().nullable(),
    output: z.unknown().optional(),
    error: problem.nullable(),
    /** With `analyze: "auto"`: the run has nothing to teach, so it is not analysed. */
    trivial: z.boolean().optional(),
  }),
  "run.ended": transition({}),

  "phase.started": transition({
    phase: phaseName,
    maxIterations: count.optional(),
    model: z.string().optional(),
    system: z.string(),
    /** Takes the place of `system` from the second step. */
    laterSystem: z.string().optional(),
    tools: z.array(toolSpec),
    /** The tool whose valid call ends the phase, in place of the completion token. */
    finishTool: z.string().optional(),
    /** Takes the place of the run's task. */
    task: z.string().optional(),
    /** Stands before the task, and says where it came from. */
    taskLabel: z.string().optional(),
    /** What the model is told before its first step. */
    briefing: z.string().optional(),
    /** The budget of steps that the model is told of. */
    stepBudget: count.optional(),
  }),
  "phase.ended": transition({
    status: endStatus,
    error: problem.nullable(),
    /** What the phase did that a cleanup cannot undo, and that a retry might do again. */
    irreversible: z.array(z.string()).optional(),
    choice: stepsChoice.optional(),
  }),
};
