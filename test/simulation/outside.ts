import type { Delivery } from "../../src/engine/effects/deliver.js";
import type { Harness } from "../../src/harnesses/harness.js";
import type { Process } from "./process.js";
import { begin } from "./tools.js";

export const HARNESS = "outside";

/** An agent with a loop of its own. Its attempts end as the scenario says, and after those well. */
export function harnessFor(process: Process): Harness {
  const { world } = process;
  return {
    id: HARNESS,
    label: "A scripted agent",
    supports: () => true,
    classify: (error) => (error.message === "overloaded" ? "overloaded" : undefined),
    async runAttempt({ signal, onSession, onUpdate }) {
      const [{ id: call }] = process.journal.state.calls.open;
      const entry = await begin(process, call, {
        run: world.id,
        tool: HARNESS,
        token: call,
        words: [],
        key: "",
      });
      signal.throwIfAborted();
      const ending = world.scenario.attempts?.[world.count(`${world.id} attempts`)] ?? "done";
      if (ending === "overloaded") throw new Error(ending);
      onSession("agent-session");
      onUpdate({ sessionUpdate: "tool_call", title: "Tidy" });
      entry.acted = true;
      await world.reach(process, "after side effect");
      if (ending === "broken") throw new Error(ending);
      return { text: "It is done.", usage: { inputTokens: 90, outputTokens: 10 } };
    },
  };
}

/** Whoever takes the results. It may be down at first. */
export async function receive(process: Process, delivery: Delivery) {
  const { world } = process;
  await world.reach(process, "before side effect");
  const taken = world.count(`${delivery.result.id} deliveries`) >= (world.scenario.deliveryFailures ?? 0);
  world.deliveries.push({ ...delivery, taken });
  if (!taken) throw new Error("The receiver is down.");
  await world.reach(process, "after side effect");
}
