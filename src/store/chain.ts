import { hash } from "node:crypto";

/** An event of any stream as it is stored. `state` and `data` are JSON text, since the hash covers bytes. */
export interface StoredEvent {
  stream: string;
  seq: number;
  at: number;
  type: string;
  state: string;
  data: string;
  hash: string;
}

export function sha256(content: string | Uint8Array): string {
  return hash("sha256", content);
}

/** The stream's name is left out, so that a fork's copied prefix keeps its parent's hashes. */
export function chainHash(previous: string, event: Omit<StoredEvent, "hash" | "stream">): string {
  return sha256(`${previous}\n${event.seq}\n${event.at}\n${event.type}\n${event.state}\n${event.data}`);
}
