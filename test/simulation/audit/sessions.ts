import type { RunEvent } from "../../../src/agent/events.js";
import { sessionStream } from "../../../src/agent/sessions/session.js";
import { expect, type World } from "../world.js";
import { find, logOf, sessionRecords, splitAtRetries } from "./log.js";

/** Each run of a session queues and leaves once for each outcome, and works only when those ahead have their outcomes. */
export async function auditSessions({ store }: World, logs: RunEvent[][]) {
  const sessionOf = ([{ data }]: RunEvent[]) => data.ties?.session?.id;
  for (const id of new Set(logs.map(sessionOf).filter(Boolean))) {
    const own = logs.filter((log) => sessionOf(log) === id);
    const queued = await sessionRecords(store, id, "session.queued");
    const left = await sessionRecords(store, id, "session.left");
    for (const log of own) {
      const [{ stream }] = log;
      const counts = [queued, left].map((records) => records.filter(({ run }) => run === stream).length);
      expect(
        counts.every((count) => count === splitAtRetries(log).length),
        "session order",
        `${stream} queued and left ${counts.join(" and ")} times.`,
      );
    }

    const line = queued.filter(({ isRetry }) => !isRetry).map(({ run }) => logOf(own, run));
    for (const [place, log] of line.entries()) {
      const joined = find(log, "session.joined");
      const ahead =
        joined && line.slice(0, place).find((other) => find(other, "run.finalized").at > joined.at);
      expect(!ahead, "session order", `${log[0].stream} began before ${ahead?.[0].stream} had its outcome.`);
    }

    const { harness, spawnedBy } = await sessionStream(store, id).read();
    const { settings, ties } = line[0][0].data;
    expect(
      harness === (settings.harness ?? "builtin") && spawnedBy === ties.spawnedBy,
      "session remembers",
      `The session of ${line[0][0].stream} has lost its harness or its spawner.`,
    );
  }
}
