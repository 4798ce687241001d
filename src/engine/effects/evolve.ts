import { harmlessly } from "../learning/harmless.js";
import { openLibrary } from "../learning/library.js";
import { planEvolution } from "../learning/plan.js";
import { recordReport, runChecks } from "../learning/records.js";
import { tryAssignment } from "../learning/write.js";
import type { Work } from "./effect.js";

/** Does one piece of the work and records it. The driver asks again, until the run has ended. */
export async function evolve(work: Work): Promise<void> {
  const { journal, signal } = work;
  await journal.commit();
  const goesOn = !journal.state.skills.pinned && (await harmlessly(work, () => advance(work)));
  signal.throwIfAborted();
  if (!goesOn) journal.record("run.ended", {});
}

async function advance(work: Work): Promise<boolean> {
  const { runtime, journal } = work;
  const { assignments, next, report } = journal.state.analysis;
  if (assignments) {
    const assignment = assignments[next];
    if (assignment) await tryAssignment(work, assignment);
    return assignment !== undefined;
  }

  await recordReport(work);
  await runChecks(work);
  const { settings } = journal.state.run;
  // A model that could not report is not asked to write.
  if (!report || settings.evolution === "off") return false;
  const plan = planEvolution(journal.state, await openLibrary(runtime, settings.skills));
  if (plan.assignments.length + plan.dropped.length === 0) return false;
  journal.record("evolution.planned", plan);
  return true;
}
