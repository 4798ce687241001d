import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { assign, createMachine, fromPromise } from "xstate";
import { z } from "zod";
import { systemClock } from "../../../src/base/clock.js";
import { defineTool, fromTool } from "../../../src/index.js";
import {
  call,
  calls,
  done,
  eventsOf,
  failingRate,
  gatedTool,
  steps,
  testEngine,
  toolResults,
} from "../../support/engine.js";
import { until, untilWritten } from "../../support/files.js";
import { delta, modelServer } from "../../support/model-server.js";
import { inspector, taskOf, test, UNTIL_GO } from "./support.js";

const DAY_MS = 86_400_000;
const shell = (command) => call("shell", { command });
const echoing = () => steps((request) => shell(`echo ${taskOf(request)}`), done());
const daysAgo = (days) => ({ clock: { ...systemClock, now: () => Date.now() - days * DAY_MS } });
const centreOf = async (locator) => {
  const { x, y, width, height } = await locator.boundingBox();
  return [x + width / 2, y + height / 2];
};

/** Four cards on a page that is scrolled to its end. The last has been approved, by a click at its position. */
async function afterLastApproval() {
  const api = await inspector({ model: echoing() });
  for (const task of ["first", "drop", "third", "fourth"]) await api.finish({ id: task, task });
  const view = await api.visit("/", { viewport: { width: 1200, height: 760 } });
  const { page, card, sees } = view;
  const posts = [];
  page.on("request", (request) => request.method() === "POST" && posts.push(request.url().split("/").at(-2)));
  const approve = (task) => card(`echo ${task}`).getByRole("button", { name: "Approve", disabled: false });
  await page.getByRole("article").getByText(api.root).nth(3).waitFor();
  await page.getByRole("list", { name: "Runs" }).waitFor();
  await approve("fourth").click({ trial: true });
  await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
  expect(await page.evaluate(() => scrollY)).toBeGreaterThan(150);
  await page.mouse.click(...(await centreOf(approve("fourth"))));
  const spot = await centreOf(approve("third"));
  await page.mouse.move(...spot);
  await sees("Approved", card("echo fourth"));
  return { ...api, ...view, posts, approve, spot };
}

test("on a scrolled page, a decided card stays while the pointer rests on another, and a click there is for that one", async () => {
  const { page, posts, spot, reaches, card } = await afterLastApproval();
  await reaches("fourth", "success");
  // Each poll takes a second, so the card has outstayed its time after these.
  for (let polls = 0; polls < 5; polls++) await page.waitForResponse(/v1\/waiting/);
  expect(await card("echo fourth").count()).toBe(1);
  await page.mouse.click(...spot);
  await reaches("third", "success");
  expect(posts).toEqual(["fourth", "third"]);
});

test("a click by position approves nothing that a shorter page has just scrolled under it", async () => {
  const { page, posts, spot, reaches, approve, card } = await afterLastApproval();
  const before = await centreOf(approve("drop"));
  // As with a finger, nothing hovers. Time stands still as the card goes, so that the click is at that instant.
  await page.evaluate(() => {
    const { now } = performance;
    new MutationObserver(() => {
      if (document.querySelectorAll("article").length === 4 || window.thaw) return;
      const frozen = performance.now();
      performance.now = () => frozen;
      window.thaw = () => Object.assign(performance, { now });
    }).observe(document.body, { childList: true, subtree: true });
    document.activeElement.blur();
  });
  await page.mouse.move(5, 5);
  await card("echo fourth").waitFor({ state: "detached" });
  const under = await page.evaluate(
    ([x, y]) => document.elementFromPoint(x, y).closest("article").textContent,
    spot,
  );
  expect([under, before[1] < spot[1]]).toEqual([expect.stringContaining("echo drop"), true]);
  await page.mouse.click(...(await centreOf(card("echo drop").getByRole("button", { name: "Approve" }))));
  await page.evaluate(() => void window.thaw());
  await approve("first").click();
  await reaches("first", "success");
  expect(posts).toEqual(["fourth", "first"]);
});

test("among 100 cards the longest wait is first and says how long, the list is in reach, and cards follow the filter", async () => {
  const pay = gatedTool("pay", "paid");
  const order = createMachine({ id: "order", invoke: { src: fromTool(pay) } });
  const options = { machines: [order], tools: [pay], model: steps(call("pay"), done()) };
  const api = await inspector(options);
  const start = async (engine, run) => (await engine.start(run)).result();
  await Promise.all(
    Array.from({ length: 99 }, (_, n) =>
      start(api.engine, { machine: "order", labels: { shop: `s${n % 33}` } }),
    ),
  );
  await start(await testEngine(options, daysAgo(23.5)), { id: "old", task: "Pay the rent." });
  await api.engine.steer("old", "Hurry.");
  const { page, sees, follow, details, press } = await api.visit();
  const cards = page.getByRole("article");
  await sees("has waited 23 days", cards.first());
  await sees("100, the longest wait first");
  expect((await page.getByRole("searchbox").boundingBox()).y).toBeLessThan(150);
  expect((await page.getByRole("list", { name: "Runs" }).boundingBox()).y).toBeLessThan(900);
  await press("Show 20 of the other 96");
  await cards.nth(23).waitFor();

  await page.getByRole("searchbox").fill("shop=s32");
  await sees("3, the longest wait first");
  expect(await cards.locator(".label").allTextContents()).toEqual(Array(3).fill("shop=s32"));
  await page.getByRole("searchbox").fill("rent");
  await sees("has waited 23 days", page.getByRole("list", { name: "Runs" }));
  await follow("Pay the rent.");
  await sees("has waited 23 days", page.locator(".heading"));
  await sees("So far23 d 12 h", details);
  await press("Waterfall");
  await sees("Waiting 23 d 12 h");
});

test("the second of two calls keeps its card over a reload, while the first runs", async () => {
  const api = await inspector({ model: steps(calls(shell(UNTIL_GO), shell("echo second")), done()) });
  await api.finish({ id: "a" });
  const { page, card, press, sees } = await api.visit();
  await press("Approve", card(UNTIL_GO));
  await api.reaches("a", "running");
  await page.reload();
  await press("Approve", card("echo second"));
  await sees("Approved");
  writeFileSync(join(api.root, "go"), "");
  await api.reaches("a", "success");
});

test("a denial's dialog names the run and the call, and says whether it ends the run", async () => {
  const pay = gatedTool("pay", "paid");
  const paying = (id, onError) =>
    createMachine({
      id,
      initial: "paying",
      states: {
        paying: { invoke: { src: fromTool(pay), onError } },
        idle: { on: { GO: "over" } },
        over: { type: "final" },
      },
    });
  const machines = [paying("bare"), paying("final", "over"), paying("handled", "idle")];
  const api = await inspector({ machines, tools: [pay] });
  for (const { id } of machines) await (await api.engine.start({ machine: id, id: `${id}-1` })).result();
  const { page, card, dialog, press, sees } = await api.visit();
  for (const [id, words, status] of [
    ["bare-1", "This ends run bare-1 as failed", "failed"],
    ["final-1", "This ends run final-1.", "success"],
    ["handled-1", "and the run goes on.", "waiting"],
  ]) {
    await page.goto(`${api.url}/#/runs/${id}`);
    await page.locator(".heading").getByText(id).waitFor();
    await press("Deny", card(id));
    await sees(words, dialog);
    await sees(id, dialog.locator(".meta"));
    await sees("Deny pay", dialog);
    await press("Deny", dialog);
    await dialog.waitFor({ state: "detached" });
    await api.reaches(id, status);
  }
});

test("an unknown call of either kind of run can be said to have taken effect, with its result", async () => {
  let charges = 0;
  const hang = () => new Promise(() => charges++);
  const charge = defineTool({ name: "charge", description: "Charges.", input: z.object({}), run: hang });
  const onDone = { target: "paid", actions: assign({ receipt: ({ event }) => event.output }) };
  const order = createMachine({
    id: "order",
    initial: "charging",
    states: { charging: { invoke: { src: fromPromise(hang), onDone } }, paid: { type: "final" } },
  });
  const model = steps(call("charge"), done());
  const options = { machines: [order], tools: [charge], model, onUnknown: "wait" };
  const [api, dying] = [await inspector(options), await testEngine(options)];
  await dying.start({ id: "by-machine", machine: "order" });
  await dying.start({ id: "by-agent", task: "Charge.", yes: true });
  await until(() => charges === 2);
  await dying.crash();
  for (const id of ["by-machine", "by-agent"]) await (await api.engine.resume(id)).result();
  const { page, card, dialog, press, sees } = await api.visit("/runs/by-machine");
  const give = async (text) => {
    await dialog.getByLabel("Result").fill(text);
    await press("Go on", dialog);
  };

  await press("It took effect", card("by-machine"));
  await give("ch_1");
  await sees("The result must be JSON.", dialog);
  await give('{"id": "ch_1"}');
  expect((await api.reaches("by-machine", "success")).snapshot.context).toEqual({ receipt: { id: "ch_1" } });
  await page.goto(`${api.url}/#/runs/by-agent`);
  await press("It took effect", card("by-agent"));
  await give("Charged as ch_2.");
  await api.reaches("by-agent", "success");
  expect([toolResults(model.requests[1]), charges]).toEqual([["Charged as ch_2."], 2]);
});

test("a retry that is due later, a call that waits for its folder and an overdue timer each show, with the time", async () => {
  const nap = createMachine({
    id: "nap",
    initial: "asleep",
    states: { asleep: { after: { 60000: "awake" } }, awake: { type: "final" } },
  });
  const first = { Rate: call("rate"), Hold: shell(`echo > held; ${UNTIL_GO}`), Queue: shell("echo next") };
  const options = {
    machines: [nap],
    tools: [failingRate],
    yes: true,
    model: steps((request) => first[taskOf(request)], done()),
  };
  const api = await inspector(options);
  const earlier = await testEngine(options, daysAgo(2));
  const [{ until: due }] = (await (await earlier.start({ id: "nap", machine: "nap" })).result()).waitingFor;
  const rating = await api.engine.start({ id: "rate", task: "Rate" });
  await api.engine.start({ id: "hold", task: "Hold", workspace: api.root });
  await untilWritten(join(api.root, "held"));
  await api.engine.start({ id: "queue", task: "Queue", workspace: api.root });
  const { page, card, press, sees } = await api.visit();
  const timeOf = (at) => page.evaluate((at) => new Date(at).toLocaleTimeString(), at);

  await sees("1 run is overdue, the first since");
  await page.goto(`${api.url}/#/runs/nap`);
  await sees(`${await timeOf(due)}, and no process has taken the run up`, card("A timer is overdue"));
  await press("Resume");
  await api.reaches("nap", "success");

  await page.goto(`${api.url}/#/runs/rate`);
  await sees("The bank is down.", card("This rate call failed, and will be tried again"));
  for await (const { type, data } of rating.events({ follow: true })) {
    if (type !== "tool.retrying") continue;
    await sees(await timeOf(data.retryAt), card("The next try is due at"));
    break;
  }
  await page.goto(`${api.url}/#/runs/queue`);
  await sees("it gives up at", card("This shell call waits for its folder"));
  writeFileSync(join(api.root, "go"), "");
  await api.reaches("queue", "success");
});

test("a resume or a retry that fails again says so, and a failed run goes on in place once it is mended", async () => {
  let reply = { status: 404 };
  const { baseUrl } = await modelServer(() => reply);
  const api = await inspector({ model: "m", baseUrl });
  expect((await api.finish({ id: "a" })).waitingFor).toMatchObject([{ kind: "provider" }]);
  const { dialog, press, sees } = await api.visit("/runs/a");
  await sees("The last try failed at");
  await press("Resume");
  await sees("It was resumed, and stopped again at");

  reply = { chunks: [delta({ refusal: "No." }, "content_filter")] };
  await press("Resume");
  await sees("This run has failed");
  await press("Retry…");
  await press("Retry", dialog);
  await sees("It was retried, and stopped again at");
  reply = done("Through.");
  await press("Retry…");
  await press("Retry", dialog);
  await sees("Through.");
  expect(await eventsOf(await api.engine.get("a"), "run.retried")).toHaveLength(2);
});

test("a fork from the row that started a payment names it as a call that will run again", async () => {
  const invoke = {
    id: "chargeCard",
    src: fromPromise(async () => "ch_1"),
    input: { amount: 12 },
    onDone: "paid",
  };
  const states = { open: { on: { PAY: "charging" } }, charging: { invoke }, paid: { type: "final" } };
  const api = await inspector({ machines: [createMachine({ id: "order", initial: "open", states })] });
  await (await api.engine.start({ id: "a", machine: "order" })).result();
  await (await api.engine.send("a", { type: "PAY" })).result();
  const { dialog, row, press, sees } = await api.visit("/runs/a");
  await row("PAY").click();
  await press("Fork from here");
  await sees(/will run again.*chargeCard.*amount.*12/, dialog);
});
