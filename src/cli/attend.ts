import { loadRun } from "../engine/load.js";
import type { Run } from "../engine/run.js";
import { codeOf, messageOf } from "../errors.js";
import type { RunResult } from "../state/result.js";
import type { Connection } from "./connect.js";
import { EXIT, EXIT_OF_STATUS } from "./exit.js";
import { Progress } from "./progress.js";
import { headline, nextMoves } from "./report.js";
import { inert, note, printJson, printRaw } from "./terminal.js";

const DECISIONS = ["approval", "unknown", "fallback"];

/** Ctrl-C stops the running command. A deploy's SIGTERM leaves it running, for the resume to re-attach. */
const SIGNALS = { SIGINT: "interrupted", SIGTERM: "lost", SIGHUP: "lost" } as const;

/** Resolves once a signal has brought this engine's runs to rest. A second signal ends the process at once. */
export function untilSignal({ runtime }: Pick<Connection, "runtime">): Promise<undefined> {
  return new Promise((resolve) => {
    let stopping = false;
    for (const [signal, why] of Object.entries(SIGNALS)) {
      process.on(signal, () => {
        if (stopping) process.exit(EXIT.interrupted);
        stopping = true;
        runtime.drivers.close(why).then(() => resolve(undefined));
      });
    }
  });
}

/** Stays with a run until it ends or waits: shows it, asks for approvals, prints the result. Returns the exit code. */
export async function attend(
  connection: Connection,
  { id, isNew }: { id: string; isNew?: boolean },
  begin: () => Promise<Run>,
): Promise<number> {
  const { engine, runtime, flags } = connection;
  const progress = new Progress();
  if (!isNew) {
    const { state } = await loadRun(runtime.store, id);
    progress.catchUp(state.phase.steps, state.calls.open);
  }
  let shownId = id;
  engine.subscribe((event) => {
    if (event.stream === shownId) progress.event(event);
  });
  runtime.onText = (delta, runId): void => {
    if (runId === shownId) progress.text(delta);
  };
  const signalled = untilSignal(connection);
  let run = await begin();
  if (run.id !== id) note(`Going on as run ${run.id}.`, "dim");
  shownId = run.id;

  let result: RunResult;
  while (true) {
    result = (await Promise.race([run.outcome(), signalled])) ?? (await run.show());
    progress.endLine();
    const decided = await decideAtTerminal(connection, result);
    if (!decided) break;
    run = decided;
  }
  await announce(connection, result);
  if (result.status !== "running")
    result = (await Promise.race([run.result(), signalled]).catch(warn)) ?? (await run.show());
  if (flags.json) await printJson(result);
  return EXIT_OF_STATUS[result.status];
}

/** The outcome stands, whatever befalls the analysis. */
function warn(error: unknown): undefined {
  note(`Warning: ${messageOf(error)}`, "yellow");
}

async function decideAtTerminal(
  { engine, flags }: Connection,
  { id, waitingFor: [wait] }: RunResult,
): Promise<Run | undefined> {
  if (!wait || !DECISIONS.includes(wait.kind) || flags.json || !process.stdin.isTTY || !process.stderr.isTTY)
    return undefined;
  const { askPerson } = await import("./ask.js");
  try {
    return await askPerson(engine, id, wait);
  } catch (error) {
    if (codeOf(error) !== "not_waiting") throw error;
    note("Someone else decided first.");
    return engine.resume(id);
  }
}

async function announce({ flags, command }: Connection, result: RunResult): Promise<void> {
  const { status, answer, output, error } = result;
  note(headline(result), status === "success" ? "green" : "yellow");
  for (const line of [...(error ? [error.message] : []), ...nextMoves(result, command)]) note(line);
  const delivered = output === null ? answer : JSON.stringify(output);
  if (!flags.json && delivered) await printRaw(process.stdout.isTTY ? inert(delivered) : delivered);
}
