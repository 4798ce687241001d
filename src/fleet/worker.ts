import { setTimeout as sleep } from "node:timers/promises";
import { tidyWorkspaces } from "../engine/relocate.js";
import type { Runtime } from "../engine/runtime.js";
import { codeOf } from "../errors.js";
import { whyParked } from "../state/waiting.js";
import type { PostgresBackend } from "../store/postgres/index.js";
import type { RunQueue } from "../store/postgres/queue.js";
import { idsWithWork, readRun } from "../store/runs.js";
import { errorField, type Log } from "./log.js";

const SWEEP_MS = 1000;
const TIDY_MS = 30_000;
/** However long the backlog, a chore takes at most one part in this many of the time. */
const CHORE_SHARE = 10;
const SWEEPER = "$sweeper";

/** How long a job is put off at first and at most. Whoever makes way for a run brings its job forward. */
const PUT_OFF_MS = {
  held: [100, 500],
  blocked: [100, 1000],
  stuck: [1000, 30_000],
  failed: [1000, 60_000],
} as const;

export interface Worker {
  /** Takes no more runs, and resolves once it drives none. Whatever it has not finished goes to other workers. */
  drain(seconds: number): Promise<void>;
}

/** Drives the runs that the queue hands out, until it is drained. */
export async function startWorker(runtime: Runtime, concurrency: number, log: Log): Promise<Worker> {
  const backend = runtime.store.backend as PostgresBackend;
  const { drivers } = runtime;
  runtime.dispatch = backend.fleet.enqueue;
  runtime.waitsInLine = false;
  const complain = quietly(log);
  const queue = await backend.queue();
  const consumer = await queue.consume(
    concurrency,
    async (id, tries) => {
      const setback = await work(runtime, id, log);
      if (!setback) return undefined;
      const [firstMs, longestMs] = PUT_OFF_MS[setback];
      return Math.min(firstMs * 2 ** (tries - 1), longestMs);
    },
    (error) => complain("queue error", error),
  );

  const stopping = new AbortController();
  const every = async (ms: number, failure: string, chore: () => Promise<void>): Promise<void> => {
    while (!stopping.signal.aborted) {
      const began = performance.now();
      await chore().catch((error) => stopping.signal.aborted || complain(failure, error));
      // A chore that sat out an outage was not slow, and is needed soon.
      const pauseMs = Math.min(Math.max(ms, (performance.now() - began) * CHORE_SHARE), ms * 5);
      await sleep(pauseMs, undefined, { signal: stopping.signal }).catch(() => {});
    }
  };
  void every(SWEEP_MS, "sweep failed", () => sweep(runtime, queue, log));
  void every(TIDY_MS, "tidying failed", () => tidyWorkspaces(runtime, backend.fleet));
  backend.fleet.onLapse(({ name, regained }) => log("warn", "hold lapsed", { hold: name, regained }));

  return {
    async drain(seconds) {
      stopping.abort();
      // A move costs a rebuilt workspace, so short runs get the time to end here.
      const handOver = (): void => {
        log("info", "handing over");
        drivers.windDown();
      };
      const timers = [
        setTimeout(handOver, seconds * 500),
        setTimeout(() => void drivers.close("lost"), seconds * 1000),
      ];
      await consumer.close();
      await drivers.close("lost");
      for (const timer of timers) clearTimeout(timer);
    },
  };
}

/** Says why the job should be tried again, if it should. */
async function work(runtime: Runtime, id: string, log: Log): Promise<keyof typeof PUT_OFF_MS | undefined> {
  const { store, clock, drivers } = runtime;
  const began = performance.now();
  try {
    const before = await readRun(store, id);
    if (!before) return undefined;
    // A job can be a leftover, so it ends no wait but a timer that is due.
    const isDue = before.waitingFor.some(({ until }) => until !== undefined && until <= clock.now());
    const request = isDue
      ? ({ kind: "resume", by: "worker", changes: {}, unattended: true } as const)
      : undefined;
    const shift = await drivers.take(id, { request, work: "all", here: true });
    if (!shift) return "held";
    if (await shift.done) return "blocked";
    const after = await readRun(store, id);
    if (JSON.stringify(after) !== JSON.stringify(before))
      log("info", "run driven", {
        run: id,
        status: after?.status,
        durationMs: Math.round(performance.now() - began),
      });
    if (whyParked(after) && !whyParked(before))
      log("error", "run parked", { run: id, reason: whyParked(after) });
    if (after?.status === "queued") return "stuck";
    return after?.status === "running" ? "held" : undefined;
  } catch (error) {
    if (codeOf(error) === "run_not_found") return undefined;
    if (codeOf(error) === "engine_closed") return "held";
    const isTaken = codeOf(error) === "conflict";
    log(isTaken ? "warn" : "error", isTaken ? "run taken over" : "run cannot go on", {
      run: id,
      ...errorField(error),
    });
    return isTaken ? "held" : "failed";
  }
}

/** Finds work that has no job: after a crash between an append and its enqueue, an import, or a timer. */
async function sweep({ store, clock }: Runtime, queue: RunQueue, log: Log): Promise<void> {
  const release = await store.backend.tryHold(SWEEPER);
  if (!release) return;
  try {
    const ids = await idsWithWork(store, clock.now());
    const found = await queue.fillIn(ids, async (id) => !(await store.backend.isHeld(id)));
    if (found.length > 0) log("info", "runs swept up", { runs: found.slice(0, 20), count: found.length });
  } finally {
    await release();
  }
}

/** An outage raises the same error many times a second. */
function quietly(log: Log): (message: string, error: unknown) => void {
  const lastAt = new Map<string, number>();
  return (message, error) => {
    if (performance.now() - (lastAt.get(message) ?? Number.NEGATIVE_INFINITY) < 5000) return;
    lastAt.set(message, performance.now());
    log("warn", message, errorField(error));
  };
}
