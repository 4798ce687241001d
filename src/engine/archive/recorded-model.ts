import { RefoldError } from "../../errors.js";
import type { Purpose } from "../../events/shapes.js";
import type { Model, ModelReply } from "../../models/model.js";
import type { RunState } from "../../state/fold.js";
import { type ModelRequest, requestOf } from "../../state/request.js";
import type { Message } from "../../state/views/transcript.js";
import { replayFile } from "./read.js";

interface Recording {
  /** The step loop's turns, each with the state that its request came from. */
  turns: { seq: number; state: RunState; reply: ModelReply }[];
  consultations: { purpose: Purpose; reply: ModelReply; error?: string }[];
}

const CONTEXT_CHARS = 120;

/**
 * Plays an exported run's replies to your present tools and prompts. At the first request that
 * differs from the recorded one, the run fails, and its error says where and how.
 */
export function recordedModel(file: string): Model {
  let loading: Promise<Recording> | undefined;
  return {
    name: "recorded",
    async reply(request) {
      loading ??= load(file);
      const { turns, consultations } = await loading;
      if (request.purpose !== "step" && request.purpose !== "analysis") {
        const index = consultations.findIndex(({ purpose }) => purpose === request.purpose);
        const [consulted] = index < 0 ? [] : consultations.splice(index, 1);
        if (!consulted || consulted.error)
          throw new RefoldError("replay_diverged", consulted?.error ?? `${file} has no such call.`);
        return consulted.reply;
      }
      // Found by its request and not by a count, so that a resumed run gets the same reply again.
      const compared = turns
        .filter(
          ({ state }) =>
            state.phase.steps === request.step &&
            (state.phase.name === "analyzing") === (request.purpose === "analysis"),
        )
        .map((turn) => ({ ...turn, difference: differenceOf(turn.state, request) }));
      const same = compared.find(({ difference }) => difference === undefined);
      if (same) return same.reply;
      const nearest =
        compared.find(({ state }) => state.transcript.system === request.messages[0]?.content) ?? compared[0];
      const why = nearest
        ? `differs from the one answered by event ${nearest.seq} of ${file}, ${nearest.difference}`
        : `is not in ${file}.`;
      throw new RefoldError("replay_diverged", `The request of step ${request.step} ${why}`);
    },
  };
}

async function load(file: string): Promise<Recording> {
  const recording: Recording = { turns: [], consultations: [] };
  let asked: RunState | undefined;
  await replayFile(file, {
    visit({ type, data, seq }, state) {
      if (type === "model.requested") asked = state;
      if (type === "model.replied" && asked) {
        const toolCalls = data.calls.map((call) => ({ ...call, arguments: call.broken ?? call.arguments }));
        recording.turns.push({ seq, state: asked, reply: { ...data, toolCalls } });
      }
      if (type === "model.consulted") {
        recording.consultations.push({
          purpose: data.purpose,
          reply: { ...data, toolCalls: data.calls },
          error: data.error,
        });
      }
    },
  });
  return recording;
}

function differenceOf(recordedState: RunState, now: ModelRequest): string | undefined {
  const recorded = requestOf(recordedState);
  // The briefing tells of the workspace at one moment, and the analysis digest of one run's ids and times.
  const { opening } = recordedState.transcript;
  const isVolatile = (message: Message | undefined): boolean =>
    message?.role === "user" &&
    opening.includes(message) &&
    (message.internal === true || recorded.purpose === "analysis");
  const show = (message: Message | undefined): unknown =>
    message?.role === "assistant" ? { ...message, model: undefined } : message;

  const parts: [string, unknown, unknown][] = [["its tools", recorded.tools, now.tools]];
  for (let index = 0; index < Math.max(recorded.messages.length, now.messages.length); index++) {
    const [then, present] = [recorded.messages[index], now.messages[index]];
    if (!isVolatile(then))
      parts.push([`message ${index} (${(then ?? present)?.role})`, show(then), show(present)]);
  }
  for (const [where, ...values] of parts) {
    const [then, present] = values.map((value) => JSON.stringify(value) ?? "nothing") as [string, string];
    if (then === present) continue;
    let from = 0;
    while (then[from] === present[from]) from += 1;
    const near = (json: string): string =>
      json.slice(Math.max(0, from - CONTEXT_CHARS), from + CONTEXT_CHARS);
    return `in ${where}.\n  recorded: ${near(then)}\n  now:      ${near(present)}`;
  }
  return undefined;
}
