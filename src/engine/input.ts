/** The ids and texts that callers give a run. */
import { randomBytes } from "node:crypto";
import { RefoldError } from "../errors.js";
import { LIMITS } from "../limits.js";
import { isRunId } from "./load.js";

export function newRunId(): string {
  return randomBytes(6).toString("hex");
}

export function checkRunId(id: unknown): void {
  if (isRunId(id)) return;
  throw new RefoldError(
    "invalid_input",
    'A run id is 1 to 128 letters, digits and _ . : @ = + -, starts with a letter or digit, and is not "last".',
  );
}

export function checkText(text: unknown, what: string): void {
  if (typeof text !== "string" || text.trim() === "")
    throw new RefoldError("invalid_input", `The ${what} is empty. Say what the run should do.`);
  if (text.length > LIMITS.taskChars) {
    throw new RefoldError(
      "too_large",
      `The ${what} is over the limit of ${LIMITS.taskChars} characters. Put the bulk in a file, and name that.`,
    );
  }
}
