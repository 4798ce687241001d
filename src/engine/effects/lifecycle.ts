import { rmSync } from "node:fs";
import type { EventData } from "../../events/index.js";
import type { RunState } from "../../state/fold.js";
import { stopChildren } from "../agents/children.js";
import { scanWorkspace } from "../files.js";
import { joinSession } from "../sessions/conversation.js";
import { shellOf } from "../tools/surroundings.js";
import { noteOutcome } from "./analyze.js";
import type { Work } from "./effect.js";

export async function prepare(work: Work): Promise<void> {
  await joinSession(work);
  await scanWorkspace(work);
  work.journal.record("run.prepared", {});
}

export async function finalize(work: Work): Promise<void> {
  const { runtime, journal } = work;
  const { state } = journal;
  if (state.run.outcome) {
    await noteOutcome(work);
    journal.record("run.ended", {});
    return;
  }
  await stopChildren(work);
  journal.record("run.finalized", outcomeOf(state));
  journal.whenDurable(() => {
    runtime.outputSchemas.delete(state.run.id);
    rmSync(shellOf(runtime, state).spools, { recursive: true, force: true });
  });
}

function outcomeOf({ run, phase }: RunState): EventData<"run.finalized"> {
  const last = run.phases.at(-1);
  if (run.stop?.code === "cancelled") return { status: "cancelled", answer: null, error: run.stop };
  if (last?.status === "success")
    return { status: "success", answer: phase.answer, output: phase.output, error: null };
  const status = run.stop || !last || last.status === "running" ? "incomplete" : last.status;
  return { status, answer: null, error: run.stop ?? last?.error ?? null };
}
