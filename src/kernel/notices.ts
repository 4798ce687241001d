import type { Notice } from "../store/backend.js";
import type { Interest } from "../store/poller.js";
import type { Store } from "../store/store.js";

/** Remembers notices, so that none slips by between a look at the store and a wait. */
export class Watch {
  #heard = false;
  #wake = (): void => {};
  readonly stop: () => void;

  constructor(
    private readonly store: Store,
    matters: (notice: Notice) => boolean,
  ) {
    this.stop = store.listen((notice) => {
      if (!matters(notice)) return;
      this.#heard = true;
      this.#wake();
    });
  }

  /** Returns at a notice, after `pollMs` or on abort, and says whether there was a notice. */
  next(pollMs: number, signal?: AbortSignal): Promise<boolean> {
    return this.#wait((wake) => {
      const timer = setTimeout(wake, pollMs);
      return () => clearTimeout(timer);
    }, signal);
  }

  /** The same for a wait that many may be in: the store's one poller stands in for the timer. */
  until(interest: Interest, signal?: AbortSignal): Promise<boolean> {
    return this.#wait((wake) => this.store.poller.add({ ...interest, wake }), signal);
  }

  async #wait(setAlarm: (wake: () => void) => () => void, signal?: AbortSignal): Promise<boolean> {
    if (!this.#heard && !signal?.aborted) {
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          clearAlarm();
          signal?.removeEventListener("abort", wake);
          resolve();
        };
        const clearAlarm = setAlarm(wake);
        signal?.addEventListener("abort", wake);
        this.#wake = wake;
      });
    }
    const heard = this.#heard;
    this.#heard = false;
    return heard;
  }
}

export async function nextNotice(
  store: Store,
  pollMs: number,
  matters: (notice: Notice) => boolean,
): Promise<void> {
  const watch = new Watch(store, matters);
  await watch.next(pollMs);
  watch.stop();
}
