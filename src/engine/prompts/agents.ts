/** The words for sessions, channels, children and outside harnesses. */
import type { Channel, Provenance, Said } from "../../events/agents.js";
import type { Problem } from "../../events/shapes.js";
import { clip } from "../../text.js";
import { paragraphs } from "./step.js";

const CHILD_RESULT_CHARS = 30_000;

/** Text from elsewhere is labelled, so that the model does not take it for the user's own words. */
export function withProvenance(text: string, provenance: Provenance | undefined): string {
  if (!provenance || provenance.kind === "external_user") return text;
  const { kind, sourceSessionKey, sourceChannel, sourceTool } = provenance;
  const source = [
    sourceSessionKey && `session ${sourceSessionKey}`,
    sourceChannel && `channel ${sourceChannel}`,
    sourceTool && `tool ${sourceTool}`,
  ];
  const details = source.filter(Boolean).join(", ");
  return `[From ${kind === "inter_session" ? "another session" : "the system"}${details && ` (${details})`}, and not from the user.]\n${text}`;
}

export function channelBriefing(channel: Channel): string {
  return `The message came through a chat channel: ${JSON.stringify(channel)}\nIf it is small talk, just answer it, with no tool call.`;
}

export function projectNotes(text: string): string {
  return `The workspace's AGENTS.md says:\n\n${text}`;
}

export function notesFromAbove(path: string, text: string): string {
  return `<repository-notes from=${JSON.stringify(path)}>\n${text}\n</repository-notes>`;
}

export function endedWithout(status: string, error: Problem | null): string {
  return `[The run ended with the status ${status}, and no answer.${error ? ` ${error.message}` : ""}]`;
}

export const CONVERSATION_SUMMARY_SYSTEM =
  "A conversation between a user and an agent has grown too long. Write the summary that will stand in for it: what the user wants and prefers, what was decided and done, exact names and values, and what is still open. Keep all that still matters from the earlier summary, if there is one. Reply with the summary alone.";

export function conversationSummaryRequest(
  earlier: string | null,
  turns: readonly Said[],
  maxChars: number,
): string {
  const each = Math.max(200, Math.floor((2 * maxChars) / Math.max(1, turns.length)));
  return paragraphs(
    earlier && `The earlier summary:\n${earlier}`,
    ...turns.map(({ role, content }) => clip(`[${role}] ${content}`, each)),
  );
}

export function droppedTurns(earlier: string | null, dropped: number): string {
  return paragraphs(earlier, `[${dropped} earlier messages were dropped.]`);
}

export function earlierConversation(summary: string): string {
  return `Summary of the conversation so far:\n${summary}`;
}

export const SPAWN_DESCRIPTION =
  "Start a sub-agent on a task that stands alone. It sees none of this conversation. The call returns at once, and the result comes later as a message; to wait for it, reply with no tool call.";

export function childResult(name: string, status: string, text: string): string {
  return `[From the sub-agent ${name}, and not from the user. It ended with the status ${status}.]\n${clip(text, CHILD_RESULT_CHARS)}`;
}

export const CHILD_GONE = "Its run no longer exists, so no result will come.";

export function answerAsJson(schema: object): string {
  return `End with a reply that is one JSON value of this JSON Schema: ${JSON.stringify(schema)}`;
}

export const ATTEMPT_INTERRUPTED =
  "An earlier attempt at this was interrupted, and may have done part of the work. Check before you repeat anything.";
