import type { RunResult } from "../agent/result.js";
import { copyJson } from "../base/json.js";
import { expectKeys } from "../base/options.js";
import type { ActiveRun } from "../kernel/drivers.js";
import { noSuchRun } from "../kernel/ids.js";
import type { MachineResult } from "../machine/result.js";
import { showAtRest } from "../machine/show.js";
import { isBusy } from "../runs/activity.js";
import { outcomeAt } from "../runs/outcome.js";
import type { RunRow } from "../runs/result.js";
import { kindOf } from "../runs/runtime.js";
import type { Notice } from "../store/backend.js";
import type { StoredEvent } from "../store/chain.js";
import { lastSeq, readEvents } from "../store/events.js";
import { readRun } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { Watch } from "../store/watch.js";
import { decode, type RunEvent } from "./events.js";
import type { Core } from "./runtime.js";
import type { StreamPart } from "./stream.js";

/** Which events to give, and for how long. */
export interface EventsOptions {
  /** Go on through waits and interruptions, until the run ends. */
  follow?: boolean;
  /** Start after this `seq`. */
  after?: number;
  /** Ends the iteration, and leaves the run alone. */
  signal?: AbortSignal;
}

/** How long to wait for a result. */
export interface ResultOptions {
  /** Go on through waits and interruptions, until the run ends. */
  follow?: boolean;
  /** With `follow`: ends the wait with the signal's reason, and leaves the run alone. */
  signal?: AbortSignal;
}

/** A run, whichever process drives it. `Result` is an agent's unless the run is a `MachineRun`. */
export interface Run<Output = unknown, Result = RunResult<Output>> {
  /** The `id` that it was started with, or a random one. */
  readonly id: string;
  /** The run's events from its first, until it ends or waits. Each is durable before it is shown. */
  events(options?: EventsOptions): AsyncIterable<RunEvent>;
  /** The same events, with text, reasoning and progress between them as they happen. A late listener first gets the reply so far. */
  stream(options?: EventsOptions): AsyncIterable<StreamPart>;
  /** Settles when the run ends, waits, or has no driver. A run that failed is a result, not a rejection. */
  result(options?: ResultOptions): Promise<Result>;
  /** As `result`, but it settles at `run.finalized`, before analysis. */
  outcome(): Promise<Result>;
  /** Where the run stands now, or stood after event `at`. It never waits. */
  show(options?: { at?: number }): Promise<Result>;
}

/** A machine that this process drives mostly comes to rest sooner, and then its result needs few queries. */
const FIRST_WAIT_MS = 250;

function mayHaveStopped(notice: Notice): boolean {
  if (notice.kind !== "appended") return notice.kind !== "posted";
  const stops = ({ type, data }: StoredEvent): boolean =>
    type === "approval.requested" || type === "machine.failed" || data.includes('"step":{"failed"');
  return notice.events?.some(stops) ?? false;
}

export function runHandle<Output>(runtime: Core, id: string, active?: ActiveRun): Run<Output> {
  const { store } = runtime;
  const show = async (options?: { at?: number }): Promise<RunResult<Output>> =>
    showRun(runtime, id, expectKeys(options, ["at"]).at) as Promise<RunResult<Output>>;
  const isGoing = async (): Promise<boolean> =>
    (await isBusy(runtime, id)) && !(await restsWithDriver(store, id));
  /** It throws what broke off this engine's work on the run. */
  const rethrow = async (): Promise<void> => {
    if (!(await store.backend.isHeld(id))) await active?.done;
  };

  async function* events(options?: EventsOptions): AsyncGenerator<RunEvent> {
    const { follow, after = 0, signal } = expectKeys(options, ["follow", "after", "signal"]);
    const needsDriver = !follow || active !== undefined;
    const watch = new Watch(
      store,
      [id],
      ({ kind }) => kind === "appended" || (needsDriver && kind !== "posted"),
    );
    try {
      // From the event before, since that one may have been the last.
      for (let seq = Math.max(0, after - 1); !signal?.aborted; ) {
        // Asked first, so that the read below takes in all that a driver which has left wrote.
        const driven = needsDriver && (await isGoing());
        const known = seq;
        let hasEnded = false;
        for await (const stored of readEvents(store, id, { after: seq })) {
          seq = stored.seq;
          if (seq > after) yield decode(stored);
          if (signal?.aborted) return;
          // A retried log goes on after a run.ended.
          hasEnded = stored.type === "run.ended";
        }
        if (hasEnded) return;
        if (!driven) {
          if (active) await rethrow();
          if (!follow) return;
          if (seq === known && (await lastSeq(store, id)) === 0) throw noSuchRun(id);
        }
        await watch.until({ run: id, after: seq, isGoing: driven ? isGoing : undefined }, signal);
      }
    } finally {
      watch.stop();
    }
  }

  return {
    id,
    events,
    async *stream(options = {}) {
      const { streamOf } = await import("./stream.js");
      yield* streamOf(store, id, options, (signal) => events({ ...options, signal }));
    },
    show,
    async result(options) {
      const { follow, signal } = expectKeys(options, ["follow", "signal"]);
      if (follow) {
        for await (const _event of events({ follow, signal, after: await lastSeq(store, id) }));
        signal?.throwIfAborted();
      }
      const watch = new Watch(store, [id], mayHaveStopped);
      try {
        const own = runtime.kernel.drivers.get(id);
        const isOwnMachine = own?.driver.journal.kind === runtime.machineKind;
        if (isOwnMachine && !own.driver.isIdle) await watch.next(FIRST_WAIT_MS);
        const rested = await showAtRest(runtime, id, isOwnMachine);
        if (rested) return rested as never;
        while (await isGoing()) await watch.until({ run: id, isGoing });
        await rethrow();
      } finally {
        watch.stop();
      }
      const total = active?.total as RunResult<Output> | undefined;
      // A run that did not succeed may have been retried since.
      return total?.status === "success" ? (copyJson(total) as RunResult<Output>) : show();
    },
    async outcome() {
      const after = await lastSeq(store, id);
      if (!(await outcomeAt(store, id, after))) {
        for await (const event of events({ after })) if (event.type === "run.finalized") break;
      }
      return show();
    },
  };
}

/**
 * The run has stopped though its driver stays: it or its child waits under an outside harness or with a listener,
 * or a machine has failed with calls in flight.
 */
async function restsWithDriver(store: Store, id: string, isChild = false): Promise<boolean> {
  const run = (await readRun(store, id)) as RunRow | undefined;
  if (!isChild && run?.machine && run.status === "failed" && !run.ended)
    return run.waitingFor.every(({ kind }) => kind !== "delivery");
  for (const { live, runId } of run?.waitingFor ?? [])
    if (live || (runId !== undefined && (await restsWithDriver(store, runId, true)))) return true;
  return false;
}

/** Where a run of either kind stands now, or stood after event `at`. */
export async function showRun(runtime: Core, id: string, at?: number): Promise<RunResult | MachineResult> {
  return (await kindOf(runtime, id)).show(id, at) as Promise<RunResult | MachineResult>;
}
