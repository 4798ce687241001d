import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";

// No test may reach the developer's own provider or store.
for (const name of Object.keys(process.env)) {
  if (/^(OPENAI_|REFOLD_|npm_lifecycle)/.test(name)) delete process.env[name];
}
const state = mkdtempSync(join(tmpdir(), "refold-test-state-"));
process.env.XDG_STATE_HOME = state;

afterAll(() => rmSync(state, { recursive: true, force: true }));
