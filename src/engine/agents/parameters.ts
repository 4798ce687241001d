import { z } from "zod";
import { thinkingLevel } from "../../events/settings.js";
import { LIMITS } from "../../limits.js";

const name = z.string().trim().min(1).max(200);

export const spawnParameters = z.strictObject({
  task: z.string().trim().min(1).max(LIMITS.taskChars).describe("What to do, with all that it needs to know"),
  label: name.optional().describe("A short name for it"),
  agentId: name.optional().describe("The configured agent to be"),
  runtime: z.enum(["subagent", "acp"]).optional().describe("acp starts an outside agent"),
  resumeSessionId: name.optional().describe("An earlier childSessionKey, to go on with that conversation"),
  model: name.optional().describe("A model other than yours"),
  thinking: thinkingLevel.optional().describe("How hard it should reason"),
  runTimeoutSeconds: z.number().positive().optional().describe("Stop it after this long"),
  cwd: z.string().min(1).optional().describe("A folder inside the workspace"),
  mode: z
    .enum(["run", "session"])
    .optional()
    .describe("With thread: session keeps the thread after this task"),
  thread: z.boolean().optional().describe("Send this chat thread's later messages to it"),
  sandbox: z.enum(["inherit", "require"]).optional().describe("require confines its commands"),
  streamTo: z.literal("parent").optional().describe("Show its progress in this session"),
});
export type SpawnParameters = z.infer<typeof spawnParameters>;
