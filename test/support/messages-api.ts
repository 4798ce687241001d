import { namedEvents } from "./responses-api.js";
import { isWellFormed, NAME } from "./strict.js";

const FIELDS = ["model", "max_tokens", "system", "messages", "tools", "tool_choice", "stream"];

function objectionTo(body, { alsoAccepts = [] } = {}) {
  const stray = Object.keys(body).find((field) => ![...FIELDS, ...alsoAccepts].includes(field));
  if (stray) return `unknown field ${stray}`;
  if (!isWellFormed(body)) return "a lone surrogate";
  if (JSON.stringify(body).split('"cache_control"').length > 5) return "more than 4 cache_control blocks";
  for (const { name, input_schema } of body.tools ?? [])
    if (!NAME.test(name) || input_schema.type !== "object") return `bad tool ${name}`;

  let open = [];
  for (const [index, { role, content }] of body.messages.entries()) {
    if (role !== (index % 2 === 0 ? "user" : "assistant")) return "roles that do not alternate";
    const answered = content.slice(0, open.length).map((block) => block.tool_use_id);
    if (open.some((id) => !answered.includes(id))) return `no result for ${open} right after the call`;
    for (const [place, block] of content.entries()) {
      if (block.type === "text" && block.text.trim() === "") return "a blank text block";
      if (block.type === "tool_result" && !open.includes(block.tool_use_id)) return "a result for no call";
      if (block.type === "thinking" && (place > 0 || block.signature !== `signed ${block.thinking}`))
        return "a thinking block that has moved or changed";
    }
    open = content.filter((block) => block.type === "tool_use").map((block) => block.id);
  }
  return body.messages.at(-1).role === "user" ? undefined : "the last message is the assistant's";
}

function chunksOf({ text, reasoning, toolCalls = [], usage = { input_tokens: 100, output_tokens: 10 } }) {
  const blocks = [
    reasoning && [
      { type: "thinking", thinking: "" },
      { type: "thinking_delta", thinking: reasoning },
      { type: "signature_delta", signature: `signed ${reasoning}` },
    ],
    text && [
      { type: "text", text: "" },
      ...text.match(/.{1,12}/gsu).map((text) => ({ type: "text_delta", text })),
    ],
    ...toolCalls.map(({ name, arguments: input }, index) => [
      { type: "tool_use", id: `toolu_${index}`, name, input: {} },
      { type: "input_json_delta", partial_json: JSON.stringify(input) },
    ]),
  ].filter(Boolean);
  const stop_reason = toolCalls.length > 0 ? "tool_use" : "end_turn";
  return [
    { type: "message_start", message: { id: "msg", model: "m", role: "assistant", usage } },
    ...blocks.flatMap(([content_block, ...deltas], index) => [
      { type: "content_block_start", index, content_block },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: usage.output_tokens } },
    { type: "message_stop" },
  ];
}

/** Anthropic's Messages API. */
export const MESSAGES = {
  objectionTo,
  stepOf: ({ messages }) => messages.filter(({ role }) => role === "assistant").length,
  chunksOf,
  streamOf: namedEvents,
};
