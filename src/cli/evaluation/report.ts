/** An evaluation's report, for a person. */

import { oneLine, paragraphs, plural } from "../../base/text.js";
import type { EvaluationReport } from "../../engine/index.js";
import { table } from "../terminal.js";

type Difference = EvaluationReport["differences"][number];
type Measure = Difference["better"][number];
type Learning = NonNullable<EvaluationReport["learning"]>;

const percent = (rate: number): string => `${Math.round(rate * 100)}%`;
const money = (cost: number | null): string => cost?.toFixed(4) ?? "-";
const chance = (p: number): string => (p < 0.001 ? "p < 0.001" : `p = ${p.toFixed(3)}`);

const MEASURES: Record<
  Measure,
  { title: string; better: string; worse: string; show(value: number): string }
> = {
  passed: { title: "PASSED", better: "more passes", worse: "fewer passes", show: percent },
  passedFirstTry: {
    title: "FIRST TRY",
    better: "more passes at the first try",
    worse: "fewer passes at the first try",
    show: percent,
  },
  steps: { title: "STEPS", better: "fewer steps", worse: "more steps", show: (steps) => steps.toFixed(1) },
  tokens: {
    title: "TOKENS",
    better: "fewer tokens",
    worse: "more tokens",
    show: (tokens) => tokens.toFixed(0),
  },
  cost: { title: "COST", better: "a lower cost", worse: "a higher cost", show: money },
};

function armsTable({ arms }: EvaluationReport): string {
  return `The totals of each arm:\n${table([
    ["ARM", "PASSED", "FIRST TRY", "STEPS", "TOKENS", "LEARNING TOKENS", "COST"],
    ...Object.entries(arms).map(([name, { runs, passed, passedFirstTry, ...arm }]) => [
      name,
      ...[passed, passedFirstTry].map((count) => `${count}/${runs}`),
      ...[arm.steps, arm.tokens, arm.learningTokens].map(String),
      money(arm.cost),
    ]),
  ])}`;
}

function differencesTable(differences: Difference[]): string {
  const cell = (difference: Difference, measure: Measure): string => {
    const signed = (value: number): string => {
      const size = MEASURES[measure].show(Math.abs(value));
      return /[1-9]/.test(size) ? `${value < 0 ? "-" : "+"}${size}` : size;
    };
    const { mean, interval } = difference[measure] ?? {};
    if (mean === undefined) return "-";
    return interval ? `${signed(mean)} (${interval.map(signed).join(" to ")})` : signed(mean);
  };
  const measures = (Object.keys(MEASURES) as Measure[]).filter((one) =>
    differences.some((each) => each[one]),
  );
  return `The difference for one task, with its 95% interval:\n${table([
    ["", ...differences.map(({ arm, against }) => `${arm} against ${against}`)],
    ...measures.map((measure) => [MEASURES[measure].title, ...differences.map((one) => cell(one, measure))]),
  ])}`;
}

function verdictLine({
  arm,
  against,
  tasks,
  verdict,
  better,
  worse,
  onTheseTasks: local,
}: Difference): string {
  const gains = better.map((measure) => MEASURES[measure].better).join(", ");
  const losses = worse.map((measure) => MEASURES[measure].worse).join(", ");
  const said = {
    helps: `helps, with ${gains}${losses && `, but ${losses}`}.`,
    harms: `does harm, with ${losses}.`,
    mixed: `mixed, with ${gains}, but ${losses}.`,
    costsMore: "shows no gain, and uses more tokens.",
    inconclusive: "inconclusive. More tasks would narrow the intervals.",
  }[verdict];
  const here =
    local &&
    ` On ${tasks === 1 ? "this task" : "these tasks"} it has ${MEASURES[local.measure][local.isBetter ? "better" : "worse"]} (${chance(local.p)}), which may not hold for others.`;
  return `${arm} against ${against}: ${said}${here ?? ""}`;
}

function harmLine(harm: EvaluationReport["harmful"][number]): string {
  const { worse, show } = MEASURES[harm.measure];
  const who =
    harm.skills.join(" or ") + (harm.skills.length > 1 ? ", which were always selected together," : "");
  const did = harm.isConclusive ? "did harm" : "may have done harm, though chance could explain it";
  const figures = `${show(harm.with)} against ${show(harm.without)} with no skill`;
  return `The skill ${who} ${did}: ${worse}, ${figures}, in ${plural(harm.runs, "attempt")} at ${plural(harm.tasks.length, "task")} (${chance(harm.p)}).`;
}

function paybackLine(
  what: string,
  { tasks, interval }: NonNullable<Learning["payback"]>["tokens"],
  isSure: boolean,
): string {
  const [soonest = null, latest = null] = interval ?? [];
  if (tasks === null)
    return `In ${what}, ${isSure && soonest === null ? "learning never pays for itself" : "the payback is inconclusive"}: no saving was measured.`;
  const after = `after ${plural(tasks, "task")}${soonest === latest ? "" : ` (${soonest} to ${latest ?? "never"})`}`;
  return isSure && latest !== null
    ? `In ${what}, learning pays for itself ${after}.`
    : `In ${what}, the payback is inconclusive. At the measured saving, it would come ${after}.`;
}

function learningLines({ training, skills, against, payback }: Learning, report: EvaluationReport): string[] {
  const names = skills.map(({ name, origin }) => `${name} (${origin})`).join(", ");
  const learnt = `From ${plural(training.runs, "task")}, of which ${training.passed} passed, warm learnt ${names || "no skill"}.`;
  if (against === null || skills.length === 0) return [learnt];
  if (!payback)
    return [learnt, "There is no payback to give, since warm passed less often or tokens are unknown."];
  const isSure = report.inconclusive === null;
  return [
    `${learnt} Its savings are against ${against}.`,
    paybackLine("tokens", payback.tokens, isSure),
    ...(payback.cost ? [paybackLine("cost", payback.cost, isSure)] : []),
  ];
}

export function describeReport(report: EvaluationReport): string {
  const { planned, attempts, differences, harmful, learning, inconclusive, spent } = report;
  const excluded = attempts.filter(({ counts }) => !counts);
  const remarks = [
    excluded.length > 0 &&
      excluded.length < attempts.length &&
      `Left out: ${plural(excluded.length, "attempt")}. The last was at ${excluded.at(-1)?.task}: ${oneLine(excluded.at(-1)?.cause ?? "", 300)}`,
    attempts.some((row) => row.isUndercounted) &&
      "The provider did not report all tokens, so those figures are too low.",
    `In all, it used ${spent.tokens} tokens${spent.cost === null ? "" : `, at a cost of ${money(spent.cost)}`}.`,
    learning &&
      `That includes ${learning.training.tokens} tokens for doing the tasks that warm learnt from, which count for no arm.`,
  ];
  return paragraphs(
    attempts.length < planned && `Unfinished, with ${attempts.length} of ${planned} attempts made. So far:`,
    armsTable(report),
    differences.length > 0 && differencesTable(differences),
    inconclusive && `The evaluation is inconclusive. ${inconclusive}`,
    differences
      .filter(({ onTheseTasks }) => !inconclusive || onTheseTasks)
      .map(verdictLine)
      .join("\n"),
    harmful.map(harmLine).join("\n"),
    learning && learningLines(learning, report).join("\n"),
    remarks.filter(Boolean).join("\n"),
  );
}
