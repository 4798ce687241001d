import type { Attempt } from "./harness.js";

/** One text for an agent that takes nothing else: whatever it has not been given in another way, then the prompt. */
export function wholePrompt({
  system,
  history,
  prompt,
}: Pick<Attempt, "system" | "history" | "prompt">): string {
  const turns = history.map(({ role, content }) => `[${role}] ${content}`).join("\n\n");
  return [
    system && `<instructions>\n${system}\n</instructions>`,
    turns && `<conversation_so_far>\n${turns}\n</conversation_so_far>`,
    prompt,
  ]
    .filter(Boolean)
    .join("\n\n");
}

export function imagesLeftOut(count: number): string {
  return count === 0 ? "" : `\n\n[Images came with this message (${count}), and could not be passed on.]`;
}
