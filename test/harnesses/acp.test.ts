import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { BIN, project } from "../support/cli.js";
import { call, done, eventsOf, runTask, steps, testEngine } from "../support/engine.js";
import { folder } from "../support/files.js";

const EXAMPLE = fileURLToPath(
  new URL("../../node_modules/acp-sdk-1/dist/examples/agent.js", import.meta.url),
);
const agent = (args, more = {}) => ({ example: { type: "acp", command: process.execPath, args, ...more } });

test("the example agent works as a harness and as a child, asks through approvals, and can be cancelled", async () => {
  const model = steps(
    call("spawn_agent", { task: "Edit.", runtime: "acp", agentId: "coder" }),
    ({ messages }) =>
      /sub-agent .* success/.test(messages.at(-1).content)
        ? done(messages.at(-1).content)
        : { text: "Waiting." },
  );
  const engine = await testEngine({
    harnesses: agent([EXAMPLE]),
    agents: { coder: { harness: "example" } },
    model,
  });
  // Together, since the example takes five seconds over each.
  const start = (options) => engine.start({ task: "Edit.", workspace: folder(), ...options });
  const [denied, cancelled] = [await start({ harness: "example" }), await start({ harness: "example" })];
  const parent = await start({ allowTools: ["spawn_agent", "example__edit"] });

  expect((await denied.result()).waitingFor).toMatchObject([
    {
      kind: "approval",
      tool: "example__edit",
      live: true,
      input: { title: "Modifying critical configuration file" },
    },
  ]);
  await engine.deny(denied.id);
  await cancelled.result();
  await engine.cancel(cancelled.id);
  expect((await cancelled.result()).status).toBe("cancelled");
  expect((await denied.result()).answer).toMatch(/^I understand you prefer not/);
  const updates = (await eventsOf(denied, "harness.updated")).map(({ data }) => data.update.sessionUpdate);
  expect(updates.slice(0, 3)).toEqual(["agent_message_chunk", "tool_call", "tool_call_update"]);
  expect((await parent.result()).answer).toContain("successfully updated the configuration");
});

test("an agent that dies or stays silent before the prompt has done nothing, so the next model is tried", async () => {
  const dies = { example: { type: "acp", command: "sh", args: ["-c", "echo no such flag >&2; exit 2"] } };
  const silent = { example: { type: "acp", command: "sleep", args: ["60"], silenceSeconds: 0.1 } };
  for (const [harnesses, reason] of [
    [dies, "exited with the code 2.\nno such flag"],
    [silent, "silent for 0.1 s"],
  ]) {
    const { result } = await runTask({ harnesses, harness: "example", model: "a", fallback: ["b"] });
    expect(result).toMatchObject({ status: "failed", steps: 2 });
    expect(result.error.message).toContain(reason);
  }
});

test("an agent that can load its session is not told the history again", async () => {
  const { env, host, workspace, server } = await project({
    script: ({ count }) => ({ text: `Reply ${count}` }),
  });
  await host();
  const engine = await testEngine({ harnesses: agent([BIN, "acp"], { env }), harness: "example", workspace });
  const say = async (task) => (await (await engine.start({ task, sessionKey: "loads" })).result()).answer;
  expect([await say("One"), await say("Two")]).toEqual(["Reply 0", "Reply 1"]);
  expect(server.requests[1].messages.slice(1, 4).map(({ content }) => content)).toEqual([
    "One",
    "Reply 0",
    "Two",
  ]);
});
