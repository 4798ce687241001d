import { useEffect, useState } from "preact/hooks";
import { keepToken, type Query, withQuery } from "./api.js";
import { useListener } from "./hooks.js";

/** Where the page is. It all stands after the `#`, so that a link or a reload leads back to it. */
export interface Place {
  parts: string[];
  query: Record<string, string | undefined>;
  /** Changes the query, without adding to the history. */
  adjust(changes: Query): void;
}

/** Browsers refuse a page that rewrites its URL at every frame. */
const URL_SETTLE_MS = 150;

function readHash(): string {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token !== null) {
    keepToken(token);
    history.replaceState(null, "", "#/");
    dispatchEvent(new Event("authorized"));
  }
  return location.hash.slice(1) || "/";
}

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function split(hash: string): { path: string; query: Place["query"] } {
  const [path = "/", search] = hash.split("?");
  return { path, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function usePlace(): Place {
  const [hash, setHash] = useState(readHash);
  useListener("hashchange", () => setHash(readHash()));
  useEffect(() => {
    const before = location.hash;
    const write = (): void => {
      if (location.hash === before) history.replaceState(null, "", `#${hash}`);
    };
    const timer = setTimeout(write, URL_SETTLE_MS);
    return () => clearTimeout(timer);
  }, [hash]);
  const { path, query } = split(hash);
  return {
    parts: path.split("/").filter(Boolean).map(decode),
    query,
    adjust: (changes) => setHash((now) => withQuery(split(now).path, { ...split(now).query, ...changes })),
  };
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · refold`;
  }, [title]);
}
