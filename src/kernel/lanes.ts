/** Lanes limit how much work is under way and how often it begins, across all processes. This is one kernel's part in that. */

import { randomUUID } from "node:crypto";
import type { Release } from "../store/backend.js";
import { type Asker, isInLine, type LaneLimits, lanesWithLines, leaving, WHOLE_RUN } from "../store/lanes.js";
import { ADMITTED } from "./admission.js";
import type { Admitted, Blocked } from "./kind.js";
import { type Host, Lane, streamOf, Turn } from "./lane.js";

/** A lane's limits. A number is its `concurrency`. */
export type LaneOptions =
  | number
  | {
      /** How many runs or calls may work at once. The default is any number. */
      concurrency?: number;
      /** At most `limit` may begin in any `per` seconds. */
      rate?: { limit: number; per: number };
    };

const DEFAULTS: Record<string, LaneOptions> = { main: {}, subagent: 8 };
const OTHER_LANES: LaneOptions = 1;

export class Lanes {
  #isClosed = false;
  /** A worker that is stopping takes no more runs. */
  wakesSleepers = true;
  readonly #lanes = new Map<string, Lane>();
  /** The runs that `admit` has left standing in line. */
  readonly #inLine = new Set<string>();
  #hold: Promise<{ name: string; release?: Release }> | undefined;

  readonly #host: Host;

  constructor(
    {
      store,
      clock,
      deliverMail,
    }: Pick<Host, "store" | "clock"> & { deliverMail(run: string): Promise<void> },
    private readonly options: Record<string, LaneOptions>,
  ) {
    const wake = (run: string): void => void (this.wakesSleepers && deliverMail(run));
    this.#host = { store, clock, wake, holder: () => this.#holder(), isClosed: () => this.#isClosed };
  }

  get isSettled(): boolean {
    return [...this.#lanes.values()].every(({ updating }) => !updating);
  }

  /** Whether this process keeps the lane's line moving. */
  isTending(name: string): boolean {
    return this.wakesSleepers && !this.#isClosed && this.#lanes.get(name)?.hasLine === true;
  }

  get isTendingAny(): boolean {
    return [...this.#lanes.keys()].some((name) => this.isTending(name));
  }

  /** Undefined: the lane has no limits. */
  turn(name: string, asker: Asker): Turn | undefined {
    const { concurrency, rate } = this.#limitsOf(name);
    return rate || Number.isFinite(concurrency) ? new Turn(this.#lane(name), asker) : undefined;
  }

  /** For a run that waits for its turn before its driver starts. */
  async admit(name: string, run: string): Promise<Admitted | Blocked> {
    const asker = { run, call: WHOLE_RUN };
    const turn = this.turn(name, asker);
    if (!turn) return ADMITTED;
    this.#inLine.add(run);
    if (!(await turn.ask()))
      return {
        line: streamOf(run),
        streams: [streamOf(run)],
        isBlocked: () => isInLine(this.#host.store, asker),
      };
    this.#inLine.delete(run);
    turn.begin();
    return { release: async () => turn.release() };
  }

  /** The run needs its turn no more, as after a cancel. */
  forget(run: string): void {
    if (this.#inLine.delete(run))
      this.#host.store.query(leaving({ run, call: WHOLE_RUN })).then(
        () => this.moveOn(),
        () => {},
      );
  }

  /** Someone has left a line, and may have been called already. */
  moveOn(): void {
    for (const lane of this.#lanes.values()) if (lane.hasLine && !this.#isClosed) lane.update();
  }

  /** Resolves once all changes so far are stored. */
  settled(): Promise<unknown> {
    return Promise.all([...this.#lanes.values()].map(({ updating }) => updating));
  }

  /** Takes up the lines that no process may be tending, as after a restart. */
  async tendAll(): Promise<void> {
    for (const name of await lanesWithLines(this.#host.store)) {
      const lane = this.#lane(name);
      if (lane.hasLine) continue;
      lane.update();
      await lane.updating;
    }
  }

  async #holder(): Promise<string> {
    const name = `$lanes:${randomUUID()}`;
    this.#hold ??= this.#host.store.backend.tryHold(name).then((release) => ({ name, release }));
    return this.#hold.then(
      (hold) => hold.name,
      (error) => {
        this.#hold = undefined;
        throw error;
      },
    );
  }

  /** Call it once the drivers have left, so that their releases are stored. */
  async close(): Promise<void> {
    this.#isClosed = true;
    for (const lane of this.#lanes.values()) lane.stop();
    await this.settled();
    const hold = await this.#hold?.catch(() => undefined);
    this.#hold = undefined;
    await hold?.release?.();
  }

  #lane(name: string): Lane {
    const lane = this.#lanes.get(name) ?? new Lane(this.#host, name, this.#limitsOf(name));
    this.#lanes.set(name, lane);
    return lane;
  }

  #limitsOf(name: string): LaneLimits {
    const given = [this.options, DEFAULTS].find((all) => Object.hasOwn(all, name))?.[name] ?? OTHER_LANES;
    return typeof given === "number"
      ? { concurrency: given }
      : { concurrency: given.concurrency ?? Number.POSITIVE_INFINITY, rate: given.rate };
  }
}
