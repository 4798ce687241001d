import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { runCli } from "./cli.js";
import type { HarnessConfig } from "./config.js";
import type { Harness } from "./harness.js";
import { findProgram, NothingDone } from "./program.js";

export function configuredHarness(id: string, config: HarnessConfig): Harness {
  return {
    id,
    label: config.label ?? id,
    supports: () => findProgram(config) !== undefined,
    async runAttempt(attempt) {
      // For images. A run with no workspace was granted no folder, so its agent also starts here.
      const scratch = mkdtempSync(join(tmpdir(), "refold-harness-"));
      const placed = { ...attempt, workspace: attempt.workspace ?? scratch };
      try {
        if (config.type === "cli") return await runCli(config, placed, scratch);
        return await (await import("./acp.js")).runAcp(id, config, placed);
      } finally {
        rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
      }
    },
    classify: (error) => (error instanceof NothingDone ? error.kind : undefined),
  };
}
