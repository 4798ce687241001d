/** What an outside harness is told between its attempts. */

export const GO_ON = "Go on with the task.";

export const OUTPUT_REFUSED = "Your last reply could not be used as the result.";

export function mendOutput(problem: string): string {
  return `${OUTPUT_REFUSED} ${problem}\nDo no more work. Reply with the JSON value alone.`;
}

export function answerAsJson(schema: object): string {
  return `End with a reply that is one JSON value of this JSON Schema: ${JSON.stringify(schema)}`;
}

export const ATTEMPT_INTERRUPTED =
  "An earlier attempt at this was interrupted, and may have done part of the work. Check before you repeat anything.";
