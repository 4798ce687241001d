import OpenAI from "openai";
import { Agent, type Dispatcher, EnvHttpProxyAgent, fetch as undiciFetch } from "undici";
import { messageOf } from "../errors.js";
import { classifyResponse } from "./classify.js";
import { ModelFailure, withAdvice } from "./model.js";

export interface Server {
  baseUrl: string;
  apiKey: string | undefined;
}

const ERROR_BODY_CHARS = 64 * 1024;
/** Anything shorter is a local server's dummy, and may be an ordinary word. */
const SHORTEST_KEY = 8;
/** Node's own fetch gives up on a silent server after 300 s, which a slow prefill can pass. */
const PATIENT = { headersTimeout: 0, bodyTimeout: 0 };
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\]|0\.0\.0\.0)$/;

const direct = new Agent(PATIENT);
let proxied: Dispatcher | undefined;

/** Follows HTTPS_PROXY, HTTP_PROXY and NO_PROXY. No proxy could reach a server on this machine. */
function dispatcherFor(baseUrl: string): Dispatcher {
  if (LOOPBACK.test(new URL(baseUrl).hostname)) return direct;
  try {
    proxied ??= new EnvHttpProxyAgent({ ...PATIENT, proxyTunnel: false });
  } catch {
    throw new ModelFailure(
      "connection",
      "HTTPS_PROXY and HTTP_PROXY must be URLs such as http://proxy:3128.",
    );
  }
  return proxied;
}

/** A client whose errors keep the server's own words, which the SDK would drop from some bodies. */
export function clientFor({ baseUrl, apiKey }: Server, signal: AbortSignal): OpenAI {
  // The error for a bad header would quote the key.
  if (apiKey !== undefined && /[^ -~]/.test(apiKey))
    throw new ModelFailure("auth", "The key holds a line break, or another character that no key has.");
  const dispatcher = dispatcherFor(baseUrl);
  const fetch = async (url: unknown, init: object | undefined): Promise<Response> => {
    const response = (await undiciFetch(String(url), { ...init, signal, dispatcher })) as unknown as Response;
    if (response.ok) return response;
    const failure = await failureOf(response, { baseUrl, apiKey });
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

async function failureOf(response: Response, { baseUrl, apiKey }: Server): Promise<ModelFailure> {
  let body = "";
  try {
    for await (const piece of textOf(response)) {
      body += piece;
      if (body.length > ERROR_BODY_CHARS) break;
    }
  } catch {
    // The status has already said most of it.
  }
  const { status, headers } = response;
  // Before the reason is cut short, which could leave half a key that nothing would recognise.
  const failure = classifyResponse({
    status,
    body: withoutKey(body, apiKey),
    header: (name) => headers.get(name),
  });
  if (status === 404) {
    const hint = new URL(baseUrl).pathname === "/" ? "; it usually ends in /v1" : "";
    failure.message = withAdvice(
      failure.message,
      `Check the model's name and the base URL (${baseUrl})${hint}.`,
    );
  }
  return failure;
}

export function withoutKey(text: string, apiKey: string | undefined): string {
  return apiKey && apiKey.length >= SHORTEST_KEY ? text.replaceAll(apiKey, "[redacted key]") : text;
}

export function unreachable(baseUrl: string, cause: unknown): ModelFailure {
  const message = `The connection to ${baseUrl} failed (${messageOf(cause)}). Check the base URL, and that the server is up.`;
  return new ModelFailure("connection", message);
}

export async function* textOf(response: Response): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  for await (const bytes of response.body ?? []) yield decoder.decode(bytes as Uint8Array, { stream: true });
}
