import { codeOf } from "../errors.js";
import { chainHash, type StoredEvent } from "../events/stored.js";
import { readEvents } from "./events.js";
import type { Store } from "./store.js";

export interface SideEvent {
  type: string;
  data: unknown;
}

export interface SideStreamSpec<View, Event extends SideEvent> {
  /** Starts with `$`, which no run's id does. */
  name: string;
  initial: View;
  parse(event: SideEvent): Event;
  evolve(view: View, event: Event & { at: number }): View;
}

/** A stream that outlives runs and has many writers. It has no driver: a writer that loses a race decides again. */
export class SideStream<View, Event extends SideEvent> {
  #view: View;
  #head = { seq: 0, hash: "" };

  constructor(
    private readonly store: Store,
    private readonly spec: SideStreamSpec<View, Event>,
  ) {
    this.#view = spec.initial;
  }

  /** Reads only what is new since the last time. */
  async read(): Promise<View> {
    for await (const { seq, at, type, data, hash } of readEvents(this.store, this.spec.name, {
      after: this.#head.seq,
    })) {
      if (seq <= this.#head.seq) continue;
      this.#view = this.spec.evolve(this.#view, { ...this.spec.parse({ type, data: JSON.parse(data) }), at });
      this.#head = { seq, hash };
    }
    return this.#view;
  }

  /** Appends what `decide` makes of the latest view, and returns the view after that. */
  async change(at: number, decide: (view: View) => Event[]): Promise<View> {
    while (true) {
      await this.read();
      const after = this.#head.hash;
      let { seq, hash } = this.#head;
      const events = decide(this.#view).map((event): StoredEvent => {
        const { type, data } = this.spec.parse(event);
        const unhashed = { seq: ++seq, at, type, state: "{}", data: JSON.stringify(data) };
        hash = chainHash(hash, unhashed);
        return { stream: this.spec.name, ...unhashed, hash };
      });
      if (events.length === 0) return this.#view;
      try {
        await this.store.append({ events, after, also: [] });
        return await this.read();
      } catch (error) {
        if (codeOf(error) !== "conflict") throw error;
      }
    }
  }
}
