import { z } from "zod";
import { fact, transition } from "../../kernel/events.js";
import { jsonObject } from "../../shapes.js";

export const harnessEvents = {
  /** An outside harness's attempt is a call like any other, made by the engine in place of a model. */
  "attempt.requested": transition({
    call: z.string(),
    harness: z.string(),
    model: z.string(),
    prompt: z.string(),
  }),
  /** What the next attempt is to be, after one that failed. */
  "attempt.planned": fact({ model: z.string(), prompt: z.string() }),
  "harness.attached": fact({ session: z.string() }),
  "harness.updated": fact({ call: z.string(), update: jsonObject }),
};
