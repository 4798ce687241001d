import { z } from "zod";
import { httpUrl } from "../events/settings.js";

const seconds = z.number().positive();

/** The ways in which OpenAI-compatible servers differ. */
export const endpointSettings = z
  .strictObject({
    maxTokens: z.number().int().positive().describe("The longest reply to ask for."),
    maxTokensField: z
      .enum(["max_tokens", "max_completion_tokens"])
      .describe("The field that carries maxTokens."),
    includeUsage: z.boolean().describe("Ask for usage with stream_options."),
    echoReasoning: z.boolean().describe("Send reasoning_content back."),
    strictTurns: z.boolean().describe("Merge user turns, and never let one follow a tool result."),
    signCalls: z.boolean().describe("Give calls that have no thought signature the placeholder for one."),
    firstChunkTimeout: seconds.describe("Seconds to wait for the reply to begin."),
    idleTimeout: seconds.describe("Seconds to wait between chunks."),
    totalTimeout: seconds.describe("Seconds for the whole reply."),
  })
  .partial();
export type EndpointSettings = z.infer<typeof endpointSettings>;

export const provider = endpointSettings.extend({
  baseUrl: httpUrl.describe("Its OpenAI-compatible server."),
  keys: z
    .array(z.string().regex(/^[A-Za-z_]\w{0,63}$/, "must be the name of an environment variable, not a key"))
    .optional()
    .describe("Environment variables that hold this provider's keys, in order of use."),
});
export type Provider = z.infer<typeof provider>;

export type Habits = Required<Omit<EndpointSettings, "maxTokens">> & Pick<EndpointSettings, "maxTokens">;

const USUAL: Habits = {
  maxTokensField: "max_tokens",
  includeUsage: true,
  echoReasoning: false,
  strictTurns: false,
  signCalls: false,
  // A local server can spend minutes on a long prompt before it says a word.
  firstChunkTimeout: 900,
  idleTimeout: 180,
  totalTimeout: 3600,
};

const BY_HOST: Record<string, EndpointSettings> = {
  "api.openai.com": { maxTokensField: "max_completion_tokens" },
  "api.groq.com": { maxTokensField: "max_completion_tokens" },
  "api.deepseek.com": { echoReasoning: true },
  "generativelanguage.googleapis.com": { signCalls: true },
  "api.mistral.ai": { strictTurns: true, includeUsage: false },
};

export function habitsOf(baseUrl: string, chosen: EndpointSettings): Habits {
  return { ...USUAL, ...BY_HOST[new URL(baseUrl).hostname], ...chosen };
}
