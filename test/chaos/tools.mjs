import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";

/** An effect on the world: one line in the ledger each time it happens, with time around it in which to be killed. */
function effect(name, more) {
  return {
    name,
    description: `Do a ${name}`,
    input: z.object({ entry: z.string() }),
    async run({ entry }) {
      await sleep(Math.random() * 100);
      appendFileSync(process.env.LEDGER, `${entry}\n`);
      await sleep(Math.random() * 100);
      return "Done.";
    },
    ...more,
  };
}

export default [effect("payment", { effect: "unsafe" }), effect("lookup", { effect: "idempotent" })];
