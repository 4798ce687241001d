import { expect, test } from "vitest";
import { nextMoves } from "../../src/cli/report.js";
import { runTask } from "../support/engine.js";
import { modelServer } from "../support/model-server.js";

test("a base URL that lacks /v1 gets that hint, and the flag that mends it", async () => {
  const server = await modelServer(() => ({ status: 404, body: "Not Found" }));
  const { result } = await runTask({ model: "m", baseUrl: new URL(server.baseUrl).origin }, { id: "r" });
  expect(nextMoves(result, (...words) => words.join(" "))).toEqual([
    "No model answered:",
    expect.stringContaining("it usually ends in /v1."),
    "Go on with: resume r",
    "Add --model or --base-url to change either.",
  ]);
});
