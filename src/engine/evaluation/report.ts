/** An evaluation's figures. They follow from its plan and its rows, so one that is under way has them too. */

import { compare, type Difference, type Harm, harmfulSkills } from "./compare.js";
import { attemptsOf, measuredTasks, type Plan } from "./plan.js";
import type { Row } from "./score.js";
import { type Estimate, FEWEST_TASKS, sum } from "./statistics.js";

export interface Totals {
  /** The attempts that count. */
  runs: number;
  passed: number;
  passedFirstTry: number;
  steps: number;
  /** With selection, and without learning. */
  tokens: number;
  /** Null where a model has no price. */
  cost: number | null;
}

export interface ArmReport extends Totals {
  /** Of analysis and evolution. Their cost is part of the arm's `cost`. */
  learningTokens: number;
  /** The attempts that never started, or were cut short through no fault of the model's work. */
  excluded: number;
  tasks: (Totals & { name: string })[];
}

/** After how many tasks the savings equal what learning took. Null: never, at the measured saving. */
export interface Payback {
  tasks: number | null;
  /** By the two ends of the saving's interval. */
  interval: [number | null, number | null] | null;
}

export interface Report {
  /** How many attempts the plan has. It is finished when `attempts` has as many. */
  planned: number;
  arms: Record<string, ArmReport>;
  differences: Difference[];
  harmful: Harm[];
  learning: {
    /** The attempts that it learnt from. That work would be done anyway, so it is in no arm's figures. */
    training: Totals;
    skills: Row["learnt"];
    /** The arm that the savings are against. */
    against: string | null;
    /** Null where the arms cannot be compared, or where fewer tasks passed with what was learnt. */
    payback: { tokens: Payback; cost: Payback | null } | null;
  } | null;
  /** Why the evaluation as a whole shows nothing, if that is so. */
  inconclusive: string | null;
  /** All that it has used, with training and the attempts that do not count. */
  spent: Pick<Totals, "tokens" | "cost">;
  attempts: Row[];
}

function costOf(costs: (number | null)[]): number | null {
  // An attempt that used nothing says nothing of whether there are prices.
  return costs.includes(null) || !costs.some(Boolean) ? null : sum(costs as number[]);
}

function totalsOf(rows: Row[]): Totals {
  const total = (field: "passed" | "passedFirstTry" | "steps" | "tokens"): number =>
    sum(rows.map((row) => Number(row[field])));
  return {
    runs: rows.length,
    passed: total("passed"),
    passedFirstTry: total("passedFirstTry"),
    steps: total("steps"),
    tokens: total("tokens"),
    cost: costOf(rows.map(({ cost }) => cost)),
  };
}

function paybackOf(spent: number, { mean, interval }: Estimate): Payback {
  const tasksAt = (change: number): number | null => (change < 0 ? Math.ceil(spent / -change) : null);
  return { tasks: tasksAt(mean), interval: interval && [tasksAt(interval[0]), tasksAt(interval[1])] };
}

function learningOf(rows: Row[], differences: Difference[]): Report["learning"] {
  const training = rows.filter(({ isTraining }) => isTraining);
  if (training.length === 0) return null;
  // The last is against the arm that lacks only the learning.
  const change = differences.findLast(({ arm }) => arm === training[0]?.arm);
  const cost = costOf(training.map(({ learningCost }) => learningCost));
  const isFair = change && change.passed.mean >= 0 && !rows.some((row) => row.isUndercounted);
  return {
    training: totalsOf(training.filter(({ counts }) => counts)),
    skills: training.flatMap(({ learnt }) => learnt),
    against: change?.against ?? null,
    payback: isFair
      ? {
          tokens: paybackOf(sum(training.map((row) => row.learningTokens)), change.tokens),
          cost: cost !== null && change.cost ? paybackOf(cost, change.cost) : null,
        }
      : null,
  };
}

/** Why these attempts cannot be compared at all, with the latest cause. */
export function whyNothingPassed(rows: Row[]): string | undefined {
  if (rows.length === 0 || rows.some(({ passed }) => passed)) return undefined;
  const worked = rows.findLast(({ counts }) => counts);
  if (worked)
    return `No attempt passed in any arm, so the set-up or the check may be at fault. ${worked.cause}`;
  const what = rows.some(({ run }) => run) ? "failed in set-up or was cut short" : "failed in set-up";
  return `Every attempt ${what}. ${rows.at(-1)?.cause}`;
}

/** `most` is on how many tasks any two arms can be compared. */
export function whyTooFew(plan: Plan, most = measuredTasks(plan).length): string | undefined {
  if (plan.arms.length < 2 || most >= FEWEST_TASKS) return undefined;
  const which = plan.arms.some(({ learns }) => learns) ? "held-out tasks" : "tasks";
  return `The runs are too few. A verdict needs ${FEWEST_TASKS} ${which} that each arm attempts, and there ${most === 1 ? "is" : "are"} ${most}.`;
}

export function reportOf(plan: Plan, rows: Row[]): Report {
  const measured = rows.filter(({ isTraining }) => !isTraining);
  const counted = (name: string): Row[] => measured.filter(({ arm, counts }) => arm === name && counts);
  const armOf = (name: string): ArmReport => {
    const own = counted(name);
    const all = rows.filter(({ arm }) => arm === name);
    return {
      ...totalsOf(own),
      cost: costOf([...own.map(({ cost }) => cost), ...all.map(({ learningCost }) => learningCost)]),
      learningTokens: sum(all.map(({ learningTokens }) => learningTokens)),
      excluded: all.filter(({ counts }) => !counts).length,
      tasks: measuredTasks(plan).map(({ name }) => ({
        name,
        ...totalsOf(own.filter(({ task }) => task === name)),
      })),
    };
  };
  const names = plan.arms.map(({ name }) => name);
  const differences = names.flatMap((name, index) =>
    names.slice(0, index).flatMap((other) => compare(counted(name), counted(other)) ?? []),
  );
  const compared = Math.max(0, ...differences.map(({ tasks }) => tasks));
  return {
    planned: attemptsOf(plan).length,
    arms: Object.fromEntries(names.map((name) => [name, armOf(name)])),
    differences,
    harmful: harmfulSkills(names.flatMap(counted), counted("off")),
    learning: learningOf(rows, differences),
    inconclusive: whyNothingPassed(measured) ?? whyTooFew(plan, compared) ?? null,
    spent: {
      tokens: sum(rows.map((row) => row.tokens + row.learningTokens)),
      cost: costOf(rows.flatMap((row) => [row.cost, row.learningCost])),
    },
    attempts: rows,
  };
}
