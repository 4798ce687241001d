import { randomBytes } from "node:crypto";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";

const input = z.object({ token: z.string(), slow: z.boolean().optional() });

/** Each acts in the middle of its call, so that a kill can fall on either side of the act. */
const acting = (name, effect) => ({
  name,
  description: "Adds a line to the ledger.",
  input,
  effect,
  async run({ token, slow }, { workspace, idempotencyKey }) {
    if (slow) await sleep(5);
    appendFileSync(`${workspace}/../../ledger`, `${token} ${idempotencyKey}\n`);
    if (slow) await sleep(5);
    return token;
  },
});

export default [
  acting("charge", "unsafe"),
  acting("upsert", "idempotent"),
  {
    name: "noise",
    description: "Returns enough to bring on a checkpoint of the database.",
    input,
    effect: "read",
    run: () => randomBytes(2_900_000).toString("base64"),
  },
];
