import { codeOf } from "../../base/errors.js";
import { inert } from "../../base/text.js";
import {
  type BaseResult,
  isDecision,
  type MachineResult,
  nextEvent,
  type Run,
  tidyEvaluation,
  toJson,
  type Wait,
} from "../../engine/index.js";
import type { Connection } from "../connect.js";
import type { Display } from "../display.js";
import { EXIT_OF_STATUS } from "../exit.js";
import { canAsk, note, printJson, printRaw } from "../terminal.js";
import { headlineOf, movesOf, progressLine } from "./report.js";

/** Stays with a machine's run until it ends or waits, or with `--follow` until it ends. Returns the exit code. */
export async function attendMachine(
  connection: Connection,
  id: string,
  begin: () => Promise<Run<unknown, BaseResult>>,
  openDisplay: () => Promise<Display>,
): Promise<number> {
  const { engine, runtime, flags, command } = connection;
  void connection.untilSignal();
  const unsubscribe = engine.subscribe((event) => {
    const line = event.stream === id ? progressLine(event) : undefined;
    if (line !== undefined)
      note(line, event.type === "actor.failed" || event.type === "actions.skipped" ? "yellow" : "dim");
  });
  // On a terminal it shows the machine's agents at work.
  const display = await openDisplay();
  if (flags.follow) runtime.ownTimers.start();
  try {
    const begun = await begin();
    const run = await stayWithMachine(connection, display, begun);
    const result = (await run.show()) as MachineResult;
    note(headlineOf(result), result.status === "success" ? "green" : "yellow");
    for (const line of [...(result.error ? [result.error.message] : []), ...movesOf(result, command)])
      note(line);
    const output =
      result.status === "success" && result.output !== undefined && JSON.stringify(toJson(result.output));
    if (flags.json) await printResult(result, begun);
    else if (output) await printRaw(process.stdout.isTTY ? inert(output) : output);
    return EXIT_OF_STATUS[result.status];
  } finally {
    unsubscribe();
    display.close();
  }
}

/** Asks for a machine's decisions, and those of its agents, until it ends, is left waiting, or a signal comes. */
export async function stayWithMachine(
  connection: Connection,
  display: Display,
  begun: Run<unknown, BaseResult>,
): Promise<Run<unknown, BaseResult>> {
  const { engine, runtime, flags, command } = connection;
  const { id } = begun;
  const signalled = connection.untilSignal();
  const last = await stay(begun);
  await tidyEvaluation(runtime, { id });
  return last;

  async function stay(run: Run<unknown, BaseResult>): Promise<Run<unknown, BaseResult>> {
    const result = (await Promise.race([run.result(), signalled])) as MachineResult | undefined;
    await display.flush();
    if (!result) return run;
    const wait = result.waitingFor.find((one) => isDecision(one) || one.kind === "question");
    const decided = wait && (await Promise.race([decide(wait), signalled]));
    if (decided) return stay(await engine.get(id));
    // A listener, or an outside agent's attempt, would end with this process.
    const mustStay = result.waitingFor.some(({ live }) => live);
    if (!mustStay && !(flags.follow && result.status === "waiting")) return run;
    for (const line of movesOf(result, command).filter((move) => !move.startsWith("Timers fire"))) note(line);
    const movesOn = nextEvent(run, result.seq).then(() => true);
    return (await Promise.race([movesOn, signalled])) ? stay(run) : run;
  }

  /** False: no one is at the terminal, or they leave the run waiting. */
  async function decide({ runId, callId, ...wait }: Wait): Promise<boolean> {
    if (!canAsk(flags)) return false;
    try {
      const own = { ...wait, callId: runId ? callId?.slice(runId.length + 1) : callId } as Wait;
      return (await display.ask?.(runId ?? id, own, runId ? "an agent" : "the machine")) !== undefined;
    } catch (error) {
      if (codeOf(error) !== "not_waiting") throw error;
      note("Someone else decided first.");
      return true;
    }
  }
}

/** After a `send`, it also says what became of the event. */
export function printResult(result: MachineResult, run: object): Promise<boolean> {
  return printJson({ ...(toJson(result) as object), ...("receipt" in run && { receipt: run.receipt }) });
}
