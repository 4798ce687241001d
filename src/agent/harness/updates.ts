import { z } from "zod";
import type { Clock } from "../../clock.js";
import { isTooDeep, TOO_DEEP } from "../../nesting.js";
import { clip } from "../../text.js";

type Update = Record<string, unknown>;

/** What the log keeps of one attempt. The answer itself is in the call's result. */
const MAX_UPDATES = 2000;
const UPDATE_CHARS = 8000;
const MERGE_MS = 1000;

/** A piece of streamed text, in ACP's shape. */
const chunk = z.object({
  sessionUpdate: z.string().endsWith("_chunk"),
  content: z.object({ type: z.literal("text"), text: z.string() }),
});

/** Thins a harness's updates for the log: it merges pieces of text, and bounds size and number. */
export class Updates {
  #held: z.infer<typeof chunk> | undefined;
  #cancelTimer: (() => void) | undefined;
  #count = 0;

  constructor(
    private readonly clock: Clock,
    private readonly redact: (data: unknown) => string,
    private readonly keep: (update: Update) => void,
  ) {}

  add(update: Update): void {
    const piece = chunk.safeParse(update).data;
    const held = this.#held;
    const fits = held && piece && held.content.text.length + piece.content.text.length < UPDATE_CHARS / 2;
    if (fits && held.sessionUpdate === piece.sessionUpdate) {
      held.content.text += piece.content.text;
      return;
    }
    this.flush();
    this.#held = piece;
    if (piece) this.#cancelTimer = this.clock.after(MERGE_MS, () => this.flush());
    else this.#write(isTooDeep(update) ? { cut: `An update was ${TOO_DEEP}.` } : update);
  }

  flush(): void {
    this.#cancelTimer?.();
    const held = this.#held;
    this.#held = undefined;
    if (held) this.#write(held);
  }

  #write(update: Update): void {
    this.#count += 1;
    if (this.#count === MAX_UPDATES + 1) this.keep({ cut: `Only ${MAX_UPDATES} updates are kept.` });
    if (this.#count > MAX_UPDATES) return;
    // Redacted before the cut, which could otherwise leave half a key standing.
    const json = this.redact(update);
    this.keep(json.length > UPDATE_CHARS ? { cut: clip(json, UPDATE_CHARS) } : update);
  }
}
