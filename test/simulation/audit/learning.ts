import type { RunEvent } from "../../../src/agent/events.js";
import { SKILLS_STREAM } from "../../../src/agent/learning/library.js";
import { expect, type World } from "../world.js";
import { recordsOf } from "./log.js";

/** A run and the store's records of skills are two streams, so a crash can fall between their commits. */
export async function auditLearning({ store }: World, logs: RunEvent[][]) {
  const records = await recordsOf(store, SKILLS_STREAM, "run.noted", "run.analyzed", "version.added");
  const count = (type: string, uid: string) =>
    records.filter((it) => it.type === type && it.uid === uid).length;

  for (const events of logs) {
    const { id, uid } = events.findLast(({ type }) => type === "run.started" || type === "run.forked").data;
    const failure = events.find(({ type }) => type === "learning.failed");
    expect(!failure, "no error", `Learning failed in ${id}: ${failure?.data.error.message}`);
    const noted = count("run.noted", uid);
    expect(noted === 1, "learnt once", `${id} is counted ${noted} times.`);
    expect(count("run.analyzed", uid) <= 1, "learnt once", `The analysis of ${id} is counted twice.`);
  }

  const versions = (events, type: string) =>
    events
      .filter((event) => event.type === type)
      .map((event) => (event.data ?? event).skill.version)
      .sort()
      .join();
  const [stored, reported] = [versions(records, "version.added"), versions(logs.flat(), "skill.evolved")];
  expect(
    stored === reported,
    "learnt once",
    `The store has the versions [${stored}], and runs report [${reported}].`,
  );
}
