import { expect, test } from "vitest";
import { project } from "../support/cli.js";
import { done } from "../support/engine.js";
import { until } from "../support/files.js";
import { byModel, inTurn, refuse } from "./rig.js";

test("--fallback runs out with exit 4, and switch-model rescues the resumed run", async () => {
  const { refold, start, host, server } = await project({
    script: byModel({
      "test-model": inTurn(refuse(402, "No credit.")),
      spare: inTurn(refuse(404, "No such model."), () => {}),
      third: inTurn(done("Rescued.")),
    }),
  });
  await host();

  const parked = await refold("run", "Go.", "--id", "r", "--no-analyze", "--fallback", "spare");
  expect(parked.code).toBe(4);
  expect(parked.stderr).toMatch(/test-model: billing: HTTP 402: No credit.*spare: model_not_found/s);

  const resumed = start(["resume", "r"]);
  await until(() => server.requests.length === 4);
  expect((await refold("switch-model", "r", "third")).code).toBe(0);
  expect(await resumed.finished).toMatchObject({ code: 0, stdout: "Rescued.\n" });
  expect(server.requests.map(({ body }) => body.model)).toEqual([
    "test-model",
    "spare",
    "test-model",
    "spare",
    "third",
  ]);
});
