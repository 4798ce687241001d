/**
 * events       the truth: one row an event, dense in seq and chained by hash within a stream.
 *              A run's stream is named by its id. Streams that outlive runs start with `$`.
 * content      bytes that events name by SHA-256: machine definitions, long outputs, snapshots.
 * inbox        what others ask of a run, until its driver answers.
 * runs         a projection, for lists. It is written in the same commit as the events, unless only
 *              the count of steps has changed: readers add the steps after its seq.
 *              Its tags are the run's labels and session, as `name="value"`. It is `untrusted` from an import
 *              until someone consents to it. `states` has its innermost states, one a line, and `entered` when it
 *              entered each active state. Rows of schema 2 lack both until they are first needed.
 * turns        the line of each lane. See lanes.ts.
 * checkpoints  a cache of each run's fold.
 * schedules    for each schedule, the time up to which it has been dealt with, and its last known timing.
 *
 * A released migration never changes. Add one.
 */
import { codeOf, RefoldError } from "../base/errors.js";
import { type Backend, type Statement, sql } from "./backend.js";

/** A run's id and the key that an event starts with. A query must spell both just so, to use the index. */
export const SENT_KEY = String.raw`(stream || ' ' || substring(left(data, 2000) from '^\{"key":("(?:[^"\\]|\\.)*")'))`;

export const HAS_KEY = "type IN ('event.sent', 'event.deferred')";

/** A run with a wait that a person can end. A query must spell it just so, to use the index. */
export const ASKS_A_PERSON =
  "NOT ended AND waits ~ 'approval|unknown|client|question|fallback|budget|provider|delivery|crashes|paused'";

const NAME = 'text COLLATE "C"';

/**
 * ANALYZE copies sample values into pg_stats, where they would outlast an erasure. Giving a column the type that it
 * has drops its samples without a rewrite of the table, and a target of 0 takes no more.
 */
function withoutStatistics(table: string, types: Record<string, string>): string[] {
  const each = (change: (type: string) => string): string =>
    `ALTER TABLE ${table} ${Object.entries(types)
      .map(([column, type]) => `ALTER ${column} ${change(type)}`)
      .join(", ")}`;
  return [each((type) => `TYPE ${type}`), each(() => "SET STATISTICS 0")];
}

const MIGRATIONS: string[][] = [
  [
    // JSON is kept as text: jsonb refuses NUL and lone surrogates, and reorders keys.
    `CREATE TABLE events (
      at bigint NOT NULL,
      seq integer NOT NULL,
      stream text COLLATE "C" NOT NULL,
      type text NOT NULL,
      state text NOT NULL,
      hash bytea NOT NULL,
      data text NOT NULL,
      PRIMARY KEY (stream, seq)
    ) WITH (toast_tuple_target = 8160)`,
    `CREATE TABLE content (digest text COLLATE "C" PRIMARY KEY, deflated bytea NOT NULL)`,
    "ALTER TABLE content ALTER deflated SET STORAGE EXTERNAL",
    `CREATE TABLE inbox (
      id text COLLATE "C" PRIMARY KEY,
      position bigint GENERATED ALWAYS AS IDENTITY,
      stream text COLLATE "C" NOT NULL,
      item text NOT NULL,
      answer text
    )`,
    "CREATE INDEX inbox_by_stream ON inbox (stream, position)",
    `CREATE TABLE runs (
      id text COLLATE "C" PRIMARY KEY,
      started_at bigint NOT NULL,
      status text NOT NULL,
      ended boolean NOT NULL,
      wake_at bigint,
      seq integer NOT NULL,
      search text NOT NULL,
      summary text NOT NULL
    ) WITH (fillfactor = 70)`,
    "CREATE INDEX runs_by_age ON runs (started_at, id)",
    "CREATE INDEX runs_open ON runs (started_at, id) WHERE NOT ended",
    `CREATE TABLE checkpoints (
      stream text COLLATE "C" PRIMARY KEY,
      seq integer NOT NULL,
      hash text NOT NULL,
      build text NOT NULL,
      deflated bytea NOT NULL
    )`,
    "ALTER TABLE checkpoints ALTER deflated SET STORAGE EXTERNAL",
  ],
  [
    "CREATE INDEX runs_due ON runs (wake_at) WHERE NOT ended AND wake_at IS NOT NULL",
    "CREATE INDEX runs_ready ON runs (started_at) WHERE NOT ended AND status <> 'waiting' AND wake_at IS NULL",
    `CREATE INDEX events_by_key ON events (${SENT_KEY}) WHERE type = 'event.sent'`,
    `CREATE TABLE schedules (name text COLLATE "C" PRIMARY KEY, through bigint NOT NULL)`,
    `ALTER TABLE runs ADD tags text[] COLLATE "C"`,
    // A run's first event names its session, which rows of schema 1 lack. A fork has that event too, and no session.
    String.raw`UPDATE runs SET summary = left(summary, -1) || ',"sessionKey":' || key || '}', tags = ARRAY['$session=' || key]
      FROM (
        SELECT stream, substring(data from '"ties":\{"session":\{"id":"[0-9a-f]+","key":("(?:[^"\\]|\\.)*")') AS key
        FROM runs JOIN events ON stream = id AND events.seq = 1 WHERE right(summary, 18) = '"forkedFrom":null}'
      ) AS started WHERE stream = id AND key IS NOT NULL`,
    "CREATE INDEX runs_by_tag ON runs USING gin (tags) WITH (fastupdate = off) WHERE tags IS NOT NULL",
  ],
  [
    `ALTER TABLE runs ADD untrusted boolean, ADD machine ${NAME}, ADD version ${NAME}, ADD states ${NAME},
      ADD state_key ${NAME}, ADD entered jsonb, ADD waits ${NAME}, ADD error ${NAME}`,
    "CREATE INDEX runs_by_state ON runs (state_key, started_at, id)",
    `CREATE INDEX runs_asking ON runs (started_at) WHERE ${ASKS_A_PERSON}`,
    "ALTER TABLE schedules ADD timing text",
    `CREATE TABLE turns (
      position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
      lane ${NAME} NOT NULL,
      run ${NAME},
      call ${NAME} NOT NULL,
      status text NOT NULL,
      holder text,
      joined_at bigint NOT NULL,
      called_at timestamptz,
      began_at bigint,
      UNIQUE (run, call)
    )`,
    "CREATE INDEX turns_in_line ON turns (status, lane, position)",
    ...withoutStatistics("turns", { run: NAME, call: NAME }),
    ...withoutStatistics("events", { stream: NAME, data: "text" }),
    ...withoutStatistics("content", { deflated: "bytea" }),
    ...withoutStatistics("inbox", { id: NAME, stream: NAME, item: "text", answer: "text" }),
    ...withoutStatistics("runs", { id: NAME, search: "text", summary: "text", tags: 'text[] COLLATE "C"' }),
    ...withoutStatistics("runs", { error: NAME }),
    ...withoutStatistics("checkpoints", { stream: NAME, deflated: "bytea" }),
    // A change of type resets the storage.
    "ALTER TABLE content ALTER deflated SET STORAGE EXTERNAL",
    "ALTER TABLE checkpoints ALTER deflated SET STORAGE EXTERNAL",
    "DROP INDEX events_by_key",
    `CREATE INDEX events_by_key ON events (${SENT_KEY}) WHERE ${HAS_KEY}`,
    "ALTER INDEX events_by_key ALTER 1 SET STATISTICS 0",
  ],
];

export const NO_TABLE = "42P01";

export const SCHEMA_VERSION = MIGRATIONS.length;

export function refuseNewerSchema(version: number): void {
  if (version <= SCHEMA_VERSION) return;
  throw new RefoldError(
    "store_too_new",
    `The store has schema ${version}, and this refold knows up to ${SCHEMA_VERSION}. It is untouched: upgrade refold to open it.`,
  );
}

/** Applies each missing migration in a transaction of its own. The caller keeps others out meanwhile. */
export async function migrate(run: Backend["run"], migrations = MIGRATIONS): Promise<void> {
  // Each start asks, and the plainest query has PostgreSQL load the least.
  const [versions = []] = await run([sql("SELECT version FROM migrations")]).catch((error) => {
    if (codeOf(error) !== NO_TABLE) throw error;
    return run([sql("CREATE TABLE migrations (version integer PRIMARY KEY)")]);
  });
  const applied = Math.max(0, ...versions.map(([version]) => Number(version)));
  if (applied > migrations.length) refuseNewerSchema(applied);

  for (const [index, texts] of migrations.entries()) {
    if (index < applied) continue;
    const statements: Statement[] = texts.map((text) => sql(text));
    await run([...statements, sql("INSERT INTO migrations VALUES ($1)", index + 1)]);
  }
}
