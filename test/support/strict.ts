export const NAME = /^[A-Za-z0-9_-]{1,64}$/;
const FIELDS = [
  "model",
  "messages",
  "tools",
  "stream",
  "stream_options",
  "max_tokens",
  "max_completion_tokens",
];
const MESSAGE_FIELDS = [
  "role",
  "content",
  "tool_calls",
  "tool_call_id",
  "reasoning",
  "reasoning_content",
  "reasoning_details",
  "extra_content",
];

export function isWellFormed(value) {
  if (typeof value === "string") return value.isWellFormed();
  return typeof value !== "object" || value === null || Object.values(value).every(isWellFormed);
}

export function isJsonObject(text) {
  try {
    return JSON.parse(text).constructor === Object;
  } catch {
    return false;
  }
}

/** Why the strictest of real servers would refuse this body, or undefined. */
export function objectionTo(body, { alsoAccepts = [] } = {}) {
  const stray = Object.keys(body).find((field) => ![...FIELDS, ...alsoAccepts].includes(field));
  if (stray) return `unknown field ${stray}`;
  if (!isWellFormed(body)) return "a lone surrogate";
  if (body.tools?.length === 0) return "an empty list of tools";
  for (const { function: tool } of body.tools ?? []) {
    if (!NAME.test(tool.name)) return `bad tool name ${tool.name}`;
    const { type, properties, $schema } = tool.parameters;
    if (type !== "object" || !properties || $schema) return `bad schema for ${tool.name}`;
  }

  const ids = new Set();
  let unanswered = [];
  for (const [index, message] of body.messages.entries()) {
    const field = Object.keys(message).find((name) => !MESSAGE_FIELDS.includes(name));
    if (field) return `unknown message field ${field}`;
    if (message.role === "system" && index > 0) return "a system message that is not first";
    if (message.role === "tool") {
      if (!unanswered.includes(message.tool_call_id))
        return `a result for no open call: ${message.tool_call_id}`;
      unanswered = unanswered.filter((id) => id !== message.tool_call_id);
      continue;
    }
    if (unanswered.length > 0) return `no result for ${unanswered}`;
    if (message.role === "assistant" && !message.content && !message.tool_calls?.length)
      return "an empty assistant message";
    for (const { id, function: call } of message.tool_calls ?? []) {
      if (!/^[A-Za-z0-9]{9}$/.test(id) || ids.has(id)) return `bad or repeated call id ${id}`;
      if (!NAME.test(call.name)) return `bad tool name ${call.name} in the history`;
      if (!isJsonObject(call.arguments)) return `arguments of ${id} are no JSON object`;
      ids.add(id);
      unanswered.push(id);
    }
  }
  if (unanswered.length > 0) return `no result for ${unanswered}`;
  return body.messages.at(-1)?.role === "assistant" ? "the last message is the assistant's" : undefined;
}
