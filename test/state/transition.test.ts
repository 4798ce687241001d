import { expect, onTestFinished, test, vi } from "vitest";
import { assign, transition as byXState, createMachine, initialTransition, StateMachine } from "xstate";
import { transition } from "../../src/agent/charts/transition.js";
import { replayFile } from "../../src/agent/replay.js";
import { goldenExports } from "../formats/fixtures.js";

const plain = ({ value, context, status }) => ({ value, context, status });

test("a transition that is remembered comes to what XState makes of it", async () => {
  // On the class, since an old export's machines are rebuilt from its own charts.
  const spy = vi.spyOn(StateMachine.prototype, "getTransitionData");
  onTestFinished(() => vi.restoreAllMocks());
  for (const { file } of goldenExports()) await replayFile(file);
  const offers = [...spy.mock.calls];

  const accepted = offers.filter(([snapshot, signal]) => snapshot.can(signal));
  expect(accepted.length).toBeGreaterThan(300);
  for (const [snapshot, signal] of accepted)
    expect(plain(transition(snapshot, signal))).toEqual(
      plain(byXState(snapshot.machine, snapshot, signal)[0]),
    );
});

test("a chart with entry actions is left to XState every time", () => {
  const machine = createMachine({
    context: { entered: 0 },
    initial: "on",
    states: {
      on: {
        entry: assign({ entered: ({ context }) => context.entered + 1 }),
        on: { again: { target: "on", reenter: true } },
      },
    },
  });
  let [snapshot] = initialTransition(machine);
  for (let times = 0; times < 3; times++) snapshot = transition(snapshot, { type: "again" });

  expect(snapshot.context.entered).toBe(4);
});
