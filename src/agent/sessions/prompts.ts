/** The words for sessions and channels. */

import type { Said } from "../../models/protocol.js";
import type { Problem } from "../../shapes.js";
import { clip, paragraphs } from "../../text.js";
import type { Channel, Provenance } from "./events.js";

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
