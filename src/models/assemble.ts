import { z } from "zod";
import type { Tokens } from "../events/shapes.js";
import { LIMITS } from "../limits.js";
import { isRecord } from "../text.js";
import { classifyResponse } from "./classify.js";
import { ModelFailure, type ModelReply } from "./model.js";

/** Any field may be missing, null or of a type that nobody expected. */
function maybe<Schema extends z.ZodType>(schema: Schema): z.ZodCatch<z.ZodOptional<Schema>> {
  return schema.optional().catch(undefined);
}

const text = maybe(z.string());
const count = maybe(z.number().int().nonnegative());
const record = z.record(z.string(), z.unknown());

const fragment = z.object({
  index: count,
  id: text,
  function: maybe(z.object({ name: text, arguments: z.unknown().optional() })),
  extra_content: maybe(record),
});

const delta = z.object({
  content: maybe(z.union([z.string(), z.array(z.object({ type: text, text }))])),
  reasoning_content: text,
  reasoning: text,
  refusal: text,
  reasoning_details: maybe(z.array(record)),
  extra_content: maybe(record),
  tool_calls: maybe(z.array(fragment)),
});

const usage = z.object({
  prompt_tokens: count,
  completion_tokens: count,
  prompt_cache_hit_tokens: count,
  prompt_tokens_details: maybe(z.object({ cached_tokens: count })),
  completion_tokens_details: maybe(z.object({ reasoning_tokens: count })),
});

const chunk = z.object({
  choices: maybe(
    z.array(
      z.object({
        delta: maybe(delta),
        message: maybe(delta),
        finish_reason: text,
        error: z.unknown().optional(),
      }),
    ),
  ),
  usage: maybe(usage),
  error: z.unknown().optional(),
});

interface PartialCall {
  index?: number;
  id?: string;
  name: string;
  arguments: string;
  opaque?: Record<string, unknown>;
}

const BAD_FINISHES = ["error", "abort", "insufficient_system_resource", "MALFORMED_FUNCTION_CALL"];
const REFUSING_FINISHES = ["content_filter", "refusal"];
/** The parts of a reasoning detail that arrive in pieces. */
const GROWING_FIELDS = ["text", "summary", "data"];

/** Builds one reply from a stream's chunks. */
export class Assembly {
  #text = "";
  #reasoning = "";
  #refusal = "";
  #chars = 0;
  readonly #calls: PartialCall[] = [];
  readonly #details: Record<string, unknown>[] = [];
  #extra: Record<string, unknown> | undefined;
  #usage: Tokens | undefined;
  #finish: string | undefined;

  constructor(private readonly onText: (delta: string) => void) {}

  get isFinished(): boolean {
    return this.#finish !== undefined;
  }

  add(json: unknown): void {
    const parsed = chunk.safeParse(json).data;
    const choice = parsed?.choices?.[0];
    const error = parsed?.error || choice?.error;
    if (error) throw classifyResponse({ body: { error } });
    if (parsed?.usage) this.#usage = tokensOf(parsed.usage) ?? this.#usage;
    if (choice?.delta) this.#addDelta(choice.delta, false);
    else if (choice?.message) this.#addDelta(choice.message, true);
    this.#finish = choice?.finish_reason || this.#finish;
    if (this.#chars > LIMITS.replyChars) {
      throw new ModelFailure("format", `The reply passed the limit of ${LIMITS.replyChars} characters.`);
    }
  }

  /** Only a stream that said why it ended is a whole reply. */
  reply(): ModelReply {
    const usage = this.#usage;
    if (this.#finish === undefined)
      throw new ModelFailure("connection", "The stream ended before the reply did.");
    if (BAD_FINISHES.includes(this.#finish))
      throw new ModelFailure("server", `The reply ended with ${this.#finish}.`, { usage });
    if (this.#refusal || REFUSING_FINISHES.includes(this.#finish)) {
      throw new ModelFailure("refusal", `The model refused: ${this.#refusal || this.#finish}`, { usage });
    }
    const opaque = {
      ...(this.#details.length > 0 && { reasoning_details: this.#details }),
      ...(this.#extra && { extra_content: this.#extra }),
    };
    return {
      text: this.#text,
      toolCalls: this.#calls.map(({ name, arguments: input, opaque }) => ({
        name,
        arguments: input,
        opaque,
      })),
      reasoning: this.#reasoning || undefined,
      opaque: Object.keys(opaque).length > 0 ? opaque : undefined,
      cut: this.#finish === "length" || this.#finish === "model_length",
      usage,
    };
  }

  #addDelta(part: z.infer<typeof delta>, whole: boolean): void {
    const { content = "" } = part;
    const said = typeof content === "string" ? content : content.map((piece) => piece.text ?? "").join("");
    if (said) this.onText(said);
    this.#text += this.#counted(said);
    this.#reasoning += this.#counted(part.reasoning_content || part.reasoning || "");
    this.#refusal += this.#counted(part.refusal ?? "");
    if (part.extra_content) this.#extra = merge(this.#extra, part.extra_content);
    for (const detail of part.reasoning_details ?? []) this.#addDetail(detail);
    for (const [index, call] of (part.tool_calls ?? []).entries())
      this.#addFragment(whole ? { ...call, index } : call);
  }

  #addFragment({
    index,
    id,
    function: { name, arguments: input } = {},
    extra_content,
  }: z.infer<typeof fragment>): void {
    const atIndex = this.#calls.findLast((call) => index === undefined || call.index === index);
    let call =
      id && atIndex?.id && atIndex.id !== id
        ? this.#calls.findLast((call) => call.id === id && call.index === index)
        : atIndex;
    // With no id and no index to tell by, a name after finished arguments starts another call.
    if (call?.name && name && input && isComplete(call.arguments)) call = undefined;
    if (!call) {
      call = { index, name: "", arguments: "" };
      this.#calls.push(call);
      this.#chars += 100;
    }
    call.id ||= id;
    if (name && name !== call.name) call.name += this.#counted(name);
    if (input != null)
      call.arguments += this.#counted(typeof input === "string" ? input : JSON.stringify(input));
    if (extra_content) call.opaque = merge(call.opaque, { extra_content });
  }

  #addDetail(piece: Record<string, unknown>): void {
    this.#counted(JSON.stringify(Object.values(piece)));
    const last = this.#details.at(-1);
    const otherId = last?.id && piece.id && last.id !== piece.id;
    if (!last || last.type !== piece.type || last.index !== piece.index || otherId) {
      this.#details.push({ ...piece });
      return;
    }
    for (const [field, value] of Object.entries(piece)) {
      if (GROWING_FIELDS.includes(field) && typeof value === "string")
        last[field] = `${last[field] ?? ""}${value}`;
      else if (value) last[field] = value;
    }
  }

  #counted(piece: string): string {
    this.#chars += piece.length;
    return piece;
  }
}

function isComplete(json: string): boolean {
  if (!json.trimEnd().endsWith("}")) return false;
  try {
    JSON.parse(json);
    return true;
  } catch {
    return false;
  }
}

function merge(
  into: Record<string, unknown> | undefined,
  more: Record<string, unknown>,
): Record<string, unknown> {
  const merged = Object.entries(more).map(([key, value]) => {
    const known = into?.[key];
    return [key, isRecord(known) && isRecord(value) ? merge(known, value) : value];
  });
  return { ...into, ...Object.fromEntries(merged) };
}

function tokensOf(reported: z.infer<typeof usage>): Tokens | undefined {
  if (reported.prompt_tokens === undefined && reported.completion_tokens === undefined) return undefined;
  return {
    inputTokens: reported.prompt_tokens ?? 0,
    outputTokens: reported.completion_tokens ?? 0,
    cachedTokens: reported.prompt_tokens_details?.cached_tokens ?? reported.prompt_cache_hit_tokens,
    reasoningTokens: reported.completion_tokens_details?.reasoning_tokens,
  };
}
