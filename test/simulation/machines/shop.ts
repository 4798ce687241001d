/** Runs that work together: orders with a saga as a child run, a bank behind a lane, and a ledger that opens late. */
import { setImmediate as tick } from "node:timers/promises";
import { assign, createMachine } from "xstate";
import { messageOf } from "../../../src/base/errors.js";
import { fromRun, sendToRun } from "../../../src/machine/compose.js";
import { fromTool } from "../../../src/machine/logic.js";
import { sql } from "../../../src/store/backend.js";
import { readRuns } from "../../../src/store/selection.js";
import { storedEvents } from "../../support/commits.js";
import { Process } from "../process.js";
import { MOST_ROUNDS, takeTurn } from "../user.js";
import { expect, Violation, type World } from "../world.js";

export interface ShopPlan {
  /**
   * `early`: its payment starts it, and is deferred. `late`: its payment comes once it is placed. `cancelled`: it is never shipped.
   * `detached`: its events are only stored. `flaky`: the bank's first answer is an error. `own-lane`: its saga is in a lane too.
   * `paused`: it is paused and resumed.
   */
  orders: string[];
  lane: { concurrency: number; rate?: { limit: number; per: number } };
}

const wordsOf = ({ scenario }: World, id: string) =>
  scenario.machine.shop.orders[Number(id.at(-1))].split(" ");

export function shopOptionsFor(process: Process) {
  const { world } = process;
  const bank = (name: string, effect: "unsafe" | "idempotent") =>
    fromTool({
      ...{ name, effect, description: "", input: { type: "object" }, lane: "bank" },
      retries: effect === "idempotent" ? 2 : undefined,
      async run(_input, { runId: run }) {
        process.expectAlive();
        const deed = {
          run,
          token: name,
          words: [],
          seq: 0,
          at: world.clock.now(),
          process,
          isOpen: true,
          acted: false,
        };
        world.records.ledger.push(deed);
        const open = world.records.ledger.filter((one) => one.isOpen && !one.process.dead).length;
        if (open > world.scenario.machine.shop.lane.concurrency)
          world.violate("lane holds", `${open} calls are in the bank.`);
        try {
          await world.reach(process, "before side effect");
          if (
            effect === "idempotent" &&
            wordsOf(world, run).includes("flaky") &&
            world.count(`${run} ${name}`) === 0
          )
            throw new Error("The bank is busy.");
          deed.acted = true;
          await world.reach(process, "after side effect");
        } finally {
          deed.isOpen = false;
        }
      },
    });
  const book = (what: string) =>
    sendToRun("ledger", ({ self }) => ({ type: "LINE", line: `${self.id} ${what}` }), { defer: true });
  const saga = createMachine({
    id: "saga",
    initial: "reserving",
    states: {
      reserving: {
        invoke: {
          src: bank("reserve", "idempotent"),
          onDone: { target: "charging", actions: book("reserved") },
        },
      },
      charging: {
        invoke: { src: bank("charge", "unsafe"), onDone: { target: "shipping", actions: book("charged") } },
      },
      shipping: { on: { SHIP: "done", "refold.cancel": "refunding" } },
      refunding: {
        invoke: { src: bank("refund", "unsafe"), onDone: { target: "done", actions: book("refunded") } },
      },
      done: { type: "final" },
    },
  });
  const fulfilling = (lane?: string) => ({
    invoke: {
      src: fromRun(saga, { lane, id: (id) => `saga-${id}` }),
      input: ({ self }) => self.id,
      onDone: "done",
    },
  });
  const pay = assign({ payments: ({ context }) => context.payments + 1 });
  const isInLane = ({ self }) => wordsOf(world, self.id).includes("own-lane");
  const order = createMachine({
    id: "order",
    context: ({ self }) => ({ payments: 0, isInLane: isInLane({ self }) }),
    initial: "draft",
    states: {
      draft: { on: { PLACE: "unpaid" } },
      unpaid: {
        on: {
          PAID: [
            { guard: ({ context }) => context.isInLane, target: "inLane", actions: pay },
            { target: "free", actions: pay },
          ],
        },
      },
      free: { ...fulfilling(), on: { PAID: { actions: pay } } },
      inLane: { ...fulfilling("sagas"), on: { PAID: { actions: pay } } },
      done: { type: "final" },
    },
  });
  const note = assign({ lines: ({ context, event }) => [...context.lines, event.line] });
  const ledger = createMachine({
    id: "ledger",
    context: { lines: [] },
    initial: "shut",
    states: { shut: { on: { OPEN: "open" } }, open: { on: { LINE: { actions: note } } } },
  });
  return { machines: [order, ledger], lanes: { bank: world.scenario.machine.shop.lane, sagas: 1 } };
}

/** As a sender does whose request may have been lost: it tries until it has an answer. */
async function insist(world: World, request: (process: Process) => Promise<unknown>) {
  for (let isAnswered = false; !isAnswered; )
    await takeTurn(world, async (process) => {
      await request(process);
      isAnswered = true;
    });
}

/** Does what a worker and an operator would, until `isThere` holds for every run. */
async function workUntil(world: World, isThere: (run) => boolean) {
  for (let rounds = 0; rounds < MOST_ROUNDS; rounds += world.active?.dead ? 0 : 1) {
    const runs = await readRuns(world.store, { limit: 100 });
    const mail = await world.store.query(
      sql("SELECT FROM inbox JOIN runs ON runs.id = stream WHERE NOT ended"),
    );
    const isParked = runs.some(({ waitingFor }) => waitingFor.some(({ kind }) => kind === "crashes"));
    if (runs.every(isThere) && !isParked && mail.length === 0) return;
    await takeTurn(world, async ({ engine }) => {
      for (const { id, waitingFor } of runs)
        for (const { kind, callId, tool } of waitingFor) {
          const hasActed = world.records.ledger.some(
            ({ run, token, acted }) => run === id && token === tool && acted,
          );
          if (kind === "unknown")
            await engine.approve(id, { call: callId, result: hasActed ? "found" : undefined });
          if (kind === "crashes") await engine.resume(id);
        }
      await engine.resumeAll();
      // The clock moves on to the next window of the rate.
      await tick();
    });
  }
  throw new Violation("run ends", `The shop has stood still ${MOST_ROUNDS} times.`);
}

/** A turn that is called and not taken lapses in real time. Here it does so once nothing else has happened for long. */
async function letTurnsLapse(world: World, signal: AbortSignal) {
  for (let [seen, quiet] = [0, 0]; !signal.aborted; await tick()) {
    [seen, quiet] = [world.trace.length, world.trace.length === seen ? quiet + 1 : 0];
    if (quiet < 500) continue;
    await world.store.query(sql("UPDATE turns SET called_at = called_at - interval '1 minute'"));
    world.active?.runtime.kernel.lanes.moveOn();
    quiet = 0;
  }
}

export async function playShop(world: World) {
  const played = new AbortController();
  const lapsing = letTurnsLapse(world, played.signal);
  await takeOrders(world).finally(() => played.abort());
  await lapsing;
}

async function takeOrders(world: World) {
  const ids = world.scenario.machine.shop.orders.map((_, index) => `order-${index}`);
  const has = (id: string, word: string) => wordsOf(world, id).includes(word);
  const sending =
    (type: string, more = {}) =>
    (id: string, to = id) =>
    ({ engine }: Process) =>
      engine.send(to, { type }, { key: type, detach: has(id, "detached"), ...more });
  // All at once, so that they meet in the lane.
  const forAll = (some: string[], request) =>
    insist(world, async (process) => {
      const outcomes = await Promise.allSettled(some.map((id) => request(id)(process)));
      for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
    });
  const start = { machine: "order" };

  await insist(world, ({ engine }) => engine.start({ machine: "ledger", id: "ledger" }));
  await forAll(
    ids.filter((id) => has(id, "early")),
    sending("PAID", { start, defer: true }),
  );
  await forAll(ids, sending("PLACE", { start }));
  // For an early one, this is the provider's second delivery.
  await forAll(ids, sending("PAID"));
  const paused = ids.filter((id) => has(id, "paused"));
  await forAll(
    paused,
    (id) =>
      ({ engine }) =>
        engine.pause(id),
  );
  await insist(world, ({ engine }) => engine.send("ledger", { type: "OPEN" }));
  await forAll(
    paused,
    (id) =>
      ({ engine }) =>
        engine.resume(id),
  );
  await workUntil(
    world,
    ({ machine, value, status }) => status === "waiting" && (machine.id !== "saga" || value === "shipping"),
  );
  await forAll(ids, (id) =>
    has(id, "cancelled") ? ({ engine }) => engine.cancel(id) : sending("SHIP")(id, `saga-${id}`),
  );
  await workUntil(world, ({ id, ended }) => ended || id === "ledger");
}

export async function auditShop(world: World) {
  const { orders, lane } = world.scenario.machine.shop;
  const { engine } = await Process.start(world);
  const [results, logs] = [new Map(), []];
  for (const { id } of (await readRuns(world.store, { limit: 100 })).reverse()) {
    const replayed = await engine.replay(id).catch((error) => {
      throw new Violation("replay equals live", messageOf(error));
    });
    results.set(id, replayed);
    logs.push(
      (await storedEvents(world.store, id)).map((event) => ({ ...event, data: JSON.parse(event.data) })),
    );
  }
  expect(results.size === orders.length * 2 + 1, "no orphan", `The runs are ${[...results.keys()]}.`);
  const { ledger } = world.records;
  const ofOrders = orders.map((script, index) => {
    const [order, saga] = [results.get(`order-${index}`), results.get(`saga-order-${index}`)];
    const isCancelled = script.includes("cancelled");
    const status = isCancelled ? "cancelled" : "success";
    expect(
      order.status === status && saga.status === status,
      "run ends",
      `${order.id} is ${order.status}, and its saga ${saga.status}.`,
    );
    const { payments } = order.snapshot.context;
    expect(payments === 1, "event counts once", `${order.id} was paid ${payments} times.`);
    const acts = ledger
      .filter(({ run, token, acted }) => run === saga.id && token !== "reserve" && acted)
      .map(({ token }) => token);
    expect(
      acts.join() === (isCancelled ? "charge,refund" : "charge"),
      "unsafe once",
      `${saga.id} did ${acts}.`,
    );
    const lines = results
      .get("ledger")
      .snapshot.context.lines.filter((line) => line.startsWith(saga.id))
      .map((line) => line.split(" ")[1]);
    expect(
      lines.join() === `reserved,charged${isCancelled ? ",refunded" : ""}`,
      "message counts once",
      `The ledger has ${lines} of ${saga.id}.`,
    );
    return order;
  });
  const { limit = ledger.length, per = 0 } = lane.rate ?? {};
  const hasty = ledger.slice(limit).find(({ at }, index) => at - ledger[index].at < per * 1000);
  expect(!hasty, "lane holds", `${hasty?.run} called the bank above its rate.`);
  const left = await world.store.query(sql("SELECT run FROM turns WHERE status IN ('waiting', 'called')"));
  expect(left.length === 0, "lane holds", `${left} still stand in line.`);
  return { results: ofOrders, logs, taken: new Set<string>() };
}
