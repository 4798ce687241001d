import type { EventData } from "../../events/index.js";
import { phaseName } from "../../events/run.js";
import type { EndStatus } from "../../events/shapes.js";
import type { RunState } from "../../state/fold.js";
import { pending } from "../../state/next.js";
import { FINISH } from "../../tools/finish.js";
import { stopChildren } from "../agents/children.js";
import { briefingFor, isBriefed, systemFor } from "../opening.js";
import { withProvenance } from "../prompts/agents.js";
import { paragraphs } from "../prompts/step.js";
import { loopToolNames } from "../tools/loop.js";
import { skillAdditions } from "../tools/skills.js";
import { taskToolNames } from "../tools/toolbox.js";
import { fallbackBriefing, irreversibleEffects } from "./cleanup.js";
import type { Work } from "./effect.js";

/** Records everything that the phase's requests will be built from. */
export async function startPhase(work: Work): Promise<void> {
  const { runtime, journal, toolbox } = work;
  const phase = phaseName.parse(journal.state.stack[0]?.value);
  const { settings } = journal.state.run;
  const earlier = phase === "phase2" ? await fallbackBriefing(work) : undefined;
  const fromServers =
    settings.mcp && !settings.harness && !journal.state.run.stop ? await runtime.mcp.offer(work) : undefined;
  const briefing = await briefingFor(runtime, journal.state);
  const { state } = journal;
  if (state.run.stop) {
    await stopChildren(work);
    return journal.record("phase.ended", endingOf(state, "incomplete"));
  }

  const finishTool = settings.outputSchema && !settings.harness ? FINISH : undefined;
  const system = systemFor(state.run.settings, finishTool, runtime.clock.now());
  const skills = skillAdditions(state);
  const names = settings.harness ? [] : [...taskToolNames(state), ...skills.tools, ...loopToolNames(state)];
  journal.record("phase.started", {
    phase,
    system: paragraphs(system, skills.system),
    laterSystem: skills.laterSystem && paragraphs(system, skills.laterSystem),
    tools: [...names.map((name) => toolbox.get(name).spec), ...(fromServers?.tools ?? [])],
    finishTool,
    taskLabel: withProvenance("", state.ties.input.provenance) || undefined,
    briefing: paragraphs(briefing, fromServers?.instructions, earlier) || undefined,
    stepBudget: isBriefed(settings) ? state.run.settings.maxIterations : undefined,
  });
}

export async function endPhase(work: Work): Promise<void> {
  const { journal } = work;
  const { status = "failed" } = pending(journal.state);
  await stopChildren(work);
  const { name, choice } = journal.state.phase;
  const mayFallBack =
    (name === "phase1" || choice === "afresh") && status !== "success" && !journal.state.run.stop;
  const irreversible = mayFallBack ? await irreversibleEffects(work) : undefined;
  journal.record("phase.ended", { ...endingOf(journal.state, status), irreversible, choice });
}

function endingOf({ run: { stop }, phase }: RunState, status: EndStatus): EventData<"phase.ended"> {
  if (status === "success") return { status, error: null };
  return { status: stop?.code === "cancelled" ? "cancelled" : status, error: stop ?? phase.problem };
}
