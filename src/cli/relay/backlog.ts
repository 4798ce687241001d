import type { StatelyInspectionEvent } from "@statelyai/inspect";

interface Kept {
  json: string;
  type: StatelyInspectionEvent["type"];
  sessionId: string;
  /** The actor's last message. */
  ends: boolean;
}

/** The latest messages, for a page that opens late. Older ones shrink to what it needs to follow those. */
export class Backlog {
  readonly #recent: Kept[] = [];
  /** Each actor that was alive where the recent messages begin: its announcement, and its snapshot then. */
  readonly #alive = new Map<string, [actor: string, snapshot?: string]>();

  constructor(private readonly maxMessages: number) {}

  /** Returns the message as JSON. */
  add(message: StatelyInspectionEvent): string {
    const { type, sessionId } = message;
    const json = JSON.stringify(message);
    const ends = message.type === "@xstate.snapshot" && message.snapshot.status !== "active";
    this.#recent.push({ json, type, sessionId, ends });
    if (this.#recent.length > this.maxMessages) this.#shrink();
    return json;
  }

  messages(): string[] {
    const older = [...this.#alive.values()].flat().filter((json) => json !== undefined);
    return [...older, ...this.#recent.map(({ json }) => json)];
  }

  #shrink(): void {
    const { json, type, sessionId, ends } = this.#recent.shift() as Kept;
    const known = this.#alive.get(sessionId);
    if (ends) this.#alive.delete(sessionId);
    else if (type === "@xstate.actor") this.#alive.set(sessionId, [json]);
    else if (type === "@xstate.snapshot" && known) known[1] = json;
  }
}
