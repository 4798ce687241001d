import { RefoldError } from "../errors.js";
import { answer, type Rejection, unanswered } from "../store/inbox.js";
import type { Journal } from "./journal.js";
import { decide, parseRequest } from "./requests.js";
import type { Runtime } from "./runtime.js";

/** Notices can be lost. */
const POLL_MS = 2000;

/** Turns an inbox item into events or a rejection. Either way its answer joins the same commit. */
export function takeItem(
  runtime: Runtime,
  journal: Journal,
  { id, item }: { id: string; item: string },
): void {
  let rejection: Rejection = null;
  try {
    journal.recordAll(decide(runtime, journal.state, parseRequest(item)));
  } catch (error) {
    if (!(error instanceof RefoldError)) throw error;
    rejection = error.toJSON();
  }
  journal.attach(answer(id, rejection));
}

/** A driver's end of the inbox. */
export class Mailbox {
  #reading: Promise<void> = Promise.resolve();
  #stopWatching = (): void => {};
  #closed = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly journal: Journal,
    private readonly intervene: (change: () => void) => void,
  ) {}

  watch(onError: (error: unknown) => void): void {
    const read = (): void => void this.read().catch(onError);
    const timer = setInterval(read, POLL_MS);
    const stopListening = this.runtime.store.listen(({ kind, stream }) => {
      if (kind === "posted" && stream === this.journal.stream) read();
    });
    this.#stopWatching = (): void => {
      clearInterval(timer);
      stopListening();
    };
    // An item may have come since the run was taken, with no one listening yet.
    read();
  }

  /** One reading at a time, so that no item is taken twice. */
  read(): Promise<void> {
    this.#reading = this.#reading.then(async () => {
      const items = this.#closed ? [] : await unanswered(this.runtime.store, this.journal.stream);
      if (this.#closed || items.length === 0) return;
      for (const item of items) this.intervene(() => takeItem(this.runtime, this.journal, item));
      await this.journal.commit();
    });
    return this.#reading;
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#stopWatching();
    await this.#reading.catch(() => {});
  }
}
