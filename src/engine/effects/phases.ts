import type { EventData } from "../../events/index.js";
import { phaseName } from "../../events/run.js";
import type { EndStatus } from "../../events/shapes.js";
import type { RunState } from "../../state/fold.js";
import { pending } from "../../state/next.js";
import { FINISH } from "../../tools/finish.js";
import { survey } from "../../workspace/survey.js";
import { paragraphs, systemPrompt, workspaceBriefing } from "../prompts/step.js";
import { skillAdditions } from "../skill-use.js";
import { storeFolder, taskToolNames } from "../toolbox.js";
import { fallbackBriefing, irreversibleEffects } from "./cleanup.js";
import type { Work } from "./effect.js";

/** Records everything that the phase's requests will be built from. */
export async function startPhase(work: Work): Promise<void> {
  const { runtime, journal, toolbox } = work;
  const phase = phaseName.parse(journal.state.stack[0]?.value);
  const earlier = phase === "phase2" ? await fallbackBriefing(work) : undefined;
  const { state } = journal;
  const { settings, task, stop } = state.run;
  if (stop) return journal.record("phase.ended", endingOf(state, "incomplete"));

  const finishTool = settings.outputSchema && FINISH;
  const system = systemPrompt(settings, finishTool);
  const skills = skillAdditions(state);
  const holdings =
    settings.workspace && survey(settings.workspace, [storeFolder(runtime)], task, runtime.clock.now());
  journal.record("phase.started", {
    phase,
    system: paragraphs(system, skills.system),
    laterSystem: skills.laterSystem && paragraphs(system, skills.laterSystem),
    tools: [...taskToolNames(state), ...skills.tools].map((name) => toolbox.get(name).spec),
    finishTool,
    briefing: paragraphs(holdings && workspaceBriefing(holdings), earlier) || undefined,
  });
}

export async function endPhase(work: Work): Promise<void> {
  const { journal } = work;
  const { status = "failed" } = pending(journal.state);
  const mayFallBack =
    journal.state.phase.name === "phase1" && status !== "success" && !journal.state.run.stop;
  const irreversible = mayFallBack ? await irreversibleEffects(work) : undefined;
  journal.record("phase.ended", { ...endingOf(journal.state, status), irreversible });
}

function endingOf({ run: { stop }, phase }: RunState, status: EndStatus): EventData<"phase.ended"> {
  if (status === "success") return { status, error: null };
  return { status: stop?.code === "cancelled" ? "cancelled" : status, error: stop ?? phase.problem };
}
