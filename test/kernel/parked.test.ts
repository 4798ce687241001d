import { expect, test } from "vitest";
import { createMachine } from "xstate";
import { Journal } from "../../src/kernel/journal.js";
import { testClock } from "../../src/testing.js";
import { done, steps, testEngine } from "../support/engine.js";
import { machineEngine } from "../support/machines.js";

const DAY = 86_400_000;

function write({ runtime: { kernel } }, id, change) {
  return kernel.withLock(id, async () => {
    const { kind, ...loaded } = await kernel.load(id);
    const journal = new Journal(kernel, kind, id, loaded);
    change(journal);
    await journal.commit();
  });
}

/** Leaves the log as these events and then three crashes would. */
function park(engine, id, ...events) {
  return write(engine, id, (journal) =>
    journal.recordAll([...events, { type: "run.parked", data: { crashes: 3 } }]),
  );
}

/** Leaves the log as drivers would that died at once. */
async function crash(engine, id, times) {
  for (let time = 0; time < times; time++) await write(engine, id, (journal) => journal.claim());
}

test("an event for a parked machine comes after its overdue timers", async () => {
  const machine = createMachine({
    id: "offer",
    initial: "open",
    states: { open: { after: { [DAY]: "expired" }, on: { ACCEPT: "accepted" } }, expired: {}, accepted: {} },
  });
  const clock = testClock();
  const engine = await machineEngine({ clock });
  await (await engine.start({ machine, id: "a" })).result();
  await park(engine, "a");
  await clock.advance(2 * DAY);

  const run = await engine.send("a", { type: "ACCEPT" });
  expect(run.receipt.ignored).toBe(true);
  expect(await run.result()).toMatchObject({
    snapshot: { value: "expired" },
    waitingFor: [{ kind: "crashes" }],
  });
});

test("a second cancel ends a run that was parked while it stopped", async () => {
  const engine = await testEngine({ model: steps(done()) });
  await engine.start({ task: "Work.", id: "a", detach: true });
  await park(engine, "a", { type: "run.cancelled", data: { by: "first" } });
  expect((await (await engine.cancel("a")).result()).status).toBe("cancelled");
  expect(await engine.list()).toMatchObject([{ ended: true }]);
});

test("a parked parent does not give up a child that it has yet to create", async () => {
  const clock = testClock();
  const engine = await testEngine({ model: steps(done()) }, { clock });
  await engine.start({ task: "Work.", id: "a", detach: true });
  await park(engine, "a", { type: "child.spawned", data: { run: "b", sessionKey: "" } });
  await clock.advance(DAY);
  await engine.runtime.kernel.wake("a");
  expect((await engine.runtime.kernel.load("a")).state.children).toMatchObject([{ run: "b" }]);
});

test("a suspect that waits for its child to stop lets that child go on, though it is a suspect too", async () => {
  const engine = await testEngine({ model: steps(done()) });
  const cancelled = { type: "run.cancelled", data: { by: "user" } };
  for (const id of ["a", "b"]) await engine.start({ task: "Work.", id, detach: true });
  const spawned = { type: "child.spawned", data: { run: "b", sessionKey: "" } };
  await write(engine, "a", (journal) => journal.recordAll([spawned, cancelled]));
  await write(engine, "b", (journal) => journal.recordAll([cancelled]));
  await crash(engine, "a", 2);
  await crash(engine, "b", 3);
  await park(engine, "b");

  expect((await (await engine.resume("a")).result()).status).toBe("cancelled");
  expect((await (await engine.get("b")).result()).status).toBe("cancelled");
});
