import { mkdirSync, rmSync } from "node:fs";
import { onTestFinished } from "vitest";
import { z } from "zod";
import { engineOf } from "../../src/engine/engine.js";
import { createRuntime } from "../../src/engine/wiring.js";
import { scriptedModel } from "../../src/models/scripted.js";
import { sql } from "../../src/store/backend.js";
import { DATA_TABLES } from "../../src/store/memory.js";
import { openStore, Store } from "../../src/store/store.js";
import { defineTool } from "../../src/tools/define.js";

let opening = null;
let current = null;

/** One real store in memory for each test process, since emptying it is quicker than making another. Each test finds it empty. */
export async function sharedStore() {
  opening ??= openStore("memory");
  const store = await opening;
  if (!current) {
    // A new Store, so that nothing cached for an earlier test's is found.
    current = new Store(store.backend);
    mkdirSync(store.backend.folder, { recursive: true });
    onTestFinished(async () => {
      current = null;
      rmSync(store.backend.folder, { recursive: true, force: true, maxRetries: 5 });
      const tables = await store.query(sql(DATA_TABLES));
      await store.backend.run(tables.map(([name]) => sql(`DELETE FROM ${name}`)));
    });
  }
  return current;
}

/**
 * An engine on the shared store, closed when the test ends. Engines of one test share their runs, as
 * processes would. `crash()` drops its drivers without stopping their commands.
 */
export async function testEngine(options = {}, internals = {}) {
  const runtime = await createRuntime(options, { store: await sharedStore(), ...internals });
  const close = () => Promise.all([runtime.workers.close(), runtime.close()]).then(() => runtime.mcp.close());
  onTestFinished(close);
  return { ...engineOf(runtime), close, crash: () => runtime.kernel.close("lost"), runtime };
}

/** A tool that waits for approval, and then gives `output`. */
export const gatedTool = (name, output) =>
  defineTool({
    name,
    description: "Needs approval.",
    input: z.object({}),
    approval: true,
    run: () => output,
  });

/** It always fails, and its one retry is due minutes later. */
export const failingRate = defineTool({
  name: "rate",
  description: "Reads.",
  input: z.object({}),
  effect: "read",
  retries: 1,
  retryDelay: 200,
  run: () => Promise.reject(new Error("The bank is down.")),
});

export const call = (name, input = {}) => ({ toolCalls: [{ name, arguments: input }] });
export const calls = (...replies) => ({ toolCalls: replies.flatMap((reply) => reply.toolCalls) });
export const done = (answer = "Done.") => ({ text: `${answer} <COMPLETE>` });

/**
 * A model that gives the nth reply at step n, and the last one from then on. A reply may be a function
 * of the request. `model.requests` has all that it was asked.
 */
export function steps(...replies) {
  const requests = [];
  const model = scriptedModel((request) => {
    requests.push(request);
    if (request.purpose !== "step") return {};
    const reply = replies[Math.min(request.step, replies.length - 1)];
    return typeof reply === "function" ? reply(request) : reply;
  });
  return Object.assign(model, { requests });
}

export async function eventsOf(run, type) {
  const events = [];
  for await (const event of run.events()) if (!type || event.type === type) events.push(event);
  return events;
}

/** Runs a task to its end or wait, and checks that its log replays to the same result. */
export async function runTask(engineOptions, startOptions = {}) {
  const engine = await testEngine(engineOptions);
  const run = await engine.start({ task: "Do the task.", ...startOptions });
  const result = await run.result();
  const replayed = await engine.replay(run.id);
  if (JSON.stringify(replayed) !== JSON.stringify(result)) throw new Error("Replay gave another result.");
  return { engine, run, result };
}

export const toolResults = (request) =>
  request.messages.filter((m) => m.role === "tool").map((m) => m.content);
