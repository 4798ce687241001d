import { z } from "zod";
import { thinkingLevel } from "../../events/settings.js";
import { LIMITS } from "../../limits.js";

const name = z.string().trim().min(1).max(200);

export const spawnParameters = z.strictObject({
  task: z.string().trim().min(1).max(LIMITS.taskChars),
  label: name.optional(),
  agentId: name.optional().describe("A configured agent"),
  runtime: z.enum(["subagent", "acp"]).optional(),
  resumeSessionId: name.optional().describe("An earlier childSessionKey, to go on with that conversation"),
  model: name.optional(),
  thinking: thinkingLevel.optional(),
  runTimeoutSeconds: z.number().positive().optional(),
  cwd: z.string().min(1).optional().describe("A folder inside the workspace"),
  mode: z.enum(["run", "session"]).optional(),
  thread: z.boolean().optional(),
  sandbox: z.enum(["inherit", "require"]).optional(),
  streamTo: z.literal("parent").optional(),
});
export type SpawnParameters = z.infer<typeof spawnParameters>;
