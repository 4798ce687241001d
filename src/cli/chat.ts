import { createInterface } from "node:readline/promises";
import { RefoldError } from "../errors.js";
import { EXIT } from "./exit.js";
import { note } from "./terminal.js";

/** Undefined: Ctrl-D or Ctrl-C. */
async function nextLine(history: string[]): Promise<string | undefined> {
  // One for each line, since approvals and Ctrl-C need the terminal in between.
  const reader = createInterface({ input: process.stdin, output: process.stderr, history });
  const closed = new Promise<undefined>((resolve) => reader.on("close", () => resolve(undefined)));
  reader.on("SIGINT", () => reader.close());
  return Promise.race([reader.question("\n> ").catch(() => undefined), closed]).finally(() => reader.close());
}

/** Each line is a run in the session. `say` returns that run's exit code. */
export async function chat(session: string, say: (text: string) => Promise<number>): Promise<number> {
  note(`Chat in the session ${session}. Ctrl-D leaves it, and it is kept.`, "dim");
  const history: string[] = [];
  for (let line = await nextLine(history); line !== undefined; line = await nextLine(history)) {
    if (line.trim() === "") continue;
    const code = await say(line).catch((error) => {
      if (!(error instanceof RefoldError) || error.code !== "queue_full") throw error;
      note(error.message, "red");
    });
    if (code === EXIT.interrupted) return code;
  }
  return EXIT.success;
}
