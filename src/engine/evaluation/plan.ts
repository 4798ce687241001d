/** What an evaluation will do, and in which order. */

import type { RunOptions } from "../../agent/settings.js";
import { RefoldError } from "../../base/errors.js";
import type { SkillOwner, SkillRef } from "../../skills/shapes.js";

/** The id of the machine that carries a plan out. */
export const EVALUATION = "refold.eval";

/** Tells by the id alone, so that a cancel of many runs needs no query for each. */
export function mayBeEvaluation(id: string): boolean {
  return /^(eval|trial)-/.test(id);
}

export interface Task {
  name: string;
  task: string;
  /** The folder of which each attempt gets a copy. */
  workspace?: string;
  /** In place of `workspace`: the run whose first snapshot and settings each attempt gets. */
  sourceRun?: string;
  setup?: string;
  verify?: string;
  heldOut?: boolean;
}

export interface Arm {
  name: string;
  /** The selector chooses among the user's skills. */
  selects?: boolean;
  /** It first learns from the tasks that are not held out. */
  learns?: boolean;
  /** It gets these stored versions, with no selection. Their text stays out of the plan, where no erasure would look. */
  pinned?: (SkillRef & { folder?: string })[];
}

export interface Plan {
  tasks: Task[];
  arms: Arm[];
  repeat: number;
  /** The user's folders of skills. */
  skills: string[];
  /** The file that lists the tasks. No attempt may read it, since it has the held-out ones. */
  file?: string;
  options: RunOptions & { baseUrl?: string };
  /** The version that is promoted if the first arm is no worse than the second. */
  trial?: SkillRef & { owner: SkillOwner };
}

/** One run that the plan calls for. */
export interface Attempt {
  task: Task;
  arm: Arm;
  /** It is learnt from, and not measured. */
  isTraining: boolean;
}

export const ARMS = {
  off: { name: "off" },
  cold: { name: "cold", selects: true },
  warm: { name: "warm", selects: true, learns: true },
} satisfies Record<string, Arm>;

/** The arms that are named, or else all that can tell something. */
export function armsFor(tasks: Task[], hasSkills: boolean, named?: string[]): Arm[] {
  const canLearn = tasks.some(({ heldOut }) => heldOut) && tasks.some(({ heldOut }) => !heldOut);
  const names = named ?? ["off", ...(hasSkills ? ["cold"] : []), ...(canLearn ? ["warm"] : [])];
  const refuse = (message: string): RefoldError => new RefoldError("invalid_input", message);
  const unknown = names.find((name) => !Object.hasOwn(ARMS, name));
  if (unknown !== undefined) throw refuse(`There is no arm "${unknown}". The arms are off, cold and warm.`);
  if (names.includes("warm") && !canLearn)
    throw refuse(
      "The arm warm learns from some tasks, and is measured on the others. Mark some, but not all, with heldOut: true.",
    );
  if (!named && names.length === 1)
    throw refuse(
      "There is nothing to compare. Name a folder of skills with --skills, or mark some tasks with heldOut: true to measure learning. For a baseline alone, give --arms off.",
    );
  return Object.values(ARMS).filter(({ name }) => names.includes(name));
}

/** Every arm is measured on the same tasks, so where one learns, those are the held-out ones. */
export function measuredTasks({ tasks, arms }: Plan): Task[] {
  return arms.some(({ learns }) => learns) ? tasks.filter(({ heldOut }) => heldOut) : tasks;
}

/**
 * All learning comes before the first held-out task. The arms then take turns to go first, so that a provider's
 * cache or a bad hour favours none of them.
 */
export function attemptsOf(plan: Plan): Attempt[] {
  const { tasks, arms, repeat } = plan;
  const training = arms
    .filter(({ learns }) => learns)
    .flatMap((arm) => tasks.flatMap((task) => (task.heldOut ? [] : { task, arm, isTraining: true })));
  const measured = measuredTasks(plan);
  const rounds = Array.from({ length: repeat }, (_, round) =>
    measured.flatMap((task, index) => {
      const first = (round + index) % arms.length;
      return [...arms.slice(first), ...arms.slice(0, first)].map((arm) => ({ task, arm, isTraining: false }));
    }),
  );
  return [...training, ...rounds.flat()];
}
