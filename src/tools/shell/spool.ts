/** The files in one call's spool folder, which is all that the engine and the wrapper share. */
export const SPOOL = {
  job: "job.json",
  /** Locked by the wrapper for as long as it lives. */
  lock: "lock",
  /** Whoever creates this owns the call. It holds the wrapper's pid. */
  claim: "claim",
  pipe: "pipe",
  output: "output",
  /** Written last, and atomically. */
  ending: "ending.json",
} as const;

export interface Job {
  argv: [string, ...string[]];
  /** Empty folders that the sandbox makes, and that go when the command has ended. */
  placeholders?: string[];
  cwd: string;
  timeoutSeconds: number;
  keptBytes: number;
}

export interface Ending {
  exitCode: number | null;
  signal: string | null;
  /** Why the wrapper killed the command, if it did. */
  killed?: "timeout" | "terminal" | "stop";
  /** The command could not be started. */
  error?: string;
}
