/** Records a batch of requests for a run that no one drives. */

import { RefoldError } from "../base/errors.js";
import { once } from "../base/once.js";
import { readEvent } from "../store/events.js";
import type { Store } from "../store/store.js";
import { keepsCrashing, needsAdmission } from "./admission.js";
import type { Journal } from "./journal.js";
import type { Request } from "./kind.js";
import { apply, type Envelope, lookInto } from "./requests.js";

/** A child that is not stored this long after it was spawned was lost in a crash, or has been deleted. */
export const LAUNCH_MS = 60_000;

export interface RequestOptions {
  /** Whether the run goes on afterwards. By default it does, and a process that cannot drive it refuses the request. */
  drive?: boolean | "if able";
  /** Drops the request if the run has a driver. */
  unlessDriven?: boolean;
  /** A scheduler has found the run due. */
  isDue?: boolean;
}

export interface Batch extends RequestOptions {
  envelopes: Envelope[];
  /** The kind of all its requests. */
  kind: string;
  /** A worker has taken the run up for itself. */
  isJob?: boolean;
}

/** Returns whether the run is to go on. */
export async function recordBatch(
  journal: Journal,
  batch: Batch,
  mail: Envelope[],
  isForWorkers: () => Promise<boolean>,
): Promise<boolean> {
  const { kind } = journal;
  if (batch.kind === "wake" && mail.length === 0 && keepsCrashing(journal)) {
    journal.record("run.parked", { crashes: journal.state.stalls });
    return false;
  }
  const drives = await isDrivable(journal, batch, isForWorkers);
  // Mail that sets the run going is left for a process that will drive it.
  const isTaken = ({ item, request }: Envelope): boolean =>
    drives || batch.envelopes.some((own) => own.item === item) || kind.hooks?.isMessage?.(request) === true;
  const all = [...mail.filter(isTaken), ...batch.envelopes.filter(({ item }) => item === undefined)];
  if (drives) all.push(...(await lostChildren(journal)));
  const findings = await lookInto(journal, all);

  // A run that was cut short may still have a driver that has lost its lock, so a claim comes first.
  let needsClaim = !journal.isResting;
  const claim = (): void => {
    if (needsClaim) journal.claim({ drives: drives && !needsAdmission(journal), byWorker: batch.isJob });
    needsClaim = false;
  };
  const isHeldBack = journal.state.pause !== undefined && ["wake", "resume"].includes(batch.kind);
  const fireTimers = (by?: number): void => {
    if (!drives || isHeldBack || !journal.isOverdue(by)) return;
    claim();
    journal.fireTimers(by);
  };
  for (const envelope of all) {
    const { kind: asked, postedAt } = envelope.request;
    const { seq } = journal.state;
    // Overdue timers come before a later request. A resume does what they would, and a cancel makes them pointless.
    if (postedAt !== undefined || (batch.kind !== "resume" && batch.kind !== "cancel")) fireTimers(postedAt);
    apply(journal, envelope, findings, claim);
    if (asked === "resume" && journal.state.seq === seq) fireTimers();
  }
  const isRefused = batch.envelopes.every(({ outcome }) => outcome instanceof RefoldError);
  return drives && !(isRefused && journal.isDurable);
}

/** It throws if the batch needs a driver and this process cannot be one. Any process can end a run. */
async function isDrivable(
  { kind, state, hasEnded }: Journal,
  batch: Batch,
  isForWorkers: () => Promise<boolean>,
): Promise<boolean> {
  const staysEnded = hasEnded && batch.kind !== "retry";
  if (batch.drive === false || batch.kind === "cancel" || staysEnded) return batch.drive !== false;
  try {
    await kind.hooks?.checkDrivable?.(state, batch.envelopes[0]?.request);
    return true;
  } catch (error) {
    if (await isForWorkers()) return true;
    if (batch.drive === "if able" && error instanceof RefoldError) return false;
    throw error;
  }
}

/** A waiting parent is told of each child that will never report. One that has work left may yet create the child. */
async function lostChildren({ kind, state, store, clock, isResting }: Journal): Promise<Envelope[]> {
  const lost: Request[] = [];
  for (const { run, at } of isResting && !state.pause && !state.isParked ? state.children : []) {
    if (clock.now() - at > LAUNCH_MS && !(await readEvent(store, run, 1)))
      lost.push({ ...(kind.lostChild?.(run) ?? { run, status: "cancelled" }), kind: "childFinished" });
  }
  return lost.map((request) => ({ request }));
}

/**
 * While any worker lives, the workers drive a run that was queued for them, that one of them has
 * driven, or that needs another machine. A run that a person drives here stays here.
 * The answer may cost a query, so it comes as a function.
 */
export function belongsToWorkers(
  { store, handsOver }: { store: Store; handsOver: boolean },
  journal: Journal,
  { isJob }: Batch,
): () => Promise<boolean> {
  const { fleet } = store.backend;
  const isQueued = journal.state.run.epoch === 0 && !journal.wasResting;
  return once(async () => {
    if (isJob || handsOver || !fleet) return !isJob && handsOver;
    const { kind, state } = journal;
    return (
      (isQueued || state.run.hadWorker || kind.hooks?.isElsewhere?.(state) === true) && fleet.hasWorkers()
    );
  });
}
