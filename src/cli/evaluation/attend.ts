import { oneLine, plural } from "../../base/text.js";
import {
  type AttemptRow,
  attemptsOf,
  type Evaluation,
  type EvaluationPlan,
  type MachineResult,
  startEvaluation,
} from "../../engine/index.js";
import { flagOf } from "../advice.js";
import { openDisplay } from "../attend.js";
import type { Connection } from "../connect.js";
import { stayWithMachine } from "../machines/attend.js";
import { movesOf } from "../machines/report.js";
import { note } from "../terminal.js";

function outcomeOf({
  counts,
  passed,
  passedFirstTry,
  steps,
  tokens,
  learningTokens,
  learnt,
  cause,
  run,
}: AttemptRow): string {
  if (!counts) return `does not count. ${oneLine(cause ?? "", 300)}`;
  const verdict = passedFirstTry ? "passed" : passed ? "passed, but not at the first try" : "failed";
  const lessons = learnt.length > 0 ? `, learnt ${learnt.map(({ name }) => name).join(" and ")}` : "";
  const why = cause === null ? "" : `. ${oneLine(cause, 200)}`;
  const learning = learningTokens > 0 ? ` and ${learningTokens} for learning` : "";
  return `${verdict}, ${plural(steps, "step")}, ${tokens} tokens${learning}${lessons} (run ${run})${why}`;
}

function adviceFor(result: MachineResult, { command }: Connection): string[] {
  const budget = result.waitingFor.find(({ kind, budgetOf }) => kind === "budget" && budgetOf === result.id);
  if (budget?.option)
    return [`The budget is spent. To go on, give this command again with a higher ${flagOf(budget.option)}.`];
  const mayApprove = result.waitingFor.some(({ kind }) => kind === "approval");
  const isStopped =
    result.status === "interrupted" || result.waitingFor.some(({ kind }) => kind === "paused");
  return [
    ...(result.error ? [result.error.message] : []),
    ...(isStopped ? [] : movesOf(result, command)),
    ...(result.status === "cancelled"
      ? []
      : [`Give this command again to go on${mayApprove ? ". With --yes, it approves every call" : ""}.`]),
  ];
}

/** Starts the plan or goes on with it, with a line for each attempt. It returns at the end, a wait or a signal. */
export async function attendEvaluation(
  connection: Connection,
  plan: EvaluationPlan,
  options: Parameters<typeof startEvaluation>[3],
): Promise<{ result: MachineResult; rows: AttemptRow[] }> {
  const { engine, runtime } = connection;
  const planned = attemptsOf(plan).length;
  void connection.untilSignal();
  const display = await openDisplay(connection);
  let unsubscribe = (): void => {};
  try {
    const { run, finished } = await startEvaluation(engine, runtime, plan, options);
    const sofar = finished === undefined ? "" : `, of which ${finished} are finished`;
    note(`Run ${run.id}: ${plural(planned, "attempt")}${sofar}.`, "dim");
    let shown = finished ?? 0;
    const catchUp = async (): Promise<{ result: MachineResult; rows: AttemptRow[] }> => {
      const result = await run.show();
      const { rows } = result.snapshot.context as Evaluation;
      for (const row of rows.slice(shown)) {
        const arm = row.isTraining ? `${row.arm}, training` : row.arm;
        note(
          `[${++shown}/${planned}] ${row.task} (${arm}): ${outcomeOf(row)}`,
          row.passed ? "green" : "yellow",
        );
      }
      return { result, rows };
    };
    unsubscribe = engine.subscribe(({ stream, type }) => {
      // The last call, below, reports any error.
      if (stream === run.id && (type === "actor.done" || type === "actor.failed")) catchUp().catch(() => {});
    });
    await stayWithMachine(connection, display, run);
    const last = await catchUp();
    if (last.result.status !== "success") for (const line of adviceFor(last.result, connection)) note(line);
    return last;
  } finally {
    unsubscribe();
    display.close();
  }
}
