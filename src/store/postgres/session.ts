import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type pg from "pg";
import { type Backend, type Row, type Statement, sql } from "../backend.js";
import { QuietClient, runBatch } from "./batch.js";
import { RETRY_MS, type Server, SILENCE_MS } from "./server.js";

const PING_MS = 1000;

export interface SessionHooks {
  /** Puts back what the session is for, on each new connection and before anything else runs on it. */
  restore(run: Backend["run"], client: pg.Client): Promise<void>;
  onLost?(): void;
}

/**
 * One lasting connection, for what PostgreSQL ties to a session: locks and LISTEN. The server ends it
 * when the pings stop, as they do when this process is paused or its machine is gone.
 */
export class Session {
  #client: pg.Client | undefined;
  readonly #inTurn = pLimit(1);
  #timer: NodeJS.Timeout | undefined;
  #silentPings = 0;

  constructor(
    private readonly server: Server,
    private readonly hooks: SessionHooks,
  ) {}

  get isUp(): boolean {
    return this.#client !== undefined;
  }

  /** Throws if the first connection fails. Later ones are made in the background. */
  async open(): Promise<void> {
    await this.#connect();
    this.#timer ??= setInterval(() => this.#ping(), PING_MS).unref();
  }

  /** Gives `work` the connection to itself. It fails at once while there is none. */
  use<T>(work: (run: Backend["run"]) => Promise<T>): Promise<T> {
    return this.#inTurn(() => {
      const client = this.#client;
      if (!client) throw new Error("the connection is lost");
      return work((statements) => runBatch(client, statements));
    });
  }

  run(statements: Statement[]): Promise<Row[][]> {
    return this.use((run) => run(statements));
  }

  async close(): Promise<void> {
    await this.#inTurn(() => {});
    clearInterval(this.#timer);
    await this.#client?.end();
  }

  async #connect(): Promise<void> {
    const client = new QuietClient(this.server.config);
    const run: Backend["run"] = (statements) => runBatch(client, statements);
    client.on("end", () => void this.#reconnect(client));
    try {
      await client.connect();
      await this.server.promptly(client, () => run(this.server.setUp({ idle_session_timeout: SILENCE_MS })));
      await this.#inTurn(async () => {
        if (this.server.isClosed) return client.end();
        await this.hooks.restore(run, client);
        this.#client = client;
        this.#silentPings = 0;
      });
    } catch (error) {
      client.connection.stream.destroy();
      throw error;
    }
  }

  async #reconnect(lost: pg.Client): Promise<void> {
    if (this.#client !== lost) return;
    this.#client = undefined;
    this.hooks.onLost?.();
    while (!this.server.isClosed && !this.#client) await this.#connect().catch(() => sleep(RETRY_MS));
  }

  /** Counted in pings and not in time, so that a pause of this process is not blamed on the server. */
  #ping(): void {
    if (!this.#client) return;
    if (this.#silentPings++ === 0) {
      const heard = (): void => {
        this.#silentPings = 0;
      };
      this.run([sql("SELECT 1")]).then(heard, heard);
    } else if (this.#silentPings * PING_MS > SILENCE_MS) {
      this.#client.connection.stream.destroy();
    }
  }
}
