import { readFileSync, statSync } from "node:fs";
import { machine, type } from "node:os";
import { dirname, join, relative } from "node:path";
import { decodeText, NOT_TEXT } from "../../base/encoding.js";
import { clip, paragraphs } from "../../base/text.js";
import { gitStatus } from "../../workspace/git.js";
import { gitRootOf } from "../../workspace/ignore-files.js";
import { isWithin, realPath } from "../../workspace/paths.js";
import { isSecretsFile } from "../../workspace/secrets-files.js";
import { survey } from "../../workspace/survey.js";
import { storeFolder } from "../files/surroundings.js";
import { answerAsJson } from "../harness/prompts.js";
import type { Runtime } from "../runtime.js";
import { channelBriefing } from "../sessions/prompts.js";
import type { Settings } from "../settings.js";
import type { RunState } from "../state.js";
import {
  budgetLine,
  dateLine,
  notesFromAbove,
  placeBriefing,
  projectNotes,
  systemPrompt,
  workspaceBriefing,
} from "./prompts.js";

/** AGENTS.md files, each with its path from the workspace. */
type Notes = { path: string; text: string }[];

const NOTES_CHARS = 20_000;
const LARGEST_NOTES_BYTES = 1024 * 1024;

/** A bare model turn, an outside harness and a run with its own system message are told nothing of their setting. */
export function isBriefed({ disableTools, promptMode, harness }: Settings): boolean {
  return !disableTools && promptMode !== "none" && !harness;
}

/** A phase's system message, before its skills. An outside harness has a prompt and reads AGENTS.md by itself. */
export function systemFor(
  settings: Settings,
  finishTool: string | undefined,
  now: number,
  notes: Notes = [],
): string {
  const { harness, promptMode, instructions, extraSystemPrompt, outputSchema, workspace } = settings;
  if (harness) return paragraphs(instructions, extraSystemPrompt, outputSchema && answerAsJson(outputSchema));
  if (promptMode === "none") return extraSystemPrompt ?? "";
  const quoted = notes.map(({ path, text }) =>
    path === "AGENTS.md" ? projectNotes(text) : notesFromAbove(path, text),
  );
  // Only a workspace brings a briefing, which is where the date stands otherwise.
  const facts = isBriefed(settings) ? [budgetLine(settings), workspace === undefined && dateLine(now)] : [];
  return paragraphs(systemPrompt(settings, finishTool), ...facts, ...quoted, extraSystemPrompt);
}

export async function briefingFor(
  runtime: Runtime,
  { run: { settings, task }, ties }: RunState,
): Promise<string> {
  const { workspace } = settings;
  const channel = ties.input.channel && channelBriefing(ties.input.channel);
  if (workspace === undefined || !isBriefed(settings)) return paragraphs(channel);
  const now = runtime.clock.now();
  const git = await gitStatus(workspace);
  const holdings = survey(workspace, [storeFolder(runtime)], task, now);
  return paragraphs(
    `${dateLine(now)} ${placeBriefing(workspace, `${type()} ${machine()}`, git)}`,
    // After a clone or a checkout every file is recent, and git says better what has changed.
    // In an evaluation the list would depend on the time of the attempt, and so differ between arms.
    workspaceBriefing(git || settings.isolated ? { ...holdings, recent: [] } : holdings),
    channel,
  );
}

/** Each AGENTS.md from the repository's root down to the workspace. The nearest comes last, so that it counts most. */
export function notesFor(
  { workspace, bootstrapContext, promptMode, harness }: Settings,
  warn: (message: string) => void,
): Notes | undefined {
  if (workspace === undefined || bootstrapContext === false || promptMode === "none" || harness)
    return undefined;
  const root = gitRootOf(workspace) ?? workspace;
  const notes: Notes = [];
  for (let folder = workspace; ; folder = dirname(folder)) {
    const path = join(folder, "AGENTS.md");
    const bytes = readNotes(path, root);
    const text = bytes ? decodeText(bytes)?.trim() : "";
    if (text === undefined) warn(`${path} is left out, since it ${NOT_TEXT}.`);
    if (text) notes.unshift({ path: relative(workspace, path), text: clip(text, NOTES_CHARS) });
    if (folder === root) return notes;
  }
}

function readNotes(file: string, root: string): Buffer | undefined {
  try {
    // A link must not bring a secrets file, or one from outside the project, into the prompt.
    const path = realPath(file);
    const stats = statSync(path);
    if (!isWithin(root, path) || isSecretsFile(path)) return undefined;
    if (!stats.isFile() || stats.size > LARGEST_NOTES_BYTES) return undefined;
    return readFileSync(path);
  } catch {
    return undefined;
  }
}
