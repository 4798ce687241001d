import {
  type Backend,
  type DurableBackend,
  type Fleet,
  type Notice,
  onlyReads,
  type Release,
  type Row,
  type Statement,
} from "./backend.js";

/** A store that reading does not create. While it is not there, an empty one in memory answers for it. */
export class OnDemandBackend implements Backend {
  readonly fleet: Fleet | undefined;
  #reader: Promise<Backend> | undefined;
  #empty: Backend | undefined;
  #exists = false;

  constructor(private readonly real: DurableBackend) {
    this.fleet = real.fleet;
  }

  /** Caches go here, and must not make the folder of a store that is not there. */
  get folder(): string {
    return (this.#empty ?? this.real).folder;
  }

  async exists(): Promise<boolean> {
    this.#exists ||= await this.real.exists();
    return this.#exists;
  }

  async run(statements: Statement[]): Promise<Row[][]> {
    const reader = await this.#findReader();
    if (onlyReads(statements)) return reader.run(statements);
    this.#reader = Promise.resolve(this.real);
    return this.real.run(statements);
  }

  publish(notice: Notice): void {
    this.real.publish(notice);
  }

  onNotice(listener: (notice: Notice) => void): void {
    this.real.onNotice(listener);
  }

  /** A store that is not there has nothing to keep others away from. */
  async tryHold(name: string): Promise<Release | undefined> {
    return (await this.#findReader()).tryHold(name);
  }

  async isHeld(name: string): Promise<boolean> {
    return (await this.#findReader()).isHeld(name);
  }

  async close(): Promise<void> {
    await this.#reader?.catch(() => {});
    await Promise.all([this.#empty?.close(), this.real.close()]);
  }

  #findReader(): Promise<Backend> {
    this.#reader ??= (async (): Promise<Backend> => {
      if (await this.exists()) return this.real;
      this.#empty = await (await import("./memory.js")).memoryBackend();
      return this.#empty;
    })();
    return this.#reader;
  }
}
