import {
  createPostgresBackend,
  DelayedError,
  type Job,
  type PostgresConnectionOptions,
  type PostgresQueueBackend,
  Queue,
  Worker,
} from "bullmq";
import type pg from "pg";
import { QuietClient } from "./batch.js";
import { isContention, QUEUE_SCHEMA, type Server, SILENCE_MS } from "./server.js";
import { parametersOf, withParameters } from "./url.js";

const QUEUE = "refold-runs";
/** Its commits need no sync, since the sweep makes a lost job again from the log. */
const SET_UP = `SET search_path = ${QUEUE_SCHEMA}; SET synchronous_commit = off; SET idle_in_transaction_session_timeout = ${SILENCE_MS}`;
const STALLED_CHECK_MS = 500;
/** The log is the record, so a job leaves nothing behind. Its priority lets a job with none go first. */
const JOB = { removeOnComplete: true, removeOnFail: true, priority: 1 };

type Jobs = Queue<
  object,
  void,
  string,
  object,
  void,
  string,
  PostgresQueueBackend,
  PostgresConnectionOptions
>;

/** Works a run, for the nth time under this job. It may return the milliseconds after which to try again. */
export type Handler = (id: string, tries: number) => Promise<number | undefined>;

export interface Consumer {
  /** Takes no more jobs, and resolves once those in hand are done. */
  close(): Promise<void>;
}

/**
 * BullMQ's statements can deadlock with each other, and its next try or the sweep makes up for that. It also
 * fails to renew the lock of a job that has just ended. A job that was really lost is reported when its work ends.
 */
function isRoutine(error: Error): boolean {
  return isContention(error) || error.message.startsWith("could not renew lock");
}

/** BullMQ hands out runs. A job says only "look at this run": what there is to do is in the log. */
export class RunQueue {
  #queue: Promise<Jobs> | undefined;

  constructor(private readonly server: Server) {}

  /** A job that was put off comes forward, and one at work is followed by another. It makes one try. */
  async wake(id: string): Promise<void> {
    const deduplication = { id, keepLastIfActive: true, reschedule: true };
    await (await this.#ready()).add(id, {}, { ...JOB, deduplication });
  }

  /** Gives a job to each run that has none and that `needsOne`. Returns those runs. */
  async fillIn(ids: string[], needsOne: (id: string) => Promise<boolean>): Promise<string[]> {
    if (ids.length === 0) return [];
    const queue = await this.#ready();
    const jobs = await queue.getJobs(["waiting", "prioritized", "delayed", "active"]);
    const covered = new Set(jobs.map((job) => job?.name));
    const added: string[] = [];
    for (const id of ids) {
      if (covered.has(id) || !(await needsOne(id))) continue;
      await queue.add(id, {}, { ...JOB, deduplication: { id } });
      added.push(id);
    }
    return added;
  }

  hasWorkers(): Promise<boolean> {
    return this.server.persist(async () => (await (await this.#ready()).getWorkersCount()) > 0);
  }

  async consume(concurrency: number, handle: Handler, onError: (error: Error) => void): Promise<Consumer> {
    await this.server.persist(() => this.#ready());
    const process = async (job: Job, token?: string): Promise<void> => {
      const againInMs = await handle(job.name, job.attemptsStarted);
      if (againInMs === undefined) return;
      await job.moveToDelayed(Date.now() + againInMs, token);
      throw new DelayedError();
    };
    const options = {
      connection: this.#connection({ max: 4 }),
      concurrency,
      lockDuration: SILENCE_MS,
      lockRenewTime: SILENCE_MS / 4,
      stalledInterval: STALLED_CHECK_MS,
      // A run is not to blame for the workers that died under it.
      maxStalledCount: 2 ** 30,
      runRetryDelay: 500,
      drainDelay: 1,
    };
    const worker = new Worker(QUEUE, process, options, createPostgresBackend);
    worker.on("error", (error) => isRoutine(error) || onError(error));
    // A lost worker's jobs come back at the end of the line, and their runs must not wait for the whole backlog.
    worker.on("stalled", (id) => this.#putFirst(id).catch(onError));
    await worker.waitUntilReady();
    return { close: () => worker.close() };
  }

  async close(): Promise<void> {
    await this.#queue?.then((queue) => queue.close()).catch(() => {});
  }

  async #putFirst(jobId: string): Promise<void> {
    const job = await (await this.#ready()).getJob(jobId);
    await job?.changePriority({ priority: 0 });
  }

  /**
   * BullMQ sends its `search_path` in the start-up parameter `options`, which PgBouncer refuses. The
   * URL's own `options` take its place, even if empty, and each connection is set up once it is made.
   */
  #connection(more: { max: number; migrate?: boolean }): PostgresConnectionOptions {
    const { server } = this;
    const url = server.config.connectionString;
    return {
      ...server.config,
      connectionString: withParameters(url, { options: parametersOf(url).get("options") ?? "" }),
      onConnect: (client: pg.Client) => server.promptly(client, () => client.query(SET_UP)),
      query_timeout: 30_000,
      Client: QuietClient,
      schema: QUEUE_SCHEMA,
      ...more,
    };
  }

  /** A queue whose first connection failed never tries again, so it is replaced. */
  #ready(): Promise<Jobs> {
    this.#queue ??= (async (): Promise<Jobs> => {
      const options = { connection: this.#connection({ max: 2, migrate: true }) };
      const queue: Jobs = new Queue(QUEUE, options, createPostgresBackend);
      queue.on("error", () => {});
      try {
        await queue.waitUntilReady();
        return queue;
      } catch (error) {
        this.#queue = undefined;
        await queue.close().catch(() => {});
        throw error;
      }
    })();
    return this.#queue;
  }
}
