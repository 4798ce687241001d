import { RefoldError } from "../errors.js";
import type { Draft, EventData, EventType } from "../events/index.js";
import { chainHash, decode, parseDraft, type StoredEvent, sha256 } from "../events/stored.js";
import { LIMITS } from "../limits.js";
import { freeze } from "../state/checkpoint.js";
import { fold, type RunState } from "../state/fold.js";
import { hasEnded, pending } from "../state/next.js";
import type { Placed } from "../state/projection.js";
import { CallList, type RunResult, type RunSummary, resultOf, summaryOf } from "../state/result.js";
import type { Statement } from "../store/backend.js";
import { saveCheckpoint } from "../store/checkpoints.js";
import { putContent } from "../store/content.js";
import { putRun, readsAs, updateRun } from "../store/runs.js";
import type { Loaded } from "./load.js";
import { type Onlooker, onlookerFor } from "./observers/inspection.js";
import type { Runtime } from "./runtime.js";

/** A gap between the two clocks that is no mere adjustment. */
const SLEEP_MS = 5000;

/** The one writer of a run's log. `record` folds an event at once, and `commit` makes all so far durable. */
export class Journal {
  readonly #onlooker: Onlooker | undefined;
  /** How many drivers in a row had died with no progress when this journal was opened. */
  readonly crashesBefore: number;
  #state: RunState;
  #hash: string;
  #checkpointSeq: number;
  #staged: StoredEvent[] = [];
  #stagedAfter: string;
  #also: Statement[] = [];
  #whenDurable: (() => void)[] = [];
  #listed: RunSummary | undefined;
  /** Only a journal that began before the first call knows them all. */
  readonly #calls: CallList | undefined;
  #clockOffset: number | undefined;
  /** Commits go one after another. Once one has failed, the state is ahead of the store for good. */
  #committed: Promise<void> = Promise.resolve();

  constructor(
    private readonly runtime: Runtime,
    readonly stream: string,
    { state, hash, checkpointSeq }: Loaded,
  ) {
    this.#onlooker = runtime.inspect && onlookerFor(runtime.inspect);
    this.crashesBefore = state.crashes.attempts;
    this.#state = state;
    this.#hash = this.#stagedAfter = hash;
    this.#checkpointSeq = checkpointSeq;
    this.#calls = state.calls.count === 0 && !state.run.outcome ? new CallList() : undefined;
  }

  get state(): RunState {
    return this.#state;
  }

  /** The result of a run that has ended, where it can be had without reading the log again. */
  get result(): RunResult | undefined {
    return this.#calls && hasEnded(this.#state) ? resultOf(this.#state, this.#calls.list()) : undefined;
  }

  /** Driven time up to this moment, and not just up to the last event. */
  get drivenMs(): number {
    if (pending(this.#state).waitsFor) return this.#state.drivenMs;
    const now = this.runtime.clock.now();
    return this.#state.drivenMs + Math.max(0, now - this.#state.at - this.#sleptMs(now));
  }

  /** Throws, and changes nothing, if the event is malformed or no machine accepts it. */
  record<Type extends EventType>(type: Type, data: EventData<Type>): void {
    const { clock } = this.runtime;
    const at = clock.now();
    const sleptMs = this.#sleptMs(at);
    this.#clockOffset = at - clock.monotonic();
    if (sleptMs > 0) this.#stage("run.slept", { ms: sleptMs }, at);
    this.#stage(type, data, at);
  }

  recordAll(drafts: readonly Draft[]): void {
    for (const { type, data } of drafts) this.record(type, data);
  }

  /** Adds a statement to the next commit. */
  attach(statement: Statement): void {
    this.#also.push(statement);
  }

  /** Stores content with the next commit, and returns the digest by which an event may name it. */
  keep(content: string): string {
    const digest = sha256(content);
    this.attach(putContent(digest, content));
    return digest;
  }

  /** Tidying that must wait until what has been recorded can no longer be lost. */
  whenDurable(tidy: () => void): void {
    this.#whenDurable.push(tidy);
  }

  commit(pace: keyof Runtime["checkpointEvery"] = "working"): Promise<void> {
    this.#attachProjections(this.runtime.checkpointEvery[pace]);
    if (this.#staged.length === 0 && this.#also.length === 0) return this.#committed;
    const { objects } = this.runtime.router;
    if (hasEnded(this.#state)) objects.release(this.stream);
    else objects.retain(this.stream, this.#state.run.settings.modelObjects);
    const commit = { events: this.#staged, after: this.#stagedAfter, also: this.#also };
    const tidying = this.#whenDurable;
    this.#staged = [];
    this.#also = [];
    this.#whenDurable = [];
    this.#stagedAfter = this.#hash;
    this.#committed = this.#committed.then(async () => {
      await this.runtime.store.append(commit);
      for (const tidy of tidying) tidy();
    });
    return this.#committed;
  }

  #stage(type: EventType, data: unknown, at: number): void {
    const json = this.runtime.secrets.stringify(data);
    if (json.length * 3 > LIMITS.eventBytes && Buffer.byteLength(json) > LIMITS.eventBytes) {
      throw new RefoldError(
        "too_large",
        `A ${type} event may hold at most ${LIMITS.eventBytes} bytes. Give the run less at once.`,
      );
    }
    const seq = this.#state.seq + 1;
    const event = { type, data: parseDraft(type, json).data, seq, at } as Placed;
    const { state, states } = fold(this.#state, event);
    this.#calls?.add(event);
    const stored = {
      stream: this.stream,
      seq,
      at,
      type,
      state: JSON.stringify(states),
      data: json,
      hash: "",
    };
    this.#state = state;
    this.#hash = stored.hash = chainHash(this.#hash, stored);
    this.#staged.push(stored);
    if (this.#onlooker) this.whenDurable(() => this.#onlooker?.(decode(stored), state));
  }

  #sleptMs(now: number): number {
    const offset = now - this.runtime.clock.monotonic();
    const gap = Math.round(offset - (this.#clockOffset ?? offset));
    return gap > SLEEP_MS ? gap : 0;
  }

  #attachProjections(checkpointEvery: number): void {
    const state = this.#state;
    const isCheckpointDue = state.seq - this.#checkpointSeq >= checkpointEvery;
    if (this.#staged.length > 0) {
      const summary = summaryOf(state);
      // The row is written with each checkpoint too, so that readers have few steps to count.
      if (!this.#listed) this.attach(putRun(summary, state.seq, state.run.task));
      else if (isCheckpointDue || !readsAs(this.#listed, summary)) this.attach(updateRun(summary, state.seq));
      this.#listed = summary;
    }
    if (isCheckpointDue) {
      this.attach(saveCheckpoint(this.stream, { seq: state.seq, hash: this.#hash, json: freeze(state) }));
      this.#checkpointSeq = state.seq;
    }
  }
}
