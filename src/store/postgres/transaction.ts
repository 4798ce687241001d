/** Writes to the store inside an application's own transaction, so that both commit or neither does. */

import pLimit, { type LimitFunction } from "p-limit";
import { codeOf, RefoldError } from "../../base/errors.js";
import { type Row, type Statement, sql } from "../backend.js";
import { putsContent } from "../content.js";
import { insertEvents } from "../events.js";
import { NO_TABLE } from "../schema.js";
import type { Commit, Store } from "../store.js";
import { APPLICATION, holdOf, holdOffSweeps, submitter } from "../sweep.js";
import { creating, onLock } from "./holds.js";
import { notifying } from "./notices.js";
import { SCHEMA } from "./server.js";

/** A connection to the store's database with a transaction open, such as a `pg` client after `BEGIN`. */
export interface TransactionClient {
  query(text: string, values: unknown[]): Promise<{ rows: object[] }>;
}

/** The search path is the application's, and changing it could hide a table of its own. */
const TABLES = /\b(?<=(?:FROM|INTO) )(?=(?:events|runs|inbox|checkpoints)\b)/g;
const NO_TRANSACTION = "25P01";
const DUPLICATE_KEY = "23505";

/** Savepoints nest, so writes through one client take turns. */
const turns = new WeakMap<TransactionClient, LimitFunction>();

export class Transaction {
  constructor(
    private readonly store: Store,
    private readonly client: TransactionClient,
  ) {}

  query(statement: Statement): Promise<Row[]> {
    return this.#inSavepoint(() => this.#send(statement));
  }

  /** Tells the workers of the run once the application has committed. */
  async write(run: string, statements: Statement[]): Promise<void> {
    const notices = (["posted", "committed"] as const).map((kind) => ({ kind, stream: run }));
    await this.#inSavepoint(async () => {
      for (const statement of [...statements, notifying(notices)]) await this.#send(statement);
    });
  }

  /** Stores a run's first commit. False: its id is taken. */
  async create(run: string, commit: Commit): Promise<boolean> {
    const { store } = this;
    // All runs of a machine share its chart's row, which must not stay locked for as long as the application likes.
    const release = await holdOffSweeps(store, submitter());
    try {
      await this.query(
        onLock("SELECT pg_advisory_xact_lock_shared($1::integer, $2::integer)", holdOf(APPLICATION)),
      );
      if (!(await store.backend.isHeld(holdOf(APPLICATION)))) throw otherDatabase();
      await store.backend.run(commit.also.filter(putsContent));
    } finally {
      await release();
    }
    try {
      await this.write(run, [
        onLock("SELECT pg_advisory_xact_lock($1::integer, $2::integer)", creating(run)),
        ...insertEvents([commit]),
        ...commit.also.filter((one) => !putsContent(one)),
      ]);
      return true;
    } catch (error) {
      if (codeOf(error) !== DUPLICATE_KEY) throw error;
      return false;
    }
  }

  async #send({ text, values = [] }: Statement): Promise<Row[]> {
    const { rows } = await this.client.query(text.replace(TABLES, `${SCHEMA}.`), values);
    return rows.map((row) => Object.values(row));
  }

  /** A failed statement would otherwise abort the application's whole transaction. */
  #inSavepoint<Result>(work: () => Promise<Result>): Promise<Result> {
    const inTurn = turns.get(this.client) ?? pLimit(1);
    turns.set(this.client, inTurn);
    return inTurn(async () => {
      await this.#send(sql("SAVEPOINT refold")).catch((error) => {
        if (codeOf(error) !== NO_TRANSACTION) throw error;
        throw new RefoldError(
          "invalid_input",
          "The transaction's client has none open. Give one client after BEGIN, and not a pool.",
        );
      });
      try {
        return await work();
      } catch (error) {
        await this.#send(sql("ROLLBACK TO refold"));
        throw codeOf(error) === NO_TABLE ? otherDatabase() : error;
      } finally {
        await this.#send(sql("RELEASE refold"));
      }
    });
  }
}

function otherDatabase(): RefoldError {
  return new RefoldError(
    "invalid_input",
    "The transaction is on another database than the store. Give both the same one.",
  );
}
