import { setImmediate as tick } from "node:timers/promises";
import type { Harness } from "../../src/harnesses/harness.js";
import type { Delivery } from "../../src/runs/delivery.js";
import { unanswered } from "../../src/store/inbox.js";
import { readRun } from "../../src/store/runs.js";
import { intrude } from "./acts.js";
import { recordsOf } from "./audit/log.js";
import { auditPermission } from "./audit/permissions.js";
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
    async runAttempt({ signal, onSession, onUpdate, requestPermission }) {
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
      for (let left = world.scenario.permissions ?? 0; left > 0; left--) {
        const token = `t${world.count("tokens")}`;
        const allowed = await answered(process, requestPermission({ tool: "edit", input: { token } }));
        if (!allowed) signal.throwIfAborted();
        await auditPermission(world, token, allowed);
        await world.reach(process, "after side effect");
      }
      if (ending === "broken") throw new Error(ending);
      return { text: "It is done.", usage: { inputTokens: 90, outputTokens: 10 } };
    },
  };
}

/** The driver stays while its agent asks, so the user acts from another process until there is an answer. */
async function answered(process: Process, asking: Promise<boolean>) {
  const { world } = process;
  const { store, id } = world;
  let isOpen = true;
  const answer = asking.finally(() => {
    isOpen = false;
  });
  answer.catch(() => {});
  for (await tick(); isOpen; await tick()) {
    const isShown = (await readRun(store, id)).waitingFor.some(({ live }) => live);
    const hasMail = (await unanswered(store, id)).length > 0;
    // In place of the driver's poll, which makes up for a sender that died before its notice.
    if (hasMail) process.hear({ kind: "posted", stream: id });
    if (!isShown || hasMail || !isOpen) continue;
    await world.reach(process, "in live question");
    await intrude(process, world.decisions.shift() ?? "approve");
  }
  return answer;
}

/** Whoever takes the results. It may be down at first. */
export async function receive(process: Process, delivery: Delivery) {
  const { world } = process;
  const retries = (await recordsOf(world.store, delivery.result.id, "run.retried")).length;
  await world.reach(process, "before side effect");
  const taken = world.count(`${delivery.result.id} deliveries`) >= (world.scenario.deliveryFailures ?? 0);
  world.deliveries.push({ ...delivery, taken, retries });
  if (!taken) throw new Error("The receiver is down.");
  await world.reach(process, "after side effect");
}
