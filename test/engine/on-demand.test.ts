import { expect, onTestFinished, test, vi } from "vitest";
import { fromPromise } from "xstate";
import { engineOf } from "../../src/engine/engine.js";
import { createCore } from "../../src/engine/wiring.js";
import { fromAgent } from "../../src/index.js";
import { done, sharedStore, steps } from "../support/engine.js";
import { failure, invoking } from "../support/machines.js";

async function open(options = {}) {
  const core = await createCore(options, { store: await sharedStore() });
  onTestFinished(() => core.kernel.close());
  return { core, engine: engineOf(core) };
}

test("a program with only machines never loads the agent, and has no use for OPENAI_BASE_URL", async () => {
  vi.stubEnv("OPENAI_BASE_URL", "not a url");
  const { core, engine } = await open({ yes: true });
  const run = await engine.start({ machine: invoking(fromPromise(async () => 5)) });
  expect((await run.result()).output).toEqual({ output: 5 });
  await (await engine.fork(run)).result();
  await engine.list();
  await engine.replay(run);
  for await (const _line of engine.export(run.id));
  await engine.cancel({ machine: "one" });
  await engine.delete(run);
  expect(core.agent.loaded).toBeUndefined();

  expect(await failure(engine.start({ task: "Go.", model: "gpt" }))).toMatchObject({
    code: "invalid_input",
    message: expect.stringContaining("OPENAI_BASE_URL must be a URL"),
  });
});

test("the agent joins when a machine first invokes it", async () => {
  const { core, engine } = await open();
  const run = await engine.start({
    machine: invoking(fromAgent({ task: "Go.", model: steps(done("Hi.")) })),
  });
  expect((await run.result()).output.output.answer).toBe("Hi.");
  expect(core.agent.loaded).toBeDefined();
});

test("a schedule of a machine is checked without the agent", async () => {
  const machine = invoking(fromPromise(async () => 5));
  const daily = (more) => ({ schedules: { daily: { cron: "0 3 * * *", start: { machine, ...more } } } });
  const { core } = await open(daily({ input: 1, context: {}, labels: { user: "17" }, maxCost: 2 }));
  expect(core.agent.loaded).toBeUndefined();
  expect((await failure(open(daily({ maxCost: "2" })))).message).toMatch(/daily is not valid.*maxCost/);
});

test("an agent's options are checked when the engine opens", async () => {
  expect((await failure(open({ maxIteration: 3 }))).message).toContain('The nearest is "maxIterations"');
  expect((await failure(open({ onText() {} }))).message).toContain("No key is like it");
  expect((await failure(open({ machine: [] }))).message).toContain('The nearest is "machines"');
});
