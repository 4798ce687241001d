import { randomUUID } from "node:crypto";
import { RefoldError } from "../errors.js";
import { answer, discard, posting, type Rejection, unanswered } from "../store/inbox.js";
import type { Journal } from "./journal.js";
import type { Request } from "./requests.js";
import { decide, parseRequest } from "./requests.js";
import type { Runtime } from "./runtime.js";

/** Notices can be lost. */
const POLL_MS = 2000;

/** Puts a changed budget in each child's inbox, in the commit that records it, so that no crash leaves a child asleep. */
export function passBudgetOn({ store }: Runtime, journal: Journal, request: Request): void {
  const { tokenBudget, maxCost } = request.kind === "resume" ? request.changes : {};
  if (request.kind !== "budgetChanged" && (tokenBudget ?? maxCost) === undefined) return;
  for (const { run } of journal.state.ties.children) {
    journal.attach(posting(run, randomUUID(), JSON.stringify({ kind: "budgetChanged" } satisfies Request)));
    journal.whenDurable(() => store.announce({ kind: "posted", stream: run }));
  }
}

/** Turns an inbox item into events or a rejection. Either way its answer joins the same commit. */
export function takeItem(
  runtime: Runtime,
  journal: Journal,
  { id, item }: { id: string; item: string },
): void {
  let rejection: Rejection = null;
  let isAwaited = true;
  try {
    const request = parseRequest(item);
    journal.recordAll(decide(runtime, journal.state, request));
    passBudgetOn(runtime, journal, request);
    isAwaited = request.kind !== "budgetChanged";
  } catch (error) {
    if (!(error instanceof RefoldError)) throw error;
    rejection = error.toJSON();
  }
  journal.attach(isAwaited ? answer(id, rejection) : discard(id));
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
