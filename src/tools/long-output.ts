import { z } from "zod";
import { LIMITS } from "../limits.js";
import { ok, optional, type Tool, ToolError, toolOf } from "./tool.js";

export const READ_OUTPUT = "read_output";

/** Leaves room for the note between head and tail. */
const END_CHARS = LIMITS.shownOutputChars / 2 - 200;
const PAGE_CHARS = LIMITS.shownOutputChars - 400;
/** Above what the shell keeps, so that its output is not cut twice. */
const KEPT_CHARS = LIMITS.keptOutputBytes + 1000;

/** What the model sees of an output, and what is kept for `read_output` if that is not all of it. */
export function headAndTail(output: string, callId: string): { shown: string; kept?: string } {
  if (output.length <= LIMITS.shownOutputChars) return { shown: output };
  const lost = output.length - KEPT_CHARS;
  const kept = lost > 0 ? ends(output, KEPT_CHARS / 2, `${lost} characters were not kept.`) : output;
  const hint = `read_output with call "${callId}" and offset ${END_CHARS} shows them.`;
  return {
    shown: ends(kept, END_CHARS, `${kept.length - 2 * END_CHARS} characters are left out here. ${hint}`),
    kept,
  };
}

export function ends(text: string, endChars: number, note: string): string {
  return `${text.slice(0, endChars)}\n[${note}]\n${text.slice(-endChars)}`;
}

export function readOutputTool(outputOf: (callId: string) => Promise<string | undefined>): Tool {
  const input = z.object({
    call: z.string().describe("The id of the call"),
    offset: optional(z.number().int().nonnegative().describe("The first character to read, from 0")),
  });
  const description = "Read more of an earlier tool result that was cut.";
  return toolOf({ name: READ_OUTPUT, description, input, effect: "read" }, ({ call, offset = 0 }) => ({
    async run() {
      const output = await outputOf(call);
      if (output === undefined)
        throw new ToolError("InvalidArguments", `No call with the id ${call} has a result.`);
      if (offset > output.length)
        throw new ToolError("InvalidArguments", `That output has only ${output.length} characters.`);
      const end = Math.min(offset + PAGE_CHARS, output.length);
      const goOn = end < output.length ? ` Go on with offset ${end}.` : "";
      return ok(`${output.slice(offset, end)}\n[Characters ${offset}-${end} of ${output.length}.${goOn}]`);
    },
  }));
}
