import { sleepUntil, unlessAborted } from "../clock.js";
import type { EventData } from "../events/index.js";
import type { FailureKind } from "../events/model.js";
import type { Purpose, ToolSpec } from "../events/shapes.js";
import { classifyError } from "../models/classify.js";
import { objectInText } from "../models/structured.js";
import type { Message } from "../state/views/transcript.js";
import type { Work } from "./effects/effect.js";
import { checkReply } from "./replies.js";
import { backoffMs, firstRoute } from "./routes.js";

export interface Question {
  purpose: Purpose;
  /** The default is the model that last answered, or else the selected one. */
  model?: string;
  step?: number;
  system: string;
  user: string;
  /** Offered as the one tool, for a structured reply. */
  tool?: ToolSpec;
}

export type Consulted = EventData<"model.consulted"> & {
  /** The arguments of the offered tool, or the same JSON in the text. Not yet validated. */
  value?: Record<string, unknown>;
};

const WORTH_RETRYING: FailureKind[] = ["rate_limit", "overloaded", "server", "connection"];
const ATTEMPTS = 2;
const LONGEST_WAIT_MS = 10_000;

/**
 * One model call outside the step loop, recorded with its usage. The run can do without the answer,
 * so a failure comes back as `error`. The caller records its own event next, in the same commit.
 */
export async function consult(work: Work, question: Question): Promise<Consulted> {
  const { runtime, journal, signal } = work;
  const { purpose, step = 0, system, user, tool } = question;
  const { run, turn } = journal.state;
  const model = question.model ?? (turn.hasHadReply && turn.route ? turn.route.model : run.settings.model);
  const messages: Message[] = [
    { role: "system", content: runtime.secrets.redact(system) },
    { role: "user", content: runtime.secrets.redact(user) },
  ];
  const request = { purpose, step, messages, tools: tool ? [tool] : [] };
  await journal.commit();

  for (let attempt = 1; ; attempt++) {
    const route = await firstRoute(work, [model]);
    let consulted: EventData<"model.consulted">;
    try {
      const asked = runtime.router.ask(route, run.settings, request, { signal, onText: () => {} });
      const { text, calls, usage, cut } = checkReply(await unlessAborted(asked, signal));
      consulted = {
        purpose,
        model,
        text,
        calls,
        usage,
        error: cut ? "The reply hit its length limit." : undefined,
      };
    } catch (error) {
      signal.throwIfAborted();
      const { kind, message, details } = classifyError(error, runtime.clock.now());
      const waitMs = details.retryAfterMs ?? backoffMs(runtime, 0);
      if (
        attempt < Math.min(ATTEMPTS, run.settings.maxAttempts) &&
        WORTH_RETRYING.includes(kind) &&
        waitMs <= LONGEST_WAIT_MS
      ) {
        await sleepUntil(runtime.clock, runtime.clock.now() + waitMs, signal);
        continue;
      }
      consulted = { purpose, model, text: "", calls: [], usage: details.usage, error: message };
    }
    signal.throwIfAborted();
    journal.record("model.consulted", consulted);
    if (!tool || consulted.error !== undefined) return consulted;
    return {
      ...consulted,
      value:
        consulted.calls.find((call) => call.name === tool.name)?.arguments ?? objectInText(consulted.text),
    };
  }
}
