import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { EFFECTS } from "../../src/engine/effects/index.js";
import { Journal } from "../../src/engine/journal.js";
import { failureKind } from "../../src/events/model.js";
import { playSeed, sweep, Tally } from "./campaign.js";
import { TRANSITIONS } from "./coverage.js";
import { replace } from "./host.js";
import { Stage } from "./play.js";
import { SCENARIOS } from "./scenarios.js";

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
    for (const name of [...generated, "children", "session", "fallback"]) {
      const seed = `${name}:storm`;
      expect(await story(seed), seed).toEqual(await story(seed));
    }
  });
});

describe("a planted bug", () => {
  const plant = (owner, name, make) => onTestFinished(replace(owner, name, make));
  /** Runs the effect with a journal that differs in some members. */
  const plantInJournal = (effect: string, members) =>
    plant(EFFECTS, effect, (real) => (work) => {
      const changed = members(work.journal);
      const journal = new Proxy(work.journal, {
        get: (target, name) => changed[name] ?? target[name]?.bind?.(target) ?? target[name],
      });
      return real({ ...work, journal });
    });

  it("is caught when a tool starts before its commit, with a seed that fails again", async () => {
    plantInJournal("callTools", () => ({ commit: async () => {} }));
    const failure = await sweep(stage, "one-payment").catch((error) => error);
    expect(failure.message).toMatch(/^start is durable: pay began/);
    expect(failure.message).toContain(`npm run simulate -- --seed ${failure.seed}`);
    await expect(playSeed(stage, failure.seed)).rejects.toThrow(failure.message);
  });

  it("is caught when an unsafe call runs again, which only a crash shows", async () => {
    plantInJournal("callTools", (journal) => ({
      get state() {
        const { calls } = journal.state;
        const open = calls.open.map((call) => ({ ...call, started: undefined }));
        return { ...journal.state, calls: { ...calls, open } };
      },
    }));
    await playSeed(stage, "one-payment:calm");
    await expect(sweep(stage, "one-payment")).rejects.toThrow(/^unsafe once: pay call00001 began 2 times/);
  });

  it("is caught when live state holds what the log does not", async () => {
    plant(EFFECTS, "prepare", (real) => async (work) => {
      await real(work);
      work.journal.state.run.messages = ["Nobody logged this."];
    });
    await expect(playSeed(stage, "no-skill:calm")).rejects.toThrow(/^replay equals live/);
  });

  it("is caught when a cancel leaves a call without its result", async () => {
    plant(EFFECTS, "stopCalls", () => (work) => work.journal.record("step.stopped", {}));
    await expect(playSeed(stage, "cancel-in-toolsOnly:calm")).rejects.toThrow(/^one result/);
  });

  it("is caught when compaction parts a result from its call", async () => {
    plant(
      EFFECTS,
      "compact",
      () => (work) => work.journal.record("context.compacted", { dropped: 1, summary: null }),
    );
    await expect(playSeed(stage, "overflow:calm")).rejects.toThrow(/^strict request/);
  });

  it("is caught when an acknowledged message is dropped", async () => {
    plant(
      Journal.prototype,
      "recordAll",
      (real) =>
        function (drafts) {
          real.call(
            this,
            drafts.filter(({ type }) => type !== "run.steered"),
          );
        },
    );
    await expect(playSeed(stage, "steering:calm")).rejects.toThrow(/^acknowledged is kept/);
  });

  it("is caught when a delivery is tried again under another id", async () => {
    plantInJournal("deliver", (journal) => ({
      get state() {
        const { ties, seq } = journal.state;
        return { ...journal.state, ties: { ...ties, delivery: { ...ties.delivery, id: `msg_${seq}` } } };
      },
    }));
    await expect(playSeed(stage, "delivery:calm")).rejects.toThrow(/^one delivery id/);
  });

  it("is caught when a wait never ends", async () => {
    plant(
      EFFECTS,
      "beginTurn",
      () => (work) =>
        work.journal.record("budget.spent", { error: { code: "token_budget", message: "Spent." } }),
    );
    await expect(playSeed(stage, "no-skill:calm")).rejects.toThrow(/^run ends/);
  });
});
