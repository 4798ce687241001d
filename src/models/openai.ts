import { createParser } from "eventsource-parser";
import OpenAI from "openai";
import { Agent, fetch as undiciFetch } from "undici";
import { messageOf } from "../errors.js";
import { LIMITS } from "../limits.js";
import type { ModelRequest } from "../state/request.js";
import { isRecord, oneLine, parseJson } from "../text.js";
import { Assembly } from "./assemble.js";
import { classifyResponse, rootCause } from "./classify.js";
import { type ModelCall, ModelFailure, type ModelReply } from "./model.js";
import { type WireTarget, wireRequest } from "./wire.js";

export interface HttpTarget extends WireTarget {
  baseUrl: string;
  apiKey: string | undefined;
}

/** Node's own fetch gives up on a silent server after 300 s, which a slow prefill can pass. */
const dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 });

const ERROR_BODY_CHARS = 64 * 1024;
/** A chunk can cost a few hundred bytes for each character that it adds. */
const STREAM_CHARS = 64 * LIMITS.replyChars;
const EVENT_CHARS = 4 * LIMITS.replyChars;
/** Usage comes after the finish reason, and some servers then never close. */
const AFTER_FINISH_SECONDS = 2;

/** One attempt over HTTP. The SDK neither retries nor times it: the machines and these deadlines do. */
export async function streamReply(
  target: HttpTarget,
  request: ModelRequest,
  call: ModelCall,
): Promise<ModelReply> {
  const { firstChunkTimeout, idleTimeout, totalTimeout } = target.habits;
  const stop = new AbortController();
  const abort = (): void => stop.abort(call.signal.reason);
  const giveUpAfter = (seconds: number, what: string): NodeJS.Timeout =>
    setTimeout(
      () => stop.abort(new ModelFailure("timeout", `${what} ${seconds} s.`)),
      Math.min(seconds * 1000, 2 ** 31 - 1),
    );
  const total = giveUpAfter(totalTimeout, "The reply took more than");
  let quiet = giveUpAfter(firstChunkTimeout, "The reply did not begin within");
  call.signal.throwIfAborted();
  call.signal.addEventListener("abort", abort);

  const assembly = new Assembly(call.onText);
  try {
    const body = wireRequest(request, target) as unknown as OpenAI.ChatCompletionCreateParamsStreaming;
    const response = await clientFor(target, stop.signal).chat.completions.create(body).asResponse();
    await readChunks(response, target.baseUrl, (chunk) => {
      const wasFinished = assembly.isFinished;
      assembly.add(chunk);
      if (wasFinished) return;
      clearTimeout(quiet);
      quiet = giveUpAfter(assembly.isFinished ? AFTER_FINISH_SECONDS : idleTimeout, "The reply stalled for");
    });
  } catch (error) {
    const cause = stop.signal.aborted ? stop.signal.reason : rootCause(error);
    call.signal.throwIfAborted();
    const onlyTheEndIsMissing =
      assembly.isFinished && (stop.signal.aborted || !(cause instanceof ModelFailure));
    if (!onlyTheEndIsMissing)
      throw cause instanceof ModelFailure ? cause : unreachable(target.baseUrl, cause);
  } finally {
    clearTimeout(total);
    clearTimeout(quiet);
    call.signal.removeEventListener("abort", abort);
    stop.abort();
  }
  return assembly.reply();
}

/** A client whose errors keep the server's own words, which the SDK would drop from some bodies. */
export function clientFor(
  { baseUrl, apiKey }: Pick<HttpTarget, "baseUrl" | "apiKey">,
  signal: AbortSignal,
): OpenAI {
  const fetch = async (url: unknown, init: object | undefined): Promise<Response> => {
    const response = (await undiciFetch(String(url), { ...init, signal, dispatcher })) as unknown as Response;
    if (response.ok) return response;
    const body = await readText(response, ERROR_BODY_CHARS);
    const failure = classifyResponse({
      status: response.status,
      body,
      header: (name) => response.headers.get(name),
    });
    if (response.status === 404) failure.message += ` Check the model's name and the base URL (${baseUrl}).`;
    // The SDK reads the words of a thrown error, and makes a bare timeout of any that mention one.
    throw new Error("refused", { cause: new Error("refused", { cause: failure }) });
  };
  const isOpenAi = new URL(baseUrl).hostname === "api.openai.com";
  return new OpenAI({
    baseURL: baseUrl,
    apiKey: apiKey ?? "none",
    ...(apiKey === undefined && { defaultHeaders: { Authorization: null } }),
    ...(!isOpenAi && { organization: null, project: null }),
    maxRetries: 0,
    timeout: 2 ** 31 - 1,
    logLevel: "off",
    fetch,
  });
}

function unreachable(baseUrl: string, cause: unknown): ModelFailure {
  const message = `The connection to ${baseUrl} failed (${messageOf(cause)}). Check the base URL, and that the server is up.`;
  return new ModelFailure("connection", message);
}

async function* textOf(response: Response): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  for await (const bytes of response.body ?? []) yield decoder.decode(bytes as Uint8Array, { stream: true });
}

async function readText(response: Response, maxChars: number): Promise<string> {
  let text = "";
  for await (const piece of textOf(response)) {
    text += piece;
    if (text.length > maxChars) break;
  }
  return text;
}

/** Hands on each parsed chunk. Comments are none, so a server that only pings still times out. */
async function readChunks(
  response: Response,
  baseUrl: string,
  take: (chunk: unknown) => void,
): Promise<void> {
  let done = false;
  let events = 0;
  let unparsed = "";
  let total = 0;
  const parser = createParser({
    onComment: () => {
      unparsed = "";
    },
    onEvent: ({ event, data }) => {
      events += 1;
      unparsed = "";
      done ||= data.trim() === "[DONE]";
      if (done || data.trim() === "") return;
      if (event === "error") throw classifyResponse({ body: data });
      const chunk = parseJson(data);
      if (chunk === undefined)
        throw new ModelFailure("server", `The stream held a chunk that is not JSON: ${oneLine(data, 200)}`);
      take(chunk);
    },
  });
  for await (const piece of textOf(response)) {
    unparsed += piece;
    total += piece.length;
    parser.feed(piece);
    if (done) return;
    if (unparsed.length > EVENT_CHARS || total > STREAM_CHARS) {
      throw new ModelFailure("format", "The server sent far more than any reply could need.");
    }
  }
  const plain = unparsed.trim();
  if (events === 0 && plain !== "" && !plain.startsWith("data:")) take(wholeReply(plain, baseUrl));
  // A last event may lack its blank line. One that was cut short is dropped.
  else if (parseJson(plain.replace(/^data:/, "")) !== undefined) parser.feed("\n\n");
}

/** HTTP 200 with no stream: a server that ignores `stream`, or more often the wrong URL. */
function wholeReply(body: string, baseUrl: string): unknown {
  const json = parseJson(body);
  if (isRecord(json) && Array.isArray(json.choices) && json.choices.length > 0) return json;
  const { kind, message, details } = classifyResponse({ body });
  const hint = `The server answered with no reply: ${message} Check the base URL (${baseUrl}); it usually ends in /v1.`;
  throw new ModelFailure(kind === "server" && !details.status ? "format" : kind, hint, details);
}
