import { AsyncLocalStorage } from "node:async_hooks";
import type { Clock } from "../base/clock.js";
import { codeOf, RefoldError } from "../base/errors.js";
import type { Release } from "../store/backend.js";
import type { StoredEvent } from "../store/chain.js";
import { lastSeq } from "../store/events.js";
import { expectNoMail } from "../store/inbox.js";
import type { Transaction } from "../store/postgres/transaction.js";
import type { ListedRun } from "../store/runs.js";
import { type Store, takenOver } from "../store/store.js";
import { PruneLocks } from "../store/sweep.js";
import { nextNotice } from "../store/watch.js";
import { needsAdmission } from "./admission.js";
import { type ActiveRun, Drivers } from "./drivers.js";
import type { KernelState } from "./fold.js";
import { readMail, sendByInbox } from "./inbox.js";
import { type Batch, belongsToWorkers, type RequestOptions, recordBatch } from "./intake.js";
import { Journal, noteFor, type Writing } from "./journal.js";
import type { ChildResult, Kind, Request } from "./kind.js";
import { type LaneOptions, Lanes } from "./lanes.js";
import { firstEvent, kindName, load, unknownKind } from "./load.js";
import { type LoadedRun, RecentRuns } from "./recent.js";
import type { Envelope } from "./requests.js";
import type { Secrets } from "./secrets.js";
import { Sequencer } from "./sequencer.js";

export interface KernelOptions extends Writing {
  /** `worker`: it drives only the jobs that the queue hands it. `client`: it drives nothing where there is a queue. `detached`: it drives nothing. */
  role?: "worker" | "client" | "detached";
  lanes?: Record<string, LaneOptions>;
}

/** What came of a request. */
export interface Answer {
  /** What the run recorded for it. For a repeat, that is the first request's event. */
  events: StoredEvent[];
  /** The state right after them, if this process has recorded them. Its actors may have moved on. */
  state?: KernelState;
  /** Set if this process drives the run. */
  active?: ActiveRun;
  /** Under `unlessDriven`: the run has a driver, so the request was dropped. */
  isDropped?: boolean;
}

/** Runs code with no caller's `AsyncLocalStorage` values, so that one tenant's never reach another's run. */
export const inNoScope = AsyncLocalStorage.snapshot();

/** `locked`: the run's lock is needed and could not be had, or was not taken. */
type Attempt = { active?: ActiveRun } | "locked";
type QueuedBatch = Batch & { done?: Promise<Attempt> };
/** Where a run is driven after a request. Undefined: it is left as it is. */
type GoesOn = "here" | "elsewhere" | undefined;

const CREATE_POLL_MS = 50;
/** A writer with no lock wins a race only now and then, so more than this is no race. */
const MOST_CONFLICTS = 20;

/** Runs any kind of run. A run comes to be through `create`, and all else reaches it through `request`. */
export class Kernel implements Writing {
  readonly store: Store;
  readonly clock: Clock;
  readonly secrets: Secrets;
  readonly checkpointEvery: Writing["checkpointEvery"];
  readonly pruneLocks: PruneLocks;
  readonly drivers: Drivers;
  readonly lanes: Lanes;
  /** Runs are handed to the queue, and not driven by whoever starts or wakes them. */
  readonly handsOver: boolean;
  readonly #kinds = new Map<string, () => Kind | Promise<Kind>>();
  readonly #restListeners = new Set<(run: ListedRun) => void>();
  readonly #writes = new Sequencer<QueuedBatch>();
  readonly recent: RecentRuns;
  readonly isWorker: boolean;
  #isClosed = false;

  constructor({ role, store, clock, secrets, checkpointEvery, lanes = {} }: KernelOptions) {
    [this.store, this.clock, this.secrets, this.checkpointEvery] = [store, clock, secrets, checkpointEvery];
    this.handsOver = role === "detached" || (role !== undefined && store.backend.fleet !== undefined);
    this.isWorker = role === "worker";
    this.pruneLocks = new PruneLocks(store);
    this.recent = new RecentRuns(store);
    this.lanes = new Lanes({ store, clock, deliverMail: (id) => this.deliverMail(id) }, lanes);
    this.drivers = new Drivers({
      store,
      isWorker: this.isWorker,
      tellParent: (parent, result) => this.tellParent(parent, result),
      onLeave: (journal, isSound) => isSound && journal.isResting && this.recent.keep(journal),
      onRest: (journal) => this.#tellOfRest(journal),
    });
  }

  /** `load` runs when a run of the kind is met, so the kind's code need not be loaded before. */
  register(name: string, load: () => Kind | Promise<Kind>): void {
    this.#kinds.set(name, load);
  }

  /** Tells of each run that this process has driven, or has found with nothing to do. Returns what stops that. */
  onRest(listener: (run: ListedRun) => void): () => void {
    this.#restListeners.add(listener);
    return () => void this.#restListeners.delete(listener);
  }

  /** A run's kind, and its state now or after event `at`. The state is the caller's own. */
  async load(id: string, at?: number): Promise<LoadedRun> {
    const first = await firstEvent(this.store, id);
    const kind = await this.#kinds.get(kindName(first))?.();
    if (!kind) throw unknownKind(first);
    return { kind, ...(await load(this.store, kind, first, at)) };
  }

  /** As `load`, but it may use a recent state, which changes later. So `see` must copy what it keeps. `isBeforeRequest` saves that request its load. */
  async read<Seen>(
    id: string,
    see: (run: LoadedRun) => Seen,
    { isBeforeRequest = false } = {},
  ): Promise<Seen> {
    const recent = await this.recent.read(id, see);
    if (recent) return recent.seen;
    const run = await this.load(id);
    if (isBeforeRequest && !this.drivers.get(id)) this.recent.offer(id, run);
    return see(run);
  }

  /** Gets a request into the run's log, and lets the run go on. It throws the run's refusal. Requests keep their order. */
  async request(id: string, request: Request, options: RequestOptions = {}): Promise<Answer> {
    const envelope: Envelope = { request };
    const attempt = await this.#enqueue(id, envelope, options);
    if (attempt === "locked") return { events: [], active: this.activeRun(id), isDropped: true };
    if (envelope.outcome instanceof RefoldError) throw envelope.outcome;
    return { events: envelope.outcome ?? [], state: envelope.state, active: attempt.active };
  }

  /** Stores the run that `begin` has recorded, and drives it unless it is detached. With `locks`, `begin` runs under the run's lock. Undefined: the id is taken. */
  create(
    id: string,
    begin: () => Promise<Journal>,
    { detach = false, locks = false } = {},
  ): Promise<{ active?: ActiveRun } | undefined> {
    const goesOn = detach || this.handsOver ? "elsewhere" : "here";
    const attempt = async (): Promise<Attempt> => {
      this.#expectOpen();
      const unlock = locks ? await this.#tryLock(id) : undefined;
      if (locks && !unlock) return "locked";
      const journal = await unlockIfFails(begin(), unlock);
      const { fleet } = this.store.backend;
      if (fleet) journal.expect(fleet.expectNotCreating(id));
      return this.#finish(journal, goesOn, { unlock, isNew: true });
    };
    return this.#writes.add(id, async () => {
      // Whoever has the lock, or an open transaction, may be creating this very run.
      for (; ; await nextNotice(this.store, id, CREATE_POLL_MS)) {
        const created = await attempt().catch(unlessConflict);
        if (created && created !== "locked") return created;
        if ((await lastSeq(this.store, id)) > 0) return undefined;
      }
    });
  }

  /** Gets a run going on behalf of another. One that this process cannot drive is left for one that can. */
  async wake(id: string): Promise<void> {
    if (this.handsOver) return this.#handOver(id);
    await inNoScope(() => this.request(id, { kind: "wake" }, { unlessDriven: true })).catch(unlessRefused);
  }

  /** Only stores a request, for whoever drives the run next. It keeps its order among this process's requests. */
  async post(id: string, request: Request, transaction?: Transaction): Promise<void> {
    this.#expectOpen();
    const also = [noteFor(this, id, request)];
    if (transaction) return transaction.write(id, also);
    await this.#writes.add(id, () => this.store.append({ events: [], after: "", also }));
    this.store.announce({ kind: "posted", stream: id });
    await this.#handOver(id);
  }

  /** Sees to it that the run reads its mail, even if its driver is just leaving. It never fails, since a worker finds the mail too. */
  async deliverMail(id: string): Promise<void> {
    if (this.handsOver) return this.#handOver(id);
    await inNoScope(() => this.request(id, { kind: "wake" }, { drive: "if able" })).catch(() => {});
  }

  /** Doing this twice changes nothing. */
  async tellParent(parent: string, result: ChildResult): Promise<void> {
    await this.request(parent, { kind: "childFinished", ...result }, { drive: "if able" }).catch((error) => {
      if (codeOf(error) !== "run_not_found" && codeOf(error) !== "driver_silent") throw error;
    });
  }

  /** Runs `work` while no one drives the run. False: someone does. */
  async withLock(id: string, work: () => Promise<void>): Promise<boolean> {
    this.#expectOpen();
    const unlock = await this.#tryLock(id);
    if (unlock) await work().finally(unlock);
    return unlock !== undefined;
  }

  activeRun(id: string): ActiveRun | undefined {
    return this.drivers.get(id)?.active;
  }

  /** Whether every run here waits for time or for the outside. An effect counts as that after `patienceMs`. */
  isSettled(patienceMs: number): boolean {
    const { all, admission } = this.drivers;
    return (
      this.#writes.isIdle &&
      this.lanes.isSettled &&
      admission.isSettled &&
      all.every(({ driver }) => driver.isSettled(patienceMs))
    );
  }

  /** Resolves once this process holds nothing, not even the runs that its runs have woken. */
  async idle(): Promise<void> {
    while (!this.#writes.isIdle || !this.lanes.isSettled || this.drivers.all.length > 0)
      await Promise.allSettled([
        this.#writes.settled,
        this.lanes.settled(),
        ...this.drivers.all.map(({ active }) => active.done),
      ]);
  }

  /** Interrupts every run, and waits until each has come to rest. */
  close(why: "interrupted" | "lost" = "interrupted"): Promise<void> {
    this.#isClosed = true;
    this.recent.stop();
    this.drivers.close(why);
    return this.idle().finally(() => this.lanes.close());
  }

  /** Events that come together join one batch, and so share a commit. */
  #enqueue(id: string, envelope: Envelope, options: RequestOptions): Promise<Attempt> {
    const { kind } = envelope.request;
    const open = this.#writes.open(id);
    if (open?.done && open.kind === "send" && kind === "send") {
      open.envelopes.push(envelope);
      return open.done;
    }
    const batch: QueuedBatch = {
      ...options,
      isJob: options.isDue && this.isWorker,
      kind,
      envelopes: [envelope],
    };
    batch.done = this.#writes.add(id, () => this.#deliver(id, batch), batch);
    return batch.done;
  }

  /** A request goes to the run's driver here, or straight into the log, or to another process through the inbox. */
  async #deliver(id: string, batch: Batch): Promise<Attempt> {
    this.#expectOpen();
    const withoutLock = this.drivers.get(id) ? "locked" : await this.#record(id, batch).catch(unlessConflict);
    if (withoutLock && withoutLock !== "locked") return withoutLock;
    let attempt = await this.#recordUnderLock(id, batch);
    if (attempt !== "locked" || batch.unlessDriven) return attempt;
    await sendByInbox(this, id, batch.envelopes, async () => {
      attempt = await this.#recordUnderLock(id, batch);
      return attempt !== "locked";
    });
    return attempt === "locked" ? { active: this.activeRun(id) } : attempt;
  }

  async #recordUnderLock(id: string, batch: Batch): Promise<Attempt> {
    for (let conflicts = 0; conflicts < MOST_CONFLICTS; conflicts++) {
      this.#expectOpen();
      const { driver, active } = this.drivers.get(id) ?? {};
      if (driver && !driver.isLeaving) {
        // A batch that has been posted reaches the driver through the inbox.
        if (batch.unlessDriven || batch.envelopes[0]?.item !== undefined) return "locked";
        if (await driver.mailbox.take(() => batch.envelopes).catch(unlessConflict)) return { active };
      }
      await active?.done.catch(() => {});
      const unlock = await this.#tryLock(id);
      const attempt = unlock ? await this.#record(id, batch, unlock).catch(unlessConflict) : "locked";
      if (attempt) return attempt;
    }
    throw takenOver(id);
  }

  /**
   * With no lock, it trusts a recent state and reads no mail, since the commit fails if either was wrong.
   * That works only for a run at rest, and only if there is something to commit.
   */
  async #record(id: string, batch: Batch, unlock?: Release): Promise<Attempt> {
    // A wake on behalf of another run mostly finds a driver, and should not pay for a load.
    if (!unlock && batch.kind === "wake" && !batch.isDue) return "locked";
    const prepare = async (): Promise<[Journal, GoesOn] | undefined> => {
      const loaded =
        (await this.recent.take(id, { mustBeCurrent: unlock !== undefined })) ?? (await this.load(id));
      const journal = new Journal(this, loaded.kind, id, loaded);
      const isForWorkers = belongsToWorkers(this, journal, batch);
      let drives = false;
      if (unlock) {
        await journal.kind.hooks?.onLock?.(journal.state);
        drives = await recordBatch(journal, batch, await readMail(this.store, id), isForWorkers);
      } else {
        if (journal.isResting && journal.state.children.length === 0)
          drives = await recordBatch(journal, batch, [], isForWorkers).catch(unlessRefused);
        if (journal.isDurable) return void this.recent.keep(journal);
        journal.attach(expectNoMail(id));
      }
      if (!drives) return [journal, undefined];
      return [journal, journal.effects.length > 0 && (await isForWorkers()) ? "elsewhere" : "here"];
    };
    const prepared = await unlockIfFails(prepare(), unlock);
    return prepared ? this.#finish(...prepared, { unlock, isJob: batch.isJob }) : "locked";
  }

  /** Commits what the journal has, and starts a driver if there is work. It takes over the lock. */
  async #finish(
    journal: Journal,
    goesOn: GoesOn,
    { unlock, isJob, isNew }: { unlock?: Release; isJob?: boolean; isNew?: boolean },
  ): Promise<Attempt> {
    const { stream, kind, state } = journal;
    const hasWork = journal.effects.length > 0;
    const drives = hasWork && goesOn === "here";
    const lock = unlock ?? (drives ? await this.#tryLock(stream) : undefined);
    if (drives && !lock) return "locked";
    // The first effect's own commit can take the request along, unless something must come between them.
    const sharesCommit =
      drives && kind.sharesFirstCommit && !needsAdmission(journal) && state.children.length === 0;
    const commit = async (): Promise<void> => {
      if (drives && !needsAdmission(journal)) isNew ? journal.claim() : journal.takeUp({ byWorker: isJob });
      if (!sharesCommit) await journal.commit(hasWork ? "working" : "resting");
      if (isNew) await kind.hooks?.onLock?.(journal.state);
      // A crash may have cut its children short too. The run is still locked, so no one sees the family idle.
      if (goesOn && !state.pause) for (const child of state.children) await this.wake(child.run);
    };
    await unlockIfFails(commit(), lock);
    if (drives && lock) return { active: await this.#startDriver(journal, lock, sharesCommit) };
    if (journal.isResting) this.recent.keep(journal);
    await lock?.();
    if (hasWork && goesOn) await this.#handOver(stream);
    else if (goesOn === "here") this.#tellOfRest(journal);
    return {};
  }

  async #startDriver(journal: Journal, unlock: Release, sharesCommit = false): Promise<ActiveRun> {
    // The effects start in this turn of the event loop, and the first of them to commit takes the request along.
    if (sharesCommit) journal.firstCommit = new Promise(setImmediate).then(() => journal.commit());
    const active = this.drivers.start(journal, unlock);
    await journal.firstCommit?.catch(async (error) => {
      await active.done.catch(() => {});
      throw error;
    });
    return active;
  }

  /** The run's work is durable by now, so a failure only leaves it to the workers' next sweep. */
  async #handOver(id: string): Promise<void> {
    if (this.store.backend.fleet) await this.store.backend.fleet.enqueue(id).catch(() => {});
    else this.store.announce({ kind: "released", stream: id });
  }

  async #tryLock(id: string): Promise<Release | undefined> {
    const { store } = this;
    // Someone who only looks whether the run is locked can make one try fail.
    do {
      const release = await store.backend.tryHold(id);
      if (!release) continue;
      return async () => {
        await this.pruneLocks.release(id);
        await release();
        store.announce({ kind: "released", stream: id });
      };
    } while (!(await store.backend.isHeld(id)));
    return undefined;
  }

  #tellOfRest(journal: Journal): void {
    const { kind, state, stream } = journal;
    if (!needsAdmission(journal)) this.lanes.forget(stream);
    for (const listener of this.#restListeners) listener(kind.summary(state));
  }

  #expectOpen(): void {
    if (this.#isClosed) throw new RefoldError("engine_closed", "The engine is closed. Open another one.");
  }
}

function unlessConflict(error: unknown): undefined {
  if (codeOf(error) !== "conflict") throw error;
  return undefined;
}

function unlessRefused(error: unknown): false {
  if (!(error instanceof RefoldError)) throw error;
  return false;
}

function unlockIfFails<Result>(work: Promise<Result>, unlock: Release | undefined): Promise<Result> {
  return work.catch(async (error) => {
    await unlock?.();
    throw error;
  });
}
