import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { embed } from "../../src/models/embeddings.js";
import { resolveEndpoint } from "../../src/models/endpoints.js";
import { toolCalledInText } from "../../src/models/text-calls.js";
import { tokensOf } from "../../src/models/usage.js";
import { call, calls, done, eventsOf, toolResults } from "../support/engine.js";
import { folder } from "../support/files.js";
import { byStep, delta } from "../support/model-server.js";
import { skillRoot } from "../support/skills.js";
import { byModel, inTurn, play, refuse, rig } from "./rig.js";

test("arguments that are encoded twice are unwrapped once, and then validated", async () => {
  const twice = (value) => JSON.stringify(JSON.stringify(value));
  const replies = [twice({ text: "a" }), twice({ text: 1 }), JSON.stringify(twice({ text: "c" }))];
  const { ran, server } = await play(byStep(...replies.map((input) => call("note", input)), done()));
  expect(ran).toEqual([{ text: "a" }]);
  expect(toolResults(server.requests[3]).slice(1)).toEqual([
    expect.stringContaining("expected string"),
    expect.stringContaining("JSON"),
  ]);
});

test.each([
  ["network_error", ["connection"]],
  ["ERROR", ["server"]],
  ["cancelled", ["server"]],
  ["timeout", ["timeout"]],
  ["sensitive", ["refusal"]],
  ["RECITATION", ["refusal"]],
  ["model_context_window_exceeded", ["overflow"]],
  ["eos_token", []],
  ["end_turn", []],
])("text and then the finish reason %s makes the failures %j", async (reason, expected) => {
  const { kinds, result } = await play(
    inTurn({ chunks: [delta({ content: "Half <COMPLETE>" }, reason)] }, done()),
  );
  expect([kinds, result.answer === "Half"]).toEqual([expected, expected.length === 0]);
});

describe("usage", () => {
  test("that is only in the total counts as output, for cost and budgets", async () => {
    const usage = { prompt_tokens: 20, completion_tokens: 400, total_tokens: 10_420 };
    const prices = { main: { input: 0, output: 100 } };
    const { result } = await play(inTurn({ ...call("note"), usage }), { prices, tokenBudget: 10_000 });
    expect(result).toMatchObject({ steps: 1, waitingFor: [{ kind: "budget" }] });
    expect(result.usage).toMatchObject({ outputTokens: 10_400, reasoningTokens: 10_000 });
    expect(result.cost).toBeCloseTo(1.04);
  });

  test.each([
    [{ input: 20, output: 400, total: 420, reasoning: 300 }, [20, 400]],
    [{ input: 20, output: 400, total: 0 }, [20, 400]],
    [{ input: 20, output: 400, total: 1420, cached: 1000 }, [1020, 400]],
  ])("%j is read as %j", (reported, [inputTokens, outputTokens]) => {
    expect(tokensOf(reported)).toMatchObject({ inputTokens, outputTokens });
  });

  test.each([
    [94_000, 4096, 1],
    [30_000, 4096, 1],
    [94_000, 3000, 1],
    [94_000, 20_000, 0],
    [94_000, 1, 0],
  ])(
    "of a request of %i characters, counted as %i tokens, draws %i warnings",
    async (chars, counted, count) => {
      const usage = { prompt_tokens: counted, completion_tokens: 1 };
      const script = byStep({ ...call("note"), usage }, { ...done(), usage });
      const { run } = await play(script, {}, { task: "word ".repeat(chars / 5) });
      expect((await eventsOf(run, "warning.raised")).map(({ data }) => data.message)).toEqual(
        Array(count).fill(expect.stringMatching(/cut the prompt.*OLLAMA_CONTEXT_LENGTH/)),
      );
    },
  );
});

describe("a call that arrives as text", () => {
  const asText = { text: 'note[ARGS]{"text":"a"} <COMPLETE>' };

  test.each([[{}], [{ completion: "reply" }], [{ output: z.object({ text: z.string() }) }]])(
    "is never run and never a success, and the user is told why (%#)",
    async (options) => {
      const { ran, result } = await play(inTurn(asText), {}, options);
      expect([ran, result.status, result.error.code]).toEqual([[], "failed", "unusable_replies"]);
      expect(result.error.message).toContain("tool parser or chat template is missing");
    },
  );

  test("can be made again properly", async () => {
    const { ran, result } = await play(inTurn(asText, call("note", { text: "b" }), done()));
    expect([ran, result.status]).toEqual([[{ text: "b" }], "success"]);
  });

  test.each([
    '[TOOL_CALLS]note{"text":"a"}',
    '[TOOL_CALLS] [{"name": "note", "arguments": {}}]',
    'I will note it.\n<tool_call>\n{"name": "note", "arguments": {}}\n</tool_call>',
    "<tool_call>note\n<arg_key>text</arg_key>",
    "<function=note>\n<parameter=text>a</parameter>",
    '<invoke name="note">',
    "<|channel|>commentary to=functions.note <|message|>{}",
    "<｜tool▁call▁begin｜>function<｜tool▁sep｜>note",
    '{"name": "note", "parameters": {}}',
    '```json\n{"name": "note", "arguments": {}}\n```',
  ])("is known in the form %s", (text) => {
    expect(toolCalledInText(text, ["look", "note"])).toBe("note");
  });

  test.each([
    "Mistral writes a call as `note[ARGS]{}`.",
    "For example:\n```\n<function=note>\n```",
    "<think>I could write note[ARGS]{}.</think>No need.",
    "other[ARGS]{}",
    '{"name": "note"}',
  ])("is not seen in %s", (text) => {
    expect(toolCalledInText(text, ["note"])).toBeUndefined();
  });
});

describe("images that a server refuses", () => {
  const image = (index) => ({ mediaType: "image/png", base64: btoa(`image ${index}`) });
  const imagesIn = ({ body }) =>
    [...JSON.stringify(body).matchAll(/base64,([^"]+)/g)].map(([, data]) => atob(data));
  const args = [join(import.meta.dirname, "../mcp/odd-server.mjs"), '[{"name":"shoot"}]'];
  const shoot = (_, index) => {
    const content = [{ type: "image", mimeType: "image/png", data: image(index).base64 }];
    return call("camera__shoot", { reply: { result: { content } } });
  };
  /** A run whose tools return `count` images, on a server that refuses more than `most`. */
  const shots = (count, refusal, most, options) => {
    const script = byStep(calls(...Array.from({ length: count }, shoot)), call("note"), done());
    return play((asked) => (imagesIn(asked).length > most ? refusal : script(asked)), {
      mcpServers: { camera: { command: process.execPath, args } },
      yes: true,
      maxAttempts: 1,
      ...options,
    });
  };

  test.each([
    [refuse(400, "unknown variant `image_url`, expected `text`"), {}],
    [refuse(400, "messages[3].content must be a string"), {}],
    [refuse(404, "No endpoints found that support image input"), {}],
    [refuse(500, "image input is not supported - hint: you may need to provide the mmproj"), {}],
    [refuse(400, "This is not a multimodal model"), { endpoint: { api: "responses" } }],
  ])("give way to a note, once: %j", async (refusal, options) => {
    const { result, failures, server } = await shots(2, refusal, 0, options);
    expect([result.status, failures]).toMatchObject(["success", [{ adapted: { maxImages: 0 } }]]);
    expect(JSON.stringify(server.requests.at(-1).body)).toContain("[1 image left out");
  });

  test.each([
    ["messages.3: Too many images: 23 were provided, but the maximum is 20.", 1, 20],
    ["At most 20 image(s) may be provided in one request.", 1, 20],
    ["Too many images.", 1, 11],
  ])("are cut down to the latest after “%s”", async (message, refusals, kept) => {
    const { result, failures, server } = await shots(23, refuse(400, message), 20);
    expect([result.status, failures.length]).toEqual(["success", refusals]);
    expect(imagesIn(server.requests.at(-1))).toEqual(
      Array.from({ length: kept }, (_, index) => `image ${23 - kept + index}`),
    );
  });

  test.each([[refuse(500, "The image worker has crashed.")], [refuse(400, "llama-vision is switched off.")]])(
    "are not given up for %j",
    async (refusal) => {
      const { result, failures } = await shots(1, refusal, 0, { rideOut: 0 });
      expect([result.status, failures.map(({ adapted }) => adapted)]).toEqual(["waiting", [undefined]]);
    },
  );

  test("are never sent where maxImages says so", async () => {
    const { failures, server } = await shots(3, refuse(400), 1, { endpoint: { maxImages: 1 } });
    expect([failures, imagesIn(server.requests.at(-1))]).toEqual([[], ["image 2"]]);
  });

  test("stay if they are the task's own, and the turn moves to a model that can see them", async () => {
    const script = byModel({ main: inTurn(refuse(400, "No image_url.")), spare: inTurn(done()) });
    const { server, routes } = await play(script, { fallback: ["spare"] }, { images: [image(0)] });
    expect([routes(), imagesIn(server.requests[1])]).toEqual([["main", "spare"], ["image 0"]]);
  });
});

describe("cache_control", () => {
  test.each([
    ["https://openrouter.ai/api/v1", "anthropic/claude-sonnet-4.5", true],
    ["https://openrouter.ai/api/v1", "qwen/qwen3", false],
    ["http://localhost/v1", "claude", false],
  ])("at %s for %s is %s", (url, model, expected) => {
    expect(resolveEndpoint(url, {}, model).cacheControl).toBe(expected);
  });

  test("marks the system message, and where this request and the last one end", async () => {
    const { server } = await play(byStep(call("note"), call("note"), done()), {
      endpoint: { cacheControl: true },
    });
    const marks = ({ messages }) =>
      messages.flatMap(({ content }, index) => (content?.[0].cache_control ? index : []));
    const last = server.requests.map(({ messages }) => messages.length - 1);
    expect(server.requests.map(marks)).toEqual([
      [0, last[0]],
      [0, last[0], last[1]],
      [0, last[1], last[2]],
    ]);
  });
});

const thinking = [{ type: "thinking", thinking: [{ type: "text", text: "Hm." }] }];
test.each([[{ reasoning_content: "Hm." }], [{ reasoning: "Hm." }], [{ content: thinking }]])(
  "reasoning that came as %j goes back so, when the server asks for it",
  async (form) => {
    const made = { tool_calls: [{ index: 0, function: { name: "note", arguments: "{}" } }] };
    const script = inTurn(
      { chunks: [delta(form), delta(made, "tool_calls")] },
      refuse(400, "The assistant message at index 2 lacks its reasoning."),
      done(),
    );
    const { server } = await play(script);
    const { tool_calls: _calls, ...said } = server.requests[2].messages.at(-2);
    expect(said).toEqual({ role: "assistant", content: null, ...form });
  },
);

describe("thinking", () => {
  const effortsOf = ({ requests }, purpose) =>
    requests.filter((asked) => asked.purpose === purpose).map(({ body }) => body.reasoning_effort);

  test("reaches selection, summaries and analysis", async () => {
    let steps = 0;
    const script = ({ purpose }) =>
      purpose !== "step" ? { text: "So." } : steps++ < 2 ? call("note") : done();
    const { server } = await play(script, {
      thinking: "none",
      skills: [skillRoot(["task"])],
      contextBudget: 1,
      analyze: true,
    });
    for (const purpose of ["select", "summary", "analysis"])
      expect([...new Set(effortsOf(server, purpose))], purpose).toEqual(["none"]);
  });

  test("is left out for a selector model that refuses it", async () => {
    const small = ({ body }) => (body.reasoning_effort ? refuse(400, "It cannot think.") : { text: "{}" });
    const options = { thinking: "max", skills: [skillRoot(["task"])], selectorModel: "small" };
    const { server } = await play(byModel({ small, main: inTurn(done()) }), options);
    expect(effortsOf(server, "select")).toEqual(["max", undefined]);
  });
});

test("an embeddings server that takes 10 texts a request gets smaller batches", async () => {
  const { server, engine } = await rig(({ body: { input } }) =>
    input.length > 10
      ? refuse(400, "batch size is invalid, it should not be larger than 10")
      : { status: 200, body: { data: input.map((text) => ({ embedding: [Number(text)] })) } },
  );
  const target = engine.runtime.router.target({ model: "e" }, { endpoint: { url: server.baseUrl } });
  const numbers = Array.from({ length: 70 }, (_, index) => index);
  const texts = { query: "1", documents: numbers.map(String) };
  const { documents } = await embed(target, texts, folder(), new AbortController().signal);
  expect(documents.map(([value]) => value)).toEqual(numbers);
  expect(server.requests.map(({ body }) => body.input.length).slice(0, 6)).toEqual([1, 64, 32, 16, 8, 8]);
});
