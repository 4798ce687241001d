/** Why commands cannot be confined on this machine, or undefined if they can. */
export function sandboxProblem(): string | undefined {
  return "it is not built yet";
}
