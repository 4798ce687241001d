import { join } from "node:path";
import { codeOf, messageOf } from "../errors.js";
import { readContent } from "../store/content.js";
import type { ToolResult } from "../tools/tool.js";
import { gitHead } from "../workspace/git-head.js";
import { Rules } from "../workspace/rules.js";
import { Scanner } from "../workspace/scanner.js";
import { awaitTurn, TURN_WAIT_SECONDS, tryTurn } from "../workspace/turns.js";
import type { Work } from "./effects/effect.js";
import type { Journal } from "./journal.js";
import type { Runtime } from "./runtime.js";
import { storing } from "./storing.js";
import { storeFolder } from "./tools/surroundings.js";

export const NO_TURN: ToolResult = {
  outcome: "error",
  errorType: "WorkspaceBusy",
  output: `WorkspaceBusy: another run has kept this workspace busy for ${TURN_WAIT_SECONDS} s, so the call was not run. Try it again.`,
};

/** The run's turn to change its workspace. Returns what gives it up, or undefined if it did not come in time. */
export async function takeTurn({ runtime, journal, signal }: Work): Promise<(() => void) | undefined> {
  const root = journal.state.run.settings.workspace;
  if (root === undefined) return () => {};
  const release = await tryTurn(runtime.store, root);
  if (release) return release;
  await journal.commit();
  return awaitTurn(runtime.store, root, runtime.clock, signal);
}

/** Where a run's cleanup and reverts put what they take away and cannot store. */
export function asideFolder(runtime: Runtime, uid: string): string {
  return join(storeFolder(runtime), "aside", uid);
}

/** A scanner counts on the store to have its last snapshot, which holds only if the log names that. */
const scanners = new WeakMap<Journal, { scanner: Scanner; snapshot: string }>();

/** The digest of the workspace as it is now, with its content stored. Null: it could not be taken. */
export async function snapshot(work: Work): Promise<string | null> {
  const { runtime, journal } = work;
  const { files, run } = journal.state;
  const root = run.settings.workspace;
  if (root === undefined || files.failure?.lasting) return null;

  const known = scanners.get(journal);
  let scanner = known?.snapshot === files.latest ? known.scanner : undefined;
  if (!scanner) {
    // A run that was imported without its files has lost its rules too.
    const stored = files.rules ? await readContent(runtime.store, files.rules) : undefined;
    const rules = stored ? Rules.thaw(stored, { elsewhere: !files.scanned }) : Rules.toLearn(root);
    scanner = new Scanner(root, storeFolder(runtime), rules);
    if (!stored || !files.scanned) return takeStock(work, root, scanner);
  }
  try {
    return await scan(work, scanner);
  } catch (error) {
    journal.record("workspace.missed", failureOf(error));
    return null;
  }
}

/** Takes the run's first snapshot. */
export async function scanWorkspace(work: Work): Promise<void> {
  if (!work.journal.state.files.scanned) await snapshot(work);
}

async function takeStock(work: Work, root: string, scanner: Scanner): Promise<string | null> {
  const { journal } = work;
  // A run that is being submitted must not exist without its first snapshot.
  if (journal.state.run.epoch > 0) await journal.commit();
  const head = await gitHead(root);
  try {
    const taken = await scan(work, scanner);
    const frozen = scanner.rules.freeze();
    journal.record("workspace.scanned", { snapshot: taken, rules: journal.keep(frozen), head });
    return taken;
  } catch (error) {
    journal.record("workspace.scanned", { snapshot: null, reason: failureOf(error).reason, head });
    return null;
  }
}

async function scan(work: Work, scanner: Scanner): Promise<string> {
  scanners.delete(work.journal);
  // A first snapshot can take long, and the run can do without it. One after a call must be taken.
  const mayStop = !work.journal.state.files.first;
  const taken = await storing(work, (writer) =>
    scanner.snapshot((digest, content) => {
      if (mayStop) work.signal.throwIfAborted();
      return writer.put(digest, content);
    }),
  );
  scanners.set(work.journal, { scanner, snapshot: taken });
  return taken;
}

/** The run can go on without a snapshot, but not without its store: that error is thrown on. */
function failureOf(error: unknown): { reason: string; lasting: boolean } {
  const code = codeOf(error) ?? "";
  if (!/^(snapshot_|E[A-Z_]+$)/.test(code)) throw error;
  return { reason: messageOf(error), lasting: code === "snapshot_impossible" };
}
