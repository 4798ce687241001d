import { z } from "zod";
import { endStatus, fact, transition } from "../../kernel/events.js";
import { tokens } from "../../models/protocol.js";
import { count } from "../../shapes.js";

/** What a run and its own sub-agents used, by model. `guessed` stands for the replies that came with no usage. */
const spent = z.object({
  reported: z.record(z.string(), tokens.extend({ unreportedReplies: count })),
  guessed: z.record(z.string(), tokens),
});

export type Spent = z.infer<typeof spent>;

export const subagentEvents = {
  "child.spawned": fact({ run: z.string(), sessionKey: z.string(), label: z.string().optional() }),
  "child.reported": fact({ run: z.string(), text: z.string() }),
  /** `message` is what the model is told, if anything. */
  "child.finished": transition({
    run: z.string(),
    status: endStatus,
    message: z.string().optional(),
    spent: spent.optional(),
  }),
};
