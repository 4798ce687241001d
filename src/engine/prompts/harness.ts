/** What an outside harness is told between its attempts. */

export const GO_ON = "Go on with the task.";

export const OUTPUT_REFUSED = "Your last reply could not be used as the result.";

export function mendOutput(problem: string): string {
  return `${OUTPUT_REFUSED} ${problem}\nDo no more work. Reply with the JSON value alone.`;
}
