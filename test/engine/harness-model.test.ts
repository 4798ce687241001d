import { expect, test } from "vitest";
import { runTask } from "../support/engine.js";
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
