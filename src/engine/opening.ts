import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import type { Settings } from "../events/settings.js";
import type { RunState } from "../state/fold.js";
import { clip, decodeText } from "../text.js";
import { isWithin, realPath } from "../workspace/paths.js";
import { survey } from "../workspace/survey.js";
import { answerAsJson, channelBriefing, projectNotes } from "./prompts/agents.js";
import { paragraphs, systemPrompt, workspaceBriefing } from "./prompts/step.js";
import type { Runtime } from "./runtime.js";
import { storeFolder } from "./tools/surroundings.js";

const NOTES_CHARS = 20_000;
const LARGEST_NOTES_BYTES = 1024 * 1024;

/** A phase's system message, before its skills. An outside harness has a prompt and reads AGENTS.md by itself. */
export function systemFor(settings: Settings, finishTool: string | undefined): string {
  const { harness, promptMode, instructions, extraSystemPrompt, outputSchema } = settings;
  if (harness) return paragraphs(instructions, extraSystemPrompt, outputSchema && answerAsJson(outputSchema));
  if (promptMode === "none") return extraSystemPrompt ?? "";
  const notes = settings.bootstrapContext === false ? undefined : agentsFile(settings.workspace);
  return paragraphs(systemPrompt(settings, finishTool), notes && projectNotes(notes), extraSystemPrompt);
}

export function briefingFor(runtime: Runtime, { run: { settings, task }, ties }: RunState): string {
  const { workspace, disableTools, promptMode, harness } = settings;
  const looks = workspace !== undefined && !disableTools && promptMode !== "none" && !harness;
  const holdings = looks && survey(workspace, [storeFolder(runtime)], task, runtime.clock.now());
  return paragraphs(
    holdings && workspaceBriefing(holdings),
    ties.input.channel && channelBriefing(ties.input.channel),
  );
}

function agentsFile(workspace: string | undefined): string | undefined {
  if (workspace === undefined) return undefined;
  try {
    // A link must not bring a file from outside the workspace into the prompt.
    const path = realPath(join(workspace, "AGENTS.md"));
    const stats = statSync(path);
    if (!isWithin(workspace, path) || !stats.isFile() || stats.size > LARGEST_NOTES_BYTES) return undefined;
    return clip(decodeText(readFileSync(path)).trim(), NOTES_CHARS);
  } catch {
    return undefined;
  }
}
