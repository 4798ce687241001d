/** The two ways in which a run comes to be. */

import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { RefoldError } from "../base/errors.js";
import type { Statement } from "../store/backend.js";
import { sha256 } from "../store/chain.js";
import { putContent } from "../store/content.js";
import { copyEvents, lastSeq } from "../store/events.js";
import type { Transaction } from "../store/postgres/transaction.js";
import type { ActiveRun } from "./drivers.js";
import { type Draft, FORMAT_VERSION } from "./events.js";
import type { KernelState } from "./fold.js";
import { Journal } from "./journal.js";
import type { Kernel } from "./kernel.js";
import type { Kind } from "./kind.js";
import type { Loaded } from "./load.js";

/** Every run of a machine stores the same definitions, and those that share a commit do so once. */
const stored = new LRUCache<string, { digest: string; statement: Statement }>({
  max: 200,
  memoMethod: (json) => ({ digest: sha256(json), statement: putContent(sha256(json), json) }),
});

export interface NewRun<State extends KernelState, Event extends Draft> {
  id: string;
  /** The state before the first event. */
  initial: State;
  /** What the fold needs and code may change, such as a machine's chart. Each is stored with the run. */
  definitions?: Record<string, string>;
  /** The kind's own fields of `run.started`, its `kind` among them. A parent is named by `ties.parent.run`. */
  started?: object;
  /** Only store the run, for someone else to drive. */
  detach?: boolean;
  /** The run is stored in this transaction of the application's, and so is detached. */
  transaction?: Transaction;
  /** Adds to the first commit. */
  prepare?(journal: Journal<State, Event>): void | Promise<void>;
}

/** Stores a run, and drives it unless it is detached. Undefined: the id is taken. */
export function createRun<State extends KernelState, Event extends Draft>(
  kernel: Kernel,
  kind: Kind<State, Event>,
  {
    id,
    initial,
    definitions = {},
    started,
    transaction,
    detach = transaction !== undefined,
    prepare,
  }: NewRun<State, Event>,
): Promise<{ active?: ActiveRun } | undefined> {
  const begin = async (): Promise<Journal> => {
    const journal = new Journal(kernel, kind, id, { state: initial, hash: "", checkpointSeq: 0 });
    const machines = Object.fromEntries(
      Object.entries(definitions).map(([name, json]) => {
        const { digest, statement } = stored.memo(json);
        journal.attach(statement);
        return [name, digest];
      }),
    );
    const forWorkers = kernel.handsOver || (detach && kernel.store.backend.fleet !== undefined) || undefined;
    const data = { format: FORMAT_VERSION, machines, id, uid: randomUUID(), forWorkers, ...started };
    journal.recordAll([{ type: "run.started", data } as Draft as Event]);
    await prepare?.(journal);
    return journal;
  };
  if (transaction)
    return begin().then(async (journal) =>
      (await transaction.create(id, journal.takeCommit())) ? {} : undefined,
    );
  return kernel.create(id, begin, { detach, locks: kind.hooks?.onLock !== undefined });
}

export interface Fork<State extends KernelState, Event extends Draft> {
  id: string;
  parent: string;
  /** The parent as of the last event to copy. */
  prefix: Loaded<State>;
  /** The kind's own fields of `run.forked`. */
  forked?: object;
  detach?: boolean;
  /** Adds to the first commit, before the kind settles what was open. */
  prepare?(journal: Journal<State, Event>): void;
}

export async function checkUnused({ store }: Kernel, id: string): Promise<void> {
  if ((await lastSeq(store, id)) > 0) throw forkIdTaken(id);
}

function forkIdTaken(id: string): RefoldError {
  return new RefoldError("id_conflict", `Run ${id} exists. Choose another id for the fork.`);
}

/** Starts a run whose log begins as a copy of another's. */
export async function forkRun<State extends KernelState, Event extends Draft>(
  kernel: Kernel,
  kind: Kind<State, Event>,
  { id, parent, prefix, forked, detach, prepare }: Fork<State, Event>,
): Promise<ActiveRun | undefined> {
  const begin = async (): Promise<Journal> => {
    await checkUnused(kernel, id);
    // In one commit, so that no crash leaves a copy that takes itself for the parent.
    const copy = copyEvents(parent, id, prefix.state.seq);
    const journal = new Journal(kernel, kind, id, { ...prefix, checkpointSeq: 0 }, copy);
    journal.recordAll([
      { type: "run.forked", data: { id, uid: randomUUID(), parent, ...forked } } as Draft as Event,
    ]);
    prepare?.(journal);
    journal.recordAll(kind.onFork?.(journal.state) ?? []);
    return journal;
  };
  const created = await kernel.create(id, begin, { detach, locks: true });
  if (!created) throw forkIdTaken(id);
  return created.active;
}
