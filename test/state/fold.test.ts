import { expect, test } from "vitest";
import { replayFile } from "../../src/agent/replay.js";
import { goldenExports } from "../formats/fixtures.js";

test("the fold never changes an earlier state", async () => {
  for (const { name, file } of goldenExports()) {
    const seen = [];
    const visit = (_event, { charts: _charts, stack, ...views }) => {
      const state = [views, stack.map(({ value, context }) => [value, context])];
      seen.push([state, JSON.stringify(state)]);
    };
    await replayFile(file, { visit });
    expect(seen.length).toBeGreaterThan(5);
    for (const [state, json] of seen) expect(JSON.stringify(state), name).toBe(json);
  }
});
