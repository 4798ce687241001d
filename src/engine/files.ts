import type { ToolResult } from "../tools/tool.js";
import { awaitTurn, TURN_WAIT_SECONDS, tryTurn } from "../workspace/turns.js";
import type { Work } from "./effects/effect.js";

export const NO_TURN: ToolResult = {
  outcome: "error",
  errorType: "WorkspaceBusy",
  output: `WorkspaceBusy: another run has kept this workspace busy for ${TURN_WAIT_SECONDS} s, so the call was not run. Try it again.`,
};

/** The run's turn to change its workspace. Returns what gives it up, or undefined if it did not come in time. */
export async function takeTurn({ runtime, journal, signal }: Work): Promise<(() => void) | undefined> {
  const root = journal.state.run.settings.workspace;
  if (root === undefined) return () => {};
  const release = tryTurn(root);
  if (release) return release;
  await journal.commit();
  return awaitTurn(root, runtime.clock, signal);
}

/** The digest of the workspace as it is now, with its content stored. Null: it could not be taken. */
export async function snapshot(_work: Work): Promise<string | null> {
  return null;
}

/** Takes the run's first snapshot. */
export async function scanWorkspace(_work: Work): Promise<void> {}
