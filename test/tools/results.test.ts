import { runInNewContext } from "node:vm";
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineTool } from "../../src/tools/define.js";
import { failure } from "../../src/tools/tool.js";
import { call, calls, done, eventsOf, runTask, steps, toolResults } from "../support/engine.js";
import { folder } from "../support/files.js";
import { modelServer } from "../support/model-server.js";
import { workspace } from "./workspace.js";

const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==",
  "base64",
);

test("read_file shows the model a picture, whatever the file's name", async () => {
  const { baseUrl, requests } = await modelServer(
    ({ step }) => [call("read_file", { path: "shot" }), done()][step],
  );
  await runTask({ model: "m", baseUrl, workspace: folder({ shot: PNG }) });
  const [result, picture] = requests[1].messages.slice(-2);
  expect(result.content).toBe(`shot is a picture (image/png, 1x1, ${PNG.length} bytes).`);
  expect(picture.content.at(-1).image_url.url).toBe(`data:image/png;base64,${PNG.toString("base64")}`);
});

test("a picture that a server would refuse is described, and text stays text", async () => {
  const wide = Buffer.from(PNG);
  wide.writeUInt32BE(9000, 16);
  const heavy = Buffer.concat([PNG, Buffer.alloc(4_000_000)]);
  const { read } = workspace({ wide, heavy, "a.png": "GIF89a is a format" });
  expect(await read({ path: "wide" })).toMatch(/^FileTooLarge: .*9000x1.*Scale a copy down/);
  expect(await read({ path: "heavy" })).toMatch(/^FileTooLarge/);
  expect(await read({ path: "a.png" })).toBe("GIF89a is a format");
});

test("a built-in tool names the arguments that it does not know, however the call ends", async () => {
  const own = defineTool({ name: "own", description: "", input: z.object({}), run: () => "Ran." });
  const model = steps(
    calls(
      call("search_files", { pattern: "A", caseInsensitive: true, constructor: 1 }),
      call("edit_file", { path: "f", old_string: "a", new: "b" }),
      call("edit_file", { path: "f", edits: [{ old: "a", new: "b", all: true }] }),
      call("read_file", { path: "absent", lines: 3 }),
      call("shell", { command: "exit 3", cwd: "sub" }),
      call("own", { extra: 1 }),
    ),
    done(),
  );
  await runTask({ model, tools: [own], workspace: folder({ f: "a a" }), yes: true });
  expect(toolResults(model.requests[1])).toEqual([
    "No matches.\n\nsearch_files ignored the unknown arguments caseInsensitive, constructor. Its arguments are: pattern, path, glob, ignoreCase, context.",
    expect.stringMatching(/^InvalidArguments: .*unknown argument old_string\./s),
    expect.stringMatching(/^AmbiguousMatch: .*unknown argument edits\.0\.all\./s),
    expect.stringMatching(/^FileNotFound: .*unknown argument lines\./s),
    expect.stringMatching(/^\[exit code 3\]\n\nshell ignored the unknown argument cwd\./),
    "Ran.",
  ]);
});

const fail = () => {
  throw Object.create(null);
};
const circular = () => {
  const value = { detail: "kept" };
  return Object.assign(value, { self: value });
};
function revoked() {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  return proxy;
}

test.each(
  [
    [Object.assign(new Error(), { message: { status: 402 } }), 'Error: {"status":402}'],
    [Object.assign(new TypeError(), { message: new RangeError("inner") }), "TypeError: RangeError: inner"],
    [Object.assign(new Error("m"), { name: 7, code: "E_PAY" }), "E_PAY: m"],
    [new (class Declined extends Error {})("m"), "Declined: m"],
    [
      Object.defineProperty(new RangeError(), "message", { get: fail }),
      "RangeError: [An error that cannot be read.]",
    ],
    [runInNewContext("new TypeError('elsewhere')"), "TypeError: elsewhere"],
    [Symbol("odd"), "Error: Symbol(odd)"],
    [circular(), expect.stringContaining("detail: 'kept'")],
    [Object.assign(Object.create(null), { amount: 1n }), expect.stringContaining("amount: 1n")],
    [null, "Error: null"],
  ].map(([thrown, output]) => ({ thrown: () => thrown, output })),
)("what is thrown keeps what can be read of it: %#", ({ thrown, output }) => {
  expect(failure(thrown()).output).toEqual(output);
});

/** Functions that make values, since the test runner itself would trip over these. */
const { hostile } = fc.letrec((tie) => ({
  hostile: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(
      ...[undefined, null, 1n, Number.NaN, Symbol("s"), "", "\0\ud800", fail].map((value) => () => value),
      () => Object.create(null),
      () => Object.setPrototypeOf(() => {}, null),
      () => JSON.parse(`${"[".repeat(20_000)}${"]".repeat(20_000)}`),
      circular,
      revoked,
    ),
    fc.jsonValue({ maxDepth: 1 }).map((value) => () => value),
    fc
      .tuple(
        fc.constantFrom(
          () => new Error("m"),
          () => ({}),
          () => Object.create(Error.prototype),
          () => [],
        ),
        fc.dictionary(
          fc.constantFrom("message", "name", "code", "constructor", "stack", "cause", "toJSON", "toString"),
          fc.tuple(fc.constantFrom("value", "returns", "throws"), tie("hostile")),
          { minKeys: 1 },
        ),
      )
      .map(([base, fields]) => () => {
        const target = base();
        // Redefining a stack would first format it, with the getters below.
        delete target.stack;
        for (const [key, [how, make]] of Object.entries(fields)) {
          const get = () => {
            if (how === "throws") throw make();
            return how === "value" ? make() : make;
          };
          Object.defineProperty(target, key, { get, enumerable: true });
        }
        return target;
      }),
    fc
      .constantFrom("get", "getPrototypeOf", "ownKeys", "getOwnPropertyDescriptor")
      .map((trap) => () => new Proxy(new Error("m"), { [trap]: fail })),
  ),
}));

test("whatever a tool throws or returns is one observation, and the run goes on", async () => {
  const cases = fc.sample(fc.tuple(fc.constantFrom("run", "run", "return", "approval", "key"), hostile), {
    seed: 1,
    numRuns: 300,
  });
  const values = cases.map(([, make]) => make());
  const ran = [];
  const at = (place, { n }) => {
    if (cases[n][0] === place) throw values[n];
  };
  const tool = defineTool({
    name: "odd",
    description: "",
    input: z.object({ n: z.number() }),
    effect: "idempotent",
    key: (input) => at("key", input) ?? "k",
    approval: (input) => at("approval", input) ?? false,
    run: (input) => ran.push(input.n) && (at("run", input) ?? values[input.n]),
  });
  const model = steps(calls(...cases.map((_case, n) => call("odd", { n }))), done());
  const { run, result } = await runTask({ model, tools: [tool] });

  expect(result.status).toBe("success");
  expect(ran).toEqual(cases.flatMap(([place], n) => (place === "run" || place === "return" ? n : [])));
  const finished = (await eventsOf(run, "tool.finished")).map(({ data }) => data);
  expect(finished).toHaveLength(cases.length);
  expect(finished.map(({ outcome }) => outcome)).toEqual(
    cases.map(([place]) => (place === "return" ? "ok" : "error")),
  );
});

test.each([
  [(text) => BigInt(text), "12"],
  [circular, "12"],
  [() => Symbol("s"), "12"],
  [(text) => ({ big: BigInt(text) }), { big: "12" }],
])(
  "an output schema whose transform gives what JSON cannot hold still ends the run: %#",
  async (change, n) => {
    const output = z.string().transform(change);
    const { result } = await runTask({ model: steps(call("finish", { value: "12" })) }, { output });
    expect([result.status, result.output]).toEqual(["success", n]);
  },
);
