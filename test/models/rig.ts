import { onTestFinished, vi } from "vitest";
import { z } from "zod";
import { defineTool } from "../../src/index.js";
import { eventsOf, testEngine } from "../support/engine.js";
import { modelServer } from "../support/model-server.js";

/** Time that passes only in waits, and then at once. Waits past `longestMs` never end. */
export function fastClock({ longestMs = 3_600_000, startAt = Date.now(), random = 1 } = {}) {
  let now = startAt;
  const pass = (ms) => {
    now += ms;
  };
  return {
    now: () => now,
    monotonic: () => now,
    random: () => random,
    pass,
    after(ms, fire) {
      if (ms > longestMs) return () => {};
      const soon = setImmediate(() => {
        pass(ms);
        fire();
      });
      return () => clearImmediate(soon);
    },
  };
}

export function setEnv(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

export const refuse = (status, message = "No.", headers = {}) => ({
  status,
  headers,
  body: { error: { message } },
});

/** A script that gives the nth reply to the nth request, and the last one from then on. */
export function inTurn(...replies) {
  let count = 0;
  return (asked) => {
    const reply = replies[Math.min(count++, replies.length - 1)];
    return typeof reply === "function" ? reply(asked) : reply;
  };
}

export const byModel = (scripts) => (asked) => scripts[asked.body.model](asked);

/** Writes the body by hand. With `end` false the stream stays open. */
export const raw =
  (text, { end = true } = {}) =>
  ({ response }) => {
    response.writeHead(200, { "content-type": "text/event-stream" });
    response[end ? "end" : "write"](text);
  };

/**
 * A server, and an engine whose model `main` is on it. `ran` has each input of the tool `note`.
 * `options` may be a function of the server's URL.
 */
export async function rig(script, options = {}, clock = fastClock()) {
  const askedAt = [];
  const server = await modelServer(
    (asked) => {
      askedAt.push(clock.now());
      return script(asked);
    },
    { alsoAccepts: ["reasoning_effort"] },
  );
  const ran = [];
  const note = defineTool({
    name: "note",
    description: "Takes a note.",
    input: z.object({ text: z.string().optional() }),
    approval: ({ text }) => text === "ask",
    run: (input) => {
      ran.push(input);
      return `noted ${input.text}`;
    },
  });
  const own = typeof options === "function" ? options(server.baseUrl) : options;
  // The timer for analysis must be too far off for the clock to jump to.
  const usual = { model: "main", baseUrl: server.baseUrl, tools: [note], analysisTimeout: 86_400 };
  const open = (otherClock = clock) => testEngine({ ...usual, ...own }, { clock: otherClock });
  const engine = await open();
  return {
    server,
    engine,
    open,
    clock,
    ran,
    start: (more = {}) => engine.start({ task: "Do the task.", ...more }),
    /** The model of each request, with its key if it had one. */
    routes: () =>
      server.requests.map(({ body, headers }) =>
        [body.model, headers.authorization?.slice(7)].filter(Boolean).join(":"),
      ),
    /** The time between one request and the next. */
    gaps: () => askedAt.slice(1).map((at, index) => at - askedAt[index]),
  };
}

/** Runs a task to its end or wait, and checks that its log replays to the same result. */
export async function play(script, options = {}, startOptions = {}) {
  const made = await rig(script, options);
  const run = await made.start(startOptions);
  const result = await run.result();
  if (JSON.stringify(await made.engine.replay(run.id)) !== JSON.stringify(result))
    throw new Error("Replay gave another result.");
  const failures = (await eventsOf(run, "model.failed")).map((event) => event.data);
  return { ...made, run, result, failures, kinds: failures.map((failure) => failure.kind) };
}
