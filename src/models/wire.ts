import type { ToolCall } from "../events/model.js";
import type { ToolSpec } from "../events/shapes.js";
import type { ModelRequest } from "../state/request.js";
import type { Message } from "../state/views/transcript.js";
import type { Habits } from "./endpoints.js";

export interface WireTarget {
  /** The model's name at its provider. */
  name: string;
  habits: Habits;
  /** Whether this provider wrote a message that names this model. */
  wrote(model: string): boolean;
}

type Part = { type: "text"; text: string } | { type: "image_url"; image_url: { url: string } };

interface WireMessage {
  role: string;
  content: string | Part[] | null;
  [field: string]: unknown;
}

/** Stands between a tool result and a user turn, where the server refuses one after the other. */
const BRIDGE: WireMessage = { role: "assistant", content: "I have the results." };

/** Gemini refuses a turn whose first call has no signature, and takes this for calls that others made. */
const UNSIGNED = { extra_content: { google: { thought_signature: "skip_thought_signature_validator" } } };

/** The body of a chat completion request. It has no field that nobody asked for. */
export function wireRequest(request: ModelRequest, target: WireTarget): Record<string, unknown> {
  const { habits } = target;
  const messages = withImagesFromUser(request.messages)
    .filter((message) => message.role !== "system" || message.content !== "")
    .map((message) => wireMessage(message, target));
  return wellFormed({
    ...(request.thinking && { reasoning_effort: request.thinking }),
    ...request.streamParams,
    model: target.name,
    messages: habits.strictTurns ? alternating(messages) : messages,
    ...(request.tools.length > 0 && { tools: request.tools.map(wireTool) }),
    ...(habits.maxTokens !== undefined && { [habits.maxTokensField]: habits.maxTokens }),
    stream: true,
    ...(habits.includeUsage && { stream_options: { include_usage: true } }),
  });
}

/** Servers take no image in a tool result, so those of a reply's calls follow its last result as a user turn. */
function withImagesFromUser(messages: Message[]): Message[] {
  let waiting: Extract<Message, { role: "tool" }>[] = [];
  return messages.flatMap((message, index): Message[] => {
    if (message.role === "tool" && message.images?.length) waiting.push(message);
    if (waiting.length === 0 || messages[index + 1]?.role === "tool") return [message];
    const content = `The images in the results of ${waiting.map(({ callId }) => callId).join(", ")}:`;
    const images = waiting.flatMap((result) => result.images ?? []);
    waiting = [];
    return [message, { role: "user", content, images }];
  });
}

function partsOf(content: WireMessage["content"]): Part[] {
  return Array.isArray(content) ? content : [{ type: "text", text: content ?? "" }];
}

function wireMessage(message: Message, { habits, wrote }: WireTarget): WireMessage {
  if (message.role === "tool")
    return { role: "tool", tool_call_id: message.callId, content: message.content };
  if (message.role === "user" && message.images?.length) {
    const images = message.images.map(
      ({ mediaType, base64 }): Part => ({
        type: "image_url",
        image_url: { url: `data:${mediaType};base64,${base64}` },
      }),
    );
    return { role: "user", content: [...partsOf(message.content), ...images] };
  }
  if (message.role !== "assistant") return { role: message.role, content: message.content };

  const own = wrote(message.model);
  const hasCalls = message.toolCalls.length > 0;
  return {
    ...(own && message.opaque),
    role: "assistant",
    content: message.content === "" && hasCalls ? null : message.content,
    ...(habits.echoReasoning && { reasoning_content: (own && message.reasoning) || "" }),
    ...(hasCalls && {
      tool_calls: message.toolCalls.map((call, index) => ({
        ...(habits.signCalls && index === 0 && UNSIGNED),
        ...wireCall(call, own),
      })),
    }),
  };
}

/** One bad name or broken JSON in the history would fail every later request. */
function wireCall({ id, name, arguments: input, opaque }: ToolCall, own: boolean): Record<string, unknown> {
  const safeName = name.replace(/[^\w-]/g, "_").slice(0, 64) || "unnamed";
  const call = {
    id,
    type: "function",
    function: { name: safeName, arguments: JSON.stringify(wellFormed(input)) },
  };
  return { ...(own && opaque), ...call };
}

function wireTool({ name, description, parameters: { $schema: _dialect, ...schema } }: ToolSpec): unknown {
  return {
    type: "function",
    function: { name, description, parameters: { type: "object", properties: {}, ...schema } },
  };
}

function alternating(messages: WireMessage[]): WireMessage[] {
  const turns: WireMessage[] = [];
  for (const message of messages) {
    const last = turns.at(-1);
    if (message.role === "user" && last?.role === "user") {
      const isText = typeof last.content === "string" && typeof message.content === "string";
      last.content = isText
        ? `${last.content}\n\n${message.content}`
        : [...partsOf(last.content), ...partsOf(message.content)];
      continue;
    }
    if (message.role === "user" && last?.role === "tool") turns.push(BRIDGE);
    turns.push(message);
  }
  return turns;
}

/** The log keeps half an emoji as it is. Servers refuse it. */
function wellFormed<T>(value: T): T {
  if (typeof value === "string") return value.toWellFormed() as T;
  if (Array.isArray(value)) return value.map(wellFormed) as T;
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [key.toWellFormed(), wellFormed(item)]),
  ) as T;
}
