import { expect, test } from "vitest";
import { z } from "zod";
import { defineTool } from "../../../src/index.js";
import { call, done, eventsOf, testEngine, toolResults } from "../../support/engine.js";
import { folder, until } from "../../support/files.js";
import { report, suggest } from "../../support/skills.js";
import { school } from "./school.js";

const never = () => new Promise(() => {});
const toolNames = (request) => request.tools.map(({ name }) => name);

test("the report is in the result, and its tokens are apart", async () => {
  const { run } = await school();
  const usage = (inputTokens) => ({ usage: { inputTokens, outputTokens: 1 } });
  const result = await run({
    step: { ...done("Four."), ...usage(10) },
    analysis: { ...report({ toolIssues: null, skills: [{ name: "a", applied: true }] }), ...usage(500) },
  });
  expect(result).toMatchObject({
    answer: "Four.",
    steps: 1,
    toolCalls: [],
    usage: { inputTokens: 10 },
    analysis: {
      status: "success",
      taskCompleted: true,
      timedOut: false,
      toolIssues: [],
      usage: { inputTokens: 500 },
    },
  });
});

test("analysis may use another model, and may report in plain JSON", async () => {
  const { run, modelFor } = await school();
  const analysisModel = modelFor({ analysis: { text: '{"taskCompleted": false, "note": "No."}' } });
  const result = await run({}, { analysisModel });
  expect(result).toMatchObject({ status: "success", analysis: { taskCompleted: false, note: "No." } });
  expect(result.asked("analysis")).toEqual([]);
});

test("analysis has 5 steps, and only those of the run's tools that read files", async () => {
  const look = defineTool({
    name: "look",
    description: "",
    input: z.object({}),
    effect: "read",
    run: () => "",
  });
  const { run } = await school([], {
    workspace: folder(),
    builtinTools: ["read_file", "shell"],
    yes: true,
    tools: [look],
  });
  const result = await run({ analysis: call("shell", { command: "touch x" }) });
  const asked = result.asked("analysis");
  expect(asked.map(toolNames)).toEqual(Array(5).fill(["read_file", "read_output", "report_analysis"]));
  expect(toolResults(asked[1])).toEqual([expect.stringContaining("UnknownTool")]);
  expect(result).toMatchObject({ status: "success", error: null, analysis: { status: "incomplete" } });
});

test("the digest of a long run keeps to its limit, with task, answer and errors first", async () => {
  const input = z.object({ n: z.number() });
  const noisy = ({ n }) => (n === 3 ? Promise.reject(new Error("THE-ERROR")) : `${n} `.repeat(200));
  const { run } = await school([], {
    tools: [defineTool({ name: "noisy", description: "", input, effect: "read", run: noisy })],
  });
  const toolCalls = Array.from({ length: 350 }, (_, n) => ({ name: "noisy", arguments: { n } }));
  const result = await run(
    { step: ({ step }) => (step === 0 ? { toolCalls } : done("THE-ANSWER")) },
    { task: `THE-TASK ${"x".repeat(100_000)}`, maxIterations: 2, contextBudget: 10_000_000 },
  );
  const digest = result.asked("analysis")[0].messages[1].content;
  expect(digest.length).toBeLessThanOrEqual(80_000);
  expect(digest).toMatch(/THE-TASK.*THE-ANSWER.*THE-ERROR.*The trace:.*lines left out.*349 349/s);
});

test.each([
  ["analysis", { analysis: never }],
  ["evolution", { analysis: report({ suggestions: [suggest("fix", "a")] }), evolution: never }],
])("the deadline ends a stalled %s, and leaves the status", async (_, replies) => {
  const { run } = await school();
  const result = await run(replies, { analysisTimeout: 0.5 });
  expect(result).toMatchObject({
    status: "success",
    error: null,
    analysis: { timedOut: true },
    state: { run: "done" },
  });
});

test("the outcome comes before analysis, and a cancel then ends only the analysis", async () => {
  const { engine, modelFor, skill } = await school();
  const run = await engine.start({ task: "Go.", model: modelFor({ analysis: never }) });
  expect(await run.outcome()).toMatchObject({ status: "success", analysis: { status: "running" } });
  const result = await (await engine.cancel(run.id)).result();
  expect(result).toMatchObject({ status: "success", analysis: { status: "cancelled" } });
  expect((await skill()).record).toMatchObject({ selected: 1, completed: 1 });
});

test("a cancelled run is not analysed, and is not the skill's failure", async () => {
  const { engine, modelFor, skill } = await school();
  const model = modelFor({ step: never });
  const run = await engine.start({ task: "Go.", model });
  await until(() => model.asked("step").length);
  expect(await (await engine.cancel(run.id)).result()).toMatchObject({ status: "cancelled", analysis: null });
  expect((await skill()).record).toEqual({ selected: 1, applied: 0, completed: 0, fellBack: 0 });
});

test.each([
  [503, {}],
  [401, {}],
  [429, { "retry-after": "100" }],
])("HTTP %i during analysis ends the run at once, with its status", async (status, headers) => {
  const { run } = await school();
  const fail = () => Promise.reject(Object.assign(new Error("Down."), { status, headers }));
  expect(await run({ analysis: fail }, { maxAttempts: status === 429 ? 3 : 1 })).toMatchObject({
    status: "success",
    waitingFor: [],
    state: { run: "done" },
    analysis: { status: "failed", timedOut: false, error: { message: expect.stringContaining("Down.") } },
  });
});

test("a crash in analysis resumes there, and the run counts once", async () => {
  const { engine, modelFor, settings, skill } = await school();
  const model = modelFor({ analysis: never });
  const { id } = await engine.start({ task: "Go.", model });
  await until(() => model.asked("analysis").length);
  await engine.crash();

  const next = Object.assign(modelFor({}), { name: model.name });
  const run = await (await testEngine({ ...settings, model: next })).resume(id);
  expect(await run.result()).toMatchObject({ status: "success", analysis: { status: "success" } });
  expect(next.asked("step")).toEqual([]);
  expect(await eventsOf(run, "run.finalized")).toHaveLength(1);
  expect((await skill()).record.selected).toBe(1);
});
