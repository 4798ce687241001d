import { describe, expect, test } from "vitest";
import { RefoldError } from "../../src/index.js";
import { call, done, runTask, steps } from "../support/engine.js";
import { delta } from "../support/model-server.js";
import { byModel, fastClock, inTurn, play, raw, refuse, rig } from "./rig.js";

const error = (status, fields) => ({ status, body: { error: fields } });
const TOO_LONG = refuse(400, "This model's maximum context length is 8192 tokens.");

test.each([
  ["rate_limit", refuse(429, "You exceeded your current quota, please check your plan and billing details.")],
  ["billing", error(429, { code: "insufficient_quota", message: "Pay." })],
  ["billing", refuse(402)],
  ["billing", refuse(400, "Your credit balance is too low.")],
  ["overloaded", refuse(529)],
  ["server", { status: 502, body: "<html>Bad Gateway</html>" }],
  ["timeout", refuse(504, "The upstream timed out.")],
  ["auth", refuse(401)],
  ["auth", refuse(400, "API key not valid.")],
  ["model_not_found", refuse(404)],
  ["model_not_found", refuse(400, "The model `main` has been decommissioned.")],
  ["overflow", TOO_LONG],
  ["overflow", error(400, { type: "exceed_context_size_error", message: "No." })],
  ["overflow", refuse(500, "the request exceeds the available context size")],
  ["overflow", refuse(400, "prompt too long; exceeded max context length")],
  ["overflow", refuse(400, "This model's maximum prompt length is 131072.")],
  [
    "overflow",
    { status: 400, body: { error: "The number of tokens to keep is greater than the context length" } },
  ],
  ["overflow", refuse(429, "Request too large for main on tokens per min (TPM): Limit 30000.")],
  [
    "overflow",
    error(400, {
      message: "Provider returned error",
      metadata: { raw: '{"error":{"message":"prompt is too long"}}' },
    }),
  ],
  ["format", refuse(422)],
  ["refusal", error(400, { code: "content_filter", message: "No." })],
  ["refusal", { chunks: [delta({ refusal: "I cannot." }, "stop")] }],
])("a failure is of the kind %s: %j", async (kind, reply) => {
  expect((await play(inTurn(reply), { maxAttempts: 1 })).kinds).toEqual([kind]);
});

test.each([
  [[{ error: { message: "The reason" } }]],
  [{ message: "The reason" }],
  [{ detail: "The reason" }],
  [{ error: "The reason" }],
  ["The reason"],
])("the reason in the body %j reaches the user", async (body) => {
  const { result } = await play(inTurn({ status: 400, body }));
  expect(result.waitingFor[0].attempts[0].message).toBe("HTTP 400: The reason");
});

test.each(['{"error":"Unexpected endpoint or method."}', "<!doctype html>\n<p>Hello</p>\n"])(
  "HTTP 200 with the body %j hints at the base URL, and is not retried",
  async (body) => {
    const { failures, server } = await play(inTurn(raw(body)));
    expect(failures).toHaveLength(1);
    expect(failures[0].message).toContain(`Check the base URL (${server.baseUrl})`);
  },
);

describe("an overflow", () => {
  const working = (limit) => (asked) => {
    if (asked.purpose === "summary") return { text: "Earlier notes." };
    return asked.count < 12 ? call("note", { text: `${asked.count}` }) : limit(asked);
  };

  test("shrinks the window, and the run goes on", async () => {
    const { result, server } = await play(working(({ step }) => (step > 8 ? TOO_LONG : done())));
    expect(result.status).toBe("success");
    expect(JSON.stringify(server.requests.at(-1).messages)).toContain("Earlier notes.");
  });

  test("is retried at most 3 times", async () => {
    const { result, kinds } = await play(working(() => TOO_LONG));
    expect([kinds.length, result.status, result.error.code]).toEqual([4, "failed", "context_overflow"]);
  });

  test("with nothing to drop tries the next model, and never the same request again", async () => {
    const { result, routes } = await play(inTurn(TOO_LONG), { fallback: ["spare"] });
    expect(routes()).toEqual(["main", "spare"]);
    expect(result.error).toMatchObject({
      code: "context_too_small",
      message: expect.stringContaining("larger context"),
    });
  });
});

describe("a server that streams for ever", () => {
  const event = (part) => `data: ${JSON.stringify(delta(part))}\n\n`;
  const long = "x".repeat(2000);

  test.each([
    ["text", () => event({ content: long })],
    ["reasoning", () => event({ reasoning_content: long })],
    ["arguments", () => event({ tool_calls: [{ index: 0, function: { arguments: long } }] })],
    ["calls", (n) => event({ tool_calls: [{ index: n }] })],
    ["opaque fields", (n) => event({ extra_content: { [n]: long } })],
    ["opaque fields of a call", (n) => event({ tool_calls: [{ index: 0, extra_content: { [n]: long } }] })],
    ["reasoning details", (n) => event({ reasoning_details: [{ [n + long]: 1 }] })],
    ["text after its finish", () => `data: ${JSON.stringify(delta({ content: long }, "stop"))}\n\n`],
    ["empty chunks", () => "data: {}\n\n".repeat(200)],
    ["comments", () => ": ping\n\n".repeat(200)],
    ["one line", () => long],
    ["one event between comments", () => `data: ${long}\n: ping\n`],
    ["stray lines", () => "hello\n".repeat(200)],
    ["an error body", () => long, 500],
  ])("in %s is cut off", async (_, piece, status = 200) => {
    const sent = { chars: 0, closed: undefined };
    const flood = ({ response }) => {
      let count = 0;
      const pour = () => {
        for (let more = true; more; ) {
          const text = Array.from({ length: 16 }, () => piece(count++)).join("");
          sent.chars += text.length;
          more = response.write(text);
        }
      };
      sent.closed = new Promise((resolve) => response.on("close", resolve));
      response.writeHead(status).on("drain", pour);
      pour();
    };
    const { failures, result } = await play(flood, { maxAttempts: 1 });
    await sent.closed;
    expect(result.status).toBe("waiting");
    expect(failures[0].message).toMatch(status === 200 ? /passed the limit/ : /^HTTP 500: x{999}…$/);
    expect(sent.chars).toBeLessThan(64_000_000);
  });
});

describe("a model object", () => {
  const throwing = (thrown) => ({ name: "own", reply: () => Promise.reject(thrown) });
  const withFields = (message, fields) => Object.assign(new Error(message), fields);

  test("has its errors classified by status and headers", async () => {
    const model = throwing(withFields("Slow down", { status: 429, headers: { "retry-after": "3600" } }));
    const { result, clock } = await play(inTurn(done()), { model });
    expect(result.waitingFor).toMatchObject([
      { until: clock.now() + 3_600_000, attempts: [{ kind: "rate_limit" }] },
    ]);
  });

  test("that aborts is neither retried nor replaced", async () => {
    const model = throwing(new DOMException("Stopped", "AbortError"));
    const { result, kinds, routes } = await play(inTurn(done()), { model, fallback: ["spare"] });
    expect([result.status, kinds, routes()]).toEqual(["waiting", ["abort"], []]);
  });

  test("has no echo of reasoning to switch", async () => {
    const { result } = await runTask({
      model: throwing(withFields("Bad reasoning_content", { status: 400 })),
    });
    expect(result.waitingFor[0].attempts).toMatchObject([{ kind: "format" }]);
  });

  test("with a bug parks the run, and is not taken for an outage", async () => {
    const model = steps(call("note"), () => Promise.reject(withFields("x is undefined", { status: -1 })));
    const { kinds, result } = await play(inTurn(done()), { model });
    expect([kinds, result.status]).toEqual([["server", "server", "server"], "waiting"]);
  });

  test.each([
    ["throws a RefoldError", throwing(new RefoldError("mine", "Stop."))],
    ["returns nonsense", { name: "own", reply: async () => ({ text: 7 }) }],
  ])("that %s fails the run", async (_, model) => {
    expect((await runTask({ model })).result.error.code).toBe("fatal_model_error");
  });
});

describe("Retry-After", () => {
  test.each([
    [refuse(429, "Wait.", { "retry-after": "7" }), 7000],
    [refuse(503, "Wait.", { "retry-after-ms": "1500", "retry-after": "2" }), 1500],
    [refuse(429, "Please try again in 4.77s."), 4770],
    [refuse(429, "Wait.", { "retry-after": "soon" }), 500],
  ])("in %j is a wait of %i ms", async (reply, ms) => {
    expect((await play(inTurn(reply, done()))).gaps()).toEqual([ms]);
  });

  test("may be a date", async () => {
    const reply = () => refuse(429, "Wait.", { "retry-after": new Date(Date.now() + 90_000).toUTCString() });
    const [gap] = (await play(inTurn(reply, done()))).gaps();
    expect(gap).toBeGreaterThan(60_000);
    expect(gap).toBeLessThanOrEqual(90_000);
  });

  test("survives a restart", async () => {
    const script = inTurn(refuse(429, "Wait.", { "retry-after": "100" }), done());
    const { engine, start, open, clock } = await rig(script, {}, fastClock({ longestMs: 0 }));
    const run = await start();
    for await (const event of run.events()) if (event.type === "model.failed") break;
    await engine.crash();
    const later = fastClock({ startAt: clock.now() + 40_000 });
    expect((await (await (await open(later)).resume(run.id)).result()).status).toBe("success");
    expect(later.now() - clock.now()).toBe(100_000);
  });

  const anHour = refuse(429, "Wait.", { "retry-after": "3600" });

  test("of an hour parks the run, and no resume asks before then", async () => {
    const { engine, run, result, clock, routes } = await play(inTurn(call("note"), anHour, done()));
    expect(result.waitingFor[0].until).toBe(clock.now() + 3_600_000);
    expect((await (await engine.resume(run.id)).result()).status).toBe("waiting");
    expect(routes()).toHaveLength(2);
    clock.pass(3_600_000);
    expect((await (await engine.resume(run.id)).result()).status).toBe("success");
  });

  test("of an hour moves to the next model, and holds in later turns", async () => {
    const script = byModel({ main: inTurn(anHour), spare: inTurn(call("note"), refuse(500), done()) });
    expect((await play(script, { fallback: ["spare"], maxAttempts: 1 })).routes()).toEqual([
      "main",
      "spare",
      "spare",
      "spare",
    ]);
  });

  test("of five minutes is ridden out by a run that has worked", async () => {
    const { gaps } = await play(inTurn(call("note"), refuse(429, "Wait.", { "retry-after": "300" }), done()));
    expect(gaps()).toEqual([0, 300_000]);
  });
});
