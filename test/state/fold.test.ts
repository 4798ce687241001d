import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { replayFile } from "../../src/engine/archive/read.js";

const FIXTURES = join(import.meta.dirname, "../fixtures/format-1");
const logs = readdirSync(FIXTURES).filter((name) => name.endsWith(".jsonl"));

test("the fold never changes an earlier state", async () => {
  for (const name of logs) {
    const seen = [];
    const visit = (_event, { charts: _charts, stack, ...views }) => {
      const state = [views, stack.map(({ value, context }) => [value, context])];
      seen.push([state, JSON.stringify(state)]);
    };
    await replayFile(join(FIXTURES, name), { visit });
    expect(seen.length).toBeGreaterThan(5);
    for (const [state, json] of seen) expect(JSON.stringify(state), name).toBe(json);
  }
});
