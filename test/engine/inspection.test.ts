import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { defineTool } from "../../src/index.js";
import { call, done, eventsOf, runTask, steps, testEngine } from "../support/engine.js";

const lookUp = (approval = false) =>
  defineTool({
    name: "private_tool",
    description: "A private description.",
    input: z.object({ what: z.string() }),
    approval,
    run: () => "private output",
  });
const ask = call("private_tool", { what: "private input" });

function observer() {
  const seen = [];
  const of = (type) => seen.filter((event) => event.type === `@xstate.${type}`);
  const actors = (id) => of("actor").flatMap(({ actorRef }) => (actorRef.id === id ? [actorRef] : []));
  return { seen, of, actors, next: (event) => seen.push(event) };
}

test("an observer sees the states of the log, with each machine as a child of the one above", async () => {
  const inspect = observer();
  const { run } = await runTask(
    { model: steps(ask, done()), tools: [lookUp()], inspect },
    { analyze: false },
  );

  const [[root], [step], turns] = ["run", "step", "model-call"].map(inspect.actors);
  expect([root.sessionId, root._parent, step._parent]).toEqual([run.id, undefined, root]);
  expect(turns.map((turn) => turn._parent)).toEqual([step, step]);
  expect(turns[0].sessionId).not.toBe(turns[1].sessionId);
  expect(root.getSnapshot()).toMatchObject({ status: "done", context: { steps: 2 } });

  const shown = {};
  for (const { seq, type, state } of await eventsOf(run)) {
    const updates = inspect.of("snapshot").filter(({ event }) => event.seq === seq);
    for (const { actorRef, snapshot } of updates) shown[actorRef.id] = snapshot.value;
    expect(shown).toMatchObject(state);
    expect(updates.map(({ event }) => event.type)).toContain(type);
  }
  expect([step, ...turns].map((ref) => ref.getSnapshot().status)).toEqual(["done", "done", "done"]);
});

test("an observer gets no task, prompt, reply or tool text", async () => {
  const inspect = observer();
  await runTask(
    { model: steps(ask, done("A private answer.")), tools: [lookUp()], inspect },
    { task: "A private task.", context: { user: "private" } },
  );
  expect(JSON.stringify(inspect.seen)).not.toMatch(/private/i);
  const values = inspect.of("snapshot").flatMap(({ snapshot }) => Object.values(snapshot.context));
  expect(new Set(values.filter((value) => value !== null).map((value) => typeof value))).toEqual(
    new Set(["number", "boolean"]),
  );
});

test("a run keeps its actors over an approval, and another observer meets it midway", async () => {
  const [first, second] = [observer(), observer()];
  const options = { model: steps(ask, ask, done()), tools: [lookUp(true)] };
  const { engine, run } = await runTask({ ...options, inspect: first }, { analyze: false });
  expect((await (await engine.approve(run.id)).result()).status).toBe("waiting");
  expect(first.of("actor").map(({ actorRef }) => actorRef.id)).toEqual([
    "run",
    "step",
    "model-call",
    "model-call",
  ]);

  const other = await testEngine({ ...options, inspect: second });
  expect((await (await other.approve(run.id)).result()).status).toBe("success");
  expect(second.of("actor").map(({ actorRef }) => actorRef.id)).toEqual(["run", "step", "model-call"]);
  expect(second.of("snapshot")[0].snapshot.value).toBe("toolsOnly");
});

test("a turn that a cancel cuts short is shown as stopped", async () => {
  const inspect = observer();
  const model = steps(() => new Promise(() => {}));
  const engine = await testEngine({ model, inspect });
  const run = await engine.start({ task: "Wait." });
  await vi.waitUntil(() => model.requests.length > 0, { timeout: 30_000 });
  await engine.cancel(run.id);
  await run.result();
  expect(inspect.actors("model-call")[0].getSnapshot()).toMatchObject({
    status: "stopped",
    value: "attempting",
  });
});

test.each([
  ["throws", (event) => event.no.such.field],
  ["rejects", async (event) => event.no.such.field],
])("an observer that %s costs one warning, and not the run", async (_, inspect) => {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const { result } = await runTask({ model: steps(done()), inspect });
  expect(result.status).toBe("success");
  expect(warn.mock.calls).toEqual([[expect.stringContaining("inspect observer failed")]]);
});
