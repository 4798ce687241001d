import { expect, test } from "vitest";
import { call, done, eventsOf } from "../support/engine.js";
import { inTurn, play, refuse, rig, setEnv } from "./rig.js";

function twoKeys(more = {}, values = { KEY_A: "a", KEY_B: "b" }) {
  setEnv(values);
  return (baseUrl) => ({
    model: "acme/main",
    providers: { acme: { baseUrl, keys: ["KEY_A", "KEY_UNSET", "KEY_B"] } },
    ...more,
  });
}

const byKey = (scripts) => (asked) => scripts[asked.headers.authorization?.slice(7) ?? "none"](asked);

test.each([
  [429, ["main:a", "main:a", "main:a", "main:b", "main:b", "main:b", "spare"]],
  [401, ["main:a", "main:b", "spare"]],
  [402, ["main:a", "main:b", "spare"]],
  [404, ["main:a", "spare"]],
])("after HTTP %i a turn goes through %j", async (status, expected) => {
  const script = ({ body }) => (body.model === "spare" ? done() : refuse(status));
  expect((await play(script, twoKeys({ fallback: ["spare"] }))).routes()).toEqual(expected);
});

test("a failed key cools down for 30 s, 1 min, then 5 min, across runs and engines", async () => {
  const { open, clock, routes } = await rig(byKey({ a: inTurn(refuse(401)), b: inTurn(done()) }), twoKeys());
  const runAfter = async (ms) => {
    clock.pass(ms);
    const before = routes().length;
    await (await (await open()).start({ task: "Go." })).result();
    return routes().slice(before);
  };
  await runAfter(0);
  for (const cooldownMs of [30_000, 60_000, 300_000, 300_000]) {
    expect(await runAfter(cooldownMs - 1)).toEqual(["main:b"]);
    expect(await runAfter(1)).toEqual(["main:a", "main:b"]);
  }
});

test("failures within one cooldown count as one, and it lasts as long as the provider asks", async () => {
  const busy = refuse(429, "Wait.", { "retry-after": "20" });
  const { engine, clock } = await play(inTurn(busy), twoKeys({ maxAttempts: 2 }, { KEY_A: "a" }));
  expect(await engine.runtime.cooldowns.read()).toEqual({
    KEY_A: { failures: 1, until: clock.now() + 20_000 },
  });
});

test("a good retry ends the key's cooldown", async () => {
  const { start, routes } = await play(inTurn(refuse(429), done()), twoKeys());
  await (await start()).result();
  expect(routes()).toEqual(["main:a", "main:a", "main:a"]);
});

test("a run keeps to the key that works, also once the first has cooled", async () => {
  const slowCall = () => {
    made.clock.pass(600_000);
    return call("note");
  };
  const made = await rig(byKey({ a: inTurn(refuse(401)), b: inTurn(slowCall, done()) }), twoKeys());
  await (await made.start()).result();
  expect(made.routes()).toEqual(["main:a", "main:b", "main:b"]);
});

test("a cooling key comes after the next model, and before giving up", async () => {
  const script = byKey({
    a: inTurn(refuse(401), done()),
    b: inTurn(done(), refuse(402)),
    none: inTurn(refuse(404)),
  });
  const { start, routes } = await play(script, twoKeys({ fallback: ["spare"] }));
  expect((await (await start()).result()).status).toBe("success");
  expect(routes().slice(2)).toEqual(["main:b", "spare", "main:a"]);
});

test("one model's rate limit does not push the next model on the same key down the list", async () => {
  const script = ({ body }) => (body.model === "main" ? refuse(429) : done());
  const options = twoKeys({ fallback: ["acme/second", "third"], maxAttempts: 1 }, { KEY_A: "a" });
  expect((await play(script, options)).routes()).toEqual(["main:a", "second:a"]);
});

test("a resume tries the selected model again, though its key is cooling", async () => {
  const script = byKey({ a: inTurn(refuse(402), done()), none: inTurn(refuse(404)) });
  const { engine, run, routes } = await play(script, twoKeys({ fallback: ["spare"] }, { KEY_A: "a" }));
  await (await engine.resume(run.id)).result();
  expect(routes()).toEqual(["main:a", "spare", "main:a"]);
});

test("a provider with no key set says which to set, and the run goes on once one is", async () => {
  const { run, result, routes, open } = await play(inTurn(done()), twoKeys({}, {}));
  expect(result.waitingFor[0].message).toContain(
    "The provider acme has no key. Set KEY_A or KEY_UNSET or KEY_B.",
  );
  setEnv({ KEY_B: "b" });
  await (await (await open()).resume(run.id)).result();
  expect(routes()).toEqual(["main:b"]);
});

test("a prefix that names no provider is part of the name, and the default key stays with the default server", async () => {
  const options = (baseUrl) => ({
    model: "local/org/main",
    fallback: ["org/spare"],
    apiKey: "k",
    providers: { local: { baseUrl } },
  });
  expect((await play(inTurn(refuse(404), done()), options)).routes()).toEqual(["org/main", "org/spare:k"]);
});

test.each([
  ["a server quotes it", "sk-secret-42", (key) => refuse(401, `Bad key ${key}`)],
  [
    "a stream quotes it",
    "sk-secret-42",
    (key) => ({ chunks: [{ error: { code: 401, message: `Bad key ${key}` } }] }),
  ],
  [
    "the reason is cut in the middle of it",
    `sk-secret-${"4".repeat(40)}`,
    (key) => refuse(401, "x".repeat(980) + key),
  ],
  ["it could be no header", "sk-secret\n42", done],
])("a key stays out of the log when %s", async (_, apiKey, reply) => {
  const { run, kinds } = await play(() => reply(apiKey), { apiKey });
  expect(kinds).toEqual(["auth"]);
  expect(JSON.stringify(await eventsOf(run))).not.toContain("sk-secret");
});
