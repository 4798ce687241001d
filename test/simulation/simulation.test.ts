import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { failureKind } from "../../src/models/protocol.js";
import { playSeed, sweep, Tally } from "./campaign.js";
import { TRANSITIONS } from "./coverage.js";
import { SCENARIOS } from "./scenarios/index.js";
import { Stage } from "./stage.js";

let stage: Stage;
beforeAll(async () => {
  stage = await Stage.open();
});
afterAll(() => stage.close());

describe("the engine, in simulation", () => {
  it("takes every transition of every machine, and meets every kind of failure, in the fixed scenarios", async () => {
    const tally = new Tally();
    const kinds = new Set();
    for (const [name, { ends }] of Object.entries(SCENARIOS)) {
      const { results, logs } = await playSeed(stage, `${name}:calm`, tally);
      expect(results.map(({ status }) => status).join(" "), name).toBe(ends);
      for (const { type, data } of logs.flat()) if (type === "model.failed") kinds.add(data.kind);
    }
    expect(TRANSITIONS.filter((name) => !tally.taken.has(name))).toEqual([]);
    expect(failureKind.options.filter((kind) => !kinds.has(kind))).toEqual([]);
  });

  it("survives a storm of crashes in each fixed scenario", async () => {
    const tally = new Tally();
    for (const name of Object.keys(SCENARIOS)) await playSeed(stage, `${name}:storm`, tally);
    expect(tally.points).toBeGreaterThan(200);
  });

  it("survives a crash at each point of a run with an unsafe call", async () => {
    const { crashes } = await sweep(stage, "one-payment");
    expect(crashes).toMatchObject({ "in model call": 2, "before side effect": 1, "after side effect": 1 });
    expect(crashes["before append"]).toBeGreaterThan(3);
    expect(crashes["after append"]).toBe(crashes["before append"]);
  });

  it("survives a crash at each point of a retry", async () => {
    const { crashes } = await sweep(stage, "retried-after-fatal");
    expect(crashes).toMatchObject({ "before side effect": 3, "after side effect": 2 });
  });

  it("takes one more turn in the session and makes one more delivery, wherever a retry is crashed", async () => {
    const { crashes } = await sweep(stage, "retried-in-a-session");
    expect(crashes["before side effect"]).toBe(5);
  });

  it("keeps to its hooks and its retries, however it is crashed", async () => {
    for (const crashes of ["calm", "storm-1", "storm-2"]) {
      const { results, logs } = await playSeed(stage, `hooks-and-retries:${crashes}`);
      const count = (wanted: string) => logs[0].filter(({ type }) => type === wanted).length;
      expect(
        [count("tool.checked"), count("tool.retrying"), results[0].toolCalls[0].outcome],
        crashes,
      ).toEqual([6, 4, "denied"]);
    }
  });

  it("copies each reply of a streaming child to its parent, when nothing crashes", async () => {
    const { logs } = await playSeed(stage, "child-streams:calm");
    const reports = logs[0].filter(({ type }) => type === "child.reported").map(({ data }) => data.text);
    expect(reports).toEqual([expect.stringContaining("pay"), "It is done."]);
  });

  it("fixes a bad skill and rolls back a worse one, however it is crashed", async () => {
    for (const crashes of ["calm", "storm-1", "storm-2"]) {
      const { results, logs } = await playSeed(stage, `learning-circle:${crashes}`);
      const used = logs.map(
        (log) => log.find(({ type }) => type === "skills.selected").data.skills[0].version,
      );
      const [fixed, worse] = results.flatMap(({ evolvedSkills }) =>
        evolvedSkills.map(({ version }) => version),
      );
      expect(used.slice(1), crashes).toEqual([fixed, worse, worse, fixed]);
      expect(results.map(({ phases }) => phases.length)).toEqual([2, 1, 2, 2, 1]);
    }
  });

  it("survives generated scenarios, and plays a seed the same way each time", async () => {
    const story = async (seed: string) => {
      const { world, logs } = await playSeed(stage, seed);
      return [world.trace, logs.flat().map(({ seq, at, type, state }) => [seq, at, type, state])];
    };
    const generated = Array.from({ length: 6 }, (_, number) => `quick-${number}`);
    for (const name of [...generated, "children", "message-interrupts", "mcp", "fallback"]) {
      const seed = `${name}:storm`;
      expect(await story(seed), seed).toEqual(await story(seed));
    }
  });
});
