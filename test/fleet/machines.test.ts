import { expect, test } from "vitest";
import { assign, createMachine, fromCallback, fromPromise } from "xstate";
import { eventsOf } from "../support/engine.js";
import { until } from "../support/files.js";
import { machine as onMachine } from "../support/fleet.js";
import { describeWithPostgres } from "../support/with-postgres.js";

describeWithPostgres("a user's machine among workers", (postgres) => {
  test("takes a client's events, has its actions and timers run by a worker, and moves with its listener", async () => {
    const life = [];
    const options = (name) => {
      const listener = fromCallback(({ sendBack }) => {
        life.push(`start ${name}`);
        sendBack({ type: "UP" });
        return () => life.push(`stop ${name}`);
      });
      const machine = createMachine({
        id: "door",
        context: { ups: 0 },
        initial: "shut",
        states: {
          shut: { on: { OPEN: { target: "opening", actions: () => life.push(`action ${name}`) } } },
          opening: { after: { 50: "open" } },
          open: {
            invoke: { src: listener },
            on: { UP: { actions: assign({ ups: ({ context }) => context.ups + 1 }) }, LOCK: "locked" },
          },
          locked: { type: "final" },
        },
      });
      return { machines: [machine] };
    };
    const url = await postgres.newDatabase();
    const client = await onMachine(url, options("client"), { role: "client" });
    const first = await (await onMachine(url, options("first"), { role: "worker" })).work();
    const run = await client.start({ machine: "door" });
    await Promise.all([1, 2, 3].map(() => run.send({ type: "OPEN" }, { key: "once" })));
    await run.waitFor(({ context }) => context.ups === 1);

    await (await onMachine(url, options("second"), { role: "worker" })).work();
    await first.drain();
    await run.waitFor(({ context }) => context.ups === 2);
    expect((await (await run.send({ type: "LOCK" })).result({ follow: true })).status).toBe("success");
    expect(await eventsOf(run, "event.sent")).toHaveLength(2);
    await until(() => life.length === 5);
    expect(life).toEqual(["action first", "start first", "stop first", "start second", "stop second"]);
  });

  test("an event that starts a call does not make the run take its earlier steps again", async () => {
    let assignments = 0;
    const machine = createMachine({
      id: "till",
      // A function has no stored form, so building the actor again would take each step again.
      context: { format: (cents) => cents / 100 },
      initial: "open",
      states: {
        open: { on: { SCAN: { actions: assign(() => ({ items: ++assignments })) }, PAY: "paying" } },
        paying: { invoke: { src: fromPromise(async () => "paid"), onDone: "paid" } },
        paid: { type: "final" },
      },
    });
    const engine = await onMachine(await postgres.newDatabase(), { machines: [machine] });
    const run = await engine.start({ machine });
    await run.send({ type: "SCAN" });
    await run.send({ type: "PAY" });
    expect((await run.result()).status).toBe("success");
    expect(assignments).toBe(1);
  });
});
