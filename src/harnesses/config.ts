import { z } from "zod";

const words = z.array(z.string());

const program = z.strictObject({
  command: z.string().min(1).describe("The program. No shell reads it."),
  args: words.optional().describe("Its arguments."),
  env: z.record(z.string(), z.string()).optional().describe("Variables to add to its environment."),
  label: z.string().optional().describe("A name for display."),
  silenceSeconds: z
    .number()
    .positive()
    .max(604_800)
    .optional()
    .describe("Seconds without output, after which it is killed. The default is 600."),
});
export type ProgramConfig = z.infer<typeof program>;

const cliConfig = program.extend({
  type: z.literal("cli").describe("A program that takes a prompt and prints an answer."),
  output: z.enum(["text", "jsonl"]).optional().describe("How to read its stdout. The default is text."),
  modelArgs: words.optional().describe("Added when a model is named, with {model}."),
  thinkingArgs: words.optional().describe("Added when a thinking level is set, with {thinking}."),
  systemArgs: words.optional().describe("With {system}. Without them, it goes into the prompt."),
  imageArgs: words.optional().describe("Added for each image, with {image} for its file."),
  newSessionArgs: words.optional().describe("Start a session whose {sessionId} refold makes up."),
  resumeArgs: words.optional().describe("Go on with {sessionId}. Without them, the prompt has the history."),
  promptArgs: words.optional().describe("With {prompt}. Without them, the prompt goes to stdin."),
  textFields: words.optional().describe("Where a JSON line may hold the answer, such as item.text."),
  sessionFields: words.optional().describe("Where a JSON line may hold the session's id."),
});
export type CliConfig = z.infer<typeof cliConfig>;

/** A harness as the config describes it. */
export const harnessConfig = z.discriminatedUnion("type", [
  cliConfig,
  program.extend({ type: z.literal("acp").describe("A program that speaks the Agent Client Protocol.") }),
]);
export type HarnessConfig = z.infer<typeof harnessConfig>;
