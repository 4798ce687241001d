import { createParser } from "eventsource-parser";
import type { RunEvent } from "../engine/browser.js";

/** A failure as the server told it. `offline` is the page's own code, for a server that does not answer. */
export class ApiError extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

const TOKEN_KEY = "refold.token";
const RECONNECT_MS = 1000;

export function keepToken(token: string): void {
  localStorage.setItem(TOKEN_KEY, token);
}

export type Query = Record<string, string | number | undefined>;

export function withQuery(path: string, query: Query = {}): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text ? `${path}?${text}` : path;
}

/** A run's place, both in the API and in the page. */
export function runPath(id: string, part?: string, query?: Query): string {
  return withQuery(`/runs/${encodeURIComponent(id)}${part ? `/${part}` : ""}`, query);
}

async function send(path: string, init: RequestInit): Promise<Response> {
  const token = (localStorage.getItem(TOKEN_KEY) ?? "").replace(/[^!-~]/g, "");
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const response = await fetch(`v1${path}`, { ...init, headers }).catch(() => {
    throw new ApiError("offline", "The server does not answer. Start it again with: refold ui");
  });
  if (response.ok) return response;
  const { code = "unexpected", message = `The server answered with status ${response.status}.` } =
    await response.json().catch(() => ({}));
  if (code === "unauthorized") dispatchEvent(new Event("unauthorized"));
  throw new ApiError(code, message);
}

export async function get<Answer>(path: string, signal?: AbortSignal): Promise<Answer> {
  return (await send(path, { signal })).json();
}

export async function post<Answer>(path: string, body: object): Promise<Answer> {
  return (await send(path, { method: "POST", body: JSON.stringify(body) })).json();
}

/** Gives each of a run's events once, across lost connections. An EventSource could not send the token. */
export async function follow(
  id: string,
  take: (event: RunEvent) => void,
  signal: AbortSignal,
): Promise<void> {
  let last: RunEvent | undefined;
  while (!signal.aborted && last?.type !== "run.ended") {
    const parser = createParser({
      onEvent({ data }) {
        last = JSON.parse(data) as RunEvent;
        take(last);
      },
    });
    try {
      const { body } = await send(runPath(id, "events", { after: last?.seq }), { signal });
      const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
      for (let read = await reader?.read(); read && !read.done; read = await reader?.read())
        parser.feed(read.value);
    } catch (error) {
      // A connection or a store comes back by itself. A refusal would only be repeated.
      if (error instanceof ApiError && !/^(offline|engine_closed|store_)/.test(error.code)) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}
