import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { MESSAGES } from "./messages-api.js";
import { RESPONSES } from "./responses-api.js";
import { objectionTo } from "./strict.js";

export const sse = (chunk) => `data: ${JSON.stringify(chunk)}\n\n`;
export const delta = (part, finish_reason = null) => ({
  choices: [{ index: 0, delta: part, finish_reason }],
});

const PURPOSE_OF_TOOL = { select_skills: "select", report_analysis: "analysis", write_skill: "evolution" };

function purposeOf({ tools = [], system, messages, input }) {
  const structured = tools.map((tool) => PURPOSE_OF_TOOL[(tool.function ?? tool).name]).find(Boolean);
  const first = system ?? (messages ?? input)[0].content;
  return (
    structured ?? ((first[0]?.text ?? first).startsWith("An agent's earlier steps") ? "summary" : "step")
  );
}

/** A reply in small pieces, with the same call id in every turn, as real servers send it. */
function chunksOf({
  text = "",
  reasoning = "",
  toolCalls = [],
  usage = { prompt_tokens: 100, completion_tokens: 10 },
}) {
  const pieces = (whole) => whole.match(/.{1,12}/gsu) ?? [];
  const fragments = toolCalls.flatMap(({ name, arguments: input }, index) => [
    { index, id: `call_${index}`, type: "function", function: { name, arguments: "" } },
    ...pieces(typeof input === "string" ? input : JSON.stringify(input)).map((piece) => ({
      index,
      function: { arguments: piece },
    })),
  ]);
  return [
    ...pieces(reasoning).map((piece) => delta({ reasoning_content: piece })),
    ...pieces(text).map((content) => delta({ content })),
    ...fragments.map((fragment) => delta({ tool_calls: [fragment] })),
    delta({}, toolCalls.length > 0 ? "tool_calls" : "stop"),
    ...(usage ? [{ choices: [], usage }] : []),
  ];
}

const CHAT = {
  objectionTo,
  stepOf: ({ messages }) => messages.filter((message) => message.role === "assistant").length,
  chunksOf,
  streamOf: (chunks) => `${chunks.map(sse).join("")}data: [DONE]\n\n`,
};
const APIS = { completions: CHAT, responses: RESPONSES, messages: MESSAGES };

/**
 * A server on loopback for chat completions, the Responses API and Anthropic's Messages, which refuses what strict
 * servers refuse. The script gets
 * `{ body, messages, purpose, step, count, headers, url, response }`, and returns one of
 * `{ text, toolCalls, reasoning, usage }`, `{ chunks }`, `{ status, headers, body }`, or nothing if it writes the response itself.
 */
export async function startModelServer(script, options = {}) {
  const requests = [];
  const refusals = [];
  const server = createServer(async (request, response) => {
    const body = await json(request).catch(() => undefined);
    if (!body) return response.destroy();
    const api = APIS[request.url.split("?")[0].split("/").at(-1)];
    const objection = api?.objectionTo(body, options);
    if (objection) refusals.push(objection);
    const asked = {
      body,
      messages: body.messages,
      purpose: api ? purposeOf(body) : "embedding",
      step: api?.stepOf(body),
      count: requests.length,
      headers: request.headers,
      url: request.url,
    };
    requests.push(asked);
    const reply = objection
      ? { status: 400, body: { error: { message: objection } } }
      : await script({ ...asked, response });
    if (reply?.status) {
      response.writeHead(reply.status, { "content-type": "application/json", ...reply.headers });
      response.end(typeof reply.body === "string" ? reply.body : JSON.stringify(reply.body ?? {}));
    } else if (reply) {
      response.writeHead(200, { "content-type": "text/event-stream" });
      response.end(api.streamOf(reply.chunks ?? api.chunksOf(reply, asked)));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => {
    server.closeAllConnections();
    server.close();
  };
  return { baseUrl: `http://127.0.0.1:${server.address().port}/v1`, requests, refusals, close };
}

/** The same, closed when the test ends. The test fails if the server had to refuse a request. */
export async function modelServer(script, options = {}) {
  const server = await startModelServer(script, options);
  onTestFinished(() => {
    server.close();
    if (server.refusals.length > 0) throw new Error(`The server refused: ${server.refusals.join("; ")}`);
  });
  return server;
}

/** A script that gives the nth reply at step n, and the last one from then on. */
export const byStep =
  (...replies) =>
  ({ purpose, step }) =>
    purpose === "step"
      ? replies[Math.min(step, replies.length - 1)]
      : { status: 400, body: { message: "Not scripted." } };
