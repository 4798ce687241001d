import { defineTool, openEngine } from "refold";
import { scriptedModel } from "refold/testing";
import { z } from "zod";

const refund = defineTool({
  name: "refund",
  description: "Refund an order",
  input: z.object({ order: z.string() }),
  effect: "idempotent", // after a crash it runs again, with the same key
  key: ({ order }) => order,
  approval: true,
  run: ({ order }, { idempotencyKey }) => `Refunded order ${order} under ${idempotencyKey}.`,
});

// For a real model, give its name: model: "gpt-5".
const model = scriptedModel(({ step }) => ({
  toolCalls: [
    step === 0
      ? { name: "refund", arguments: { order: "17" } }
      : { name: "finish", arguments: { refunded: true } },
  ],
}));

const engine = await openEngine({ store: "./data", model, tools: [refund] });
const run = await engine.start({
  id: "refund-17",
  task: "Refund order 17",
  output: z.object({ refunded: z.boolean() }),
});

// The run can wait here for days, with no process alive.
if ((await run.result()).status === "waiting") await engine.approve(run.id);

const { status, output } = await run.result();
console.log(status, output?.refunded);
await engine.close();
