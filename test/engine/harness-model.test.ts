import { expect, test } from "vitest";
import { done, runTask, steps } from "../support/engine.js";
import { folder } from "../support/files.js";
import { modelServer } from "../support/model-server.js";

test("a harness's id is never sent to a model server as a model's name", async () => {
  const server = await modelServer(() => ({ text: "Unasked." }));
  const { result } = await runTask(
    {
      harnesses: [
        { id: "other", label: "Other", supports: () => true, runAttempt: async () => ({ text: "Done." }) },
      ],
    },
    {
      harness: "other",
      baseUrl: server.baseUrl,
      analyze: true,
      skills: [folder({ "task/SKILL.md": "---\nname: task\ndescription: Do the task\n---\nDo it." })],
    },
  );
  expect([result.status, server.requests]).toEqual(["success", []]);
});

test("a run whose harness chose its own model is not listed under the engine's", async () => {
  const other = {
    id: "other",
    label: "Other",
    supports: () => true,
    runAttempt: async () => ({ text: "Done." }),
  };
  const { result } = await runTask({ harnesses: [other], model: steps(() => done()) }, { harness: "other" });
  expect([result.status, result.model]).toEqual(["success", "other"]);
});
