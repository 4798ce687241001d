import { z } from "zod";
import { digest, fact, transition } from "./shapes.js";

export const workspaceEvents = {
  /** The files as the run found them. Null, with a reason, where they could not be stored. */
  "workspace.scanned": fact({ snapshot: digest.nullable(), reason: z.string().optional() }),
  "workspace.restored": transition({ after: digest.nullable() }),
};
