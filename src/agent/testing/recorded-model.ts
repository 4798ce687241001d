import { RefoldError } from "../../errors.js";
import type { Model, ModelReply } from "../../models/model.js";
import type { Purpose } from "../../models/protocol.js";
import { replayFile } from "../replay.js";
import { type Difference, firstDifference, type RecordedRequest } from "./request-difference.js";

interface Recording {
  /** The step loop's turns. `seq` is that of the reply. */
  turns: (RecordedRequest & { seq: number; reply: ModelReply })[];
  consultations: { purpose: Purpose; reply: ModelReply; error?: string }[];
}

const CONTEXT_CHARS = 120;

/**
 * Plays an exported run's replies to your present tools and prompts. At the first request that
 * differs from the recorded one in something of yours, the run fails, and its error says where and how.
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
        .map((turn) => ({ ...turn, difference: firstDifference(turn, request) }));
      const same = compared.find(({ difference }) => difference === undefined);
      if (same) return same.reply;
      // Each phase has such a step. The one that agrees for longest is most likely meant.
      const [nearest] = compared.sort((a, b) => (b.difference?.agreed ?? 0) - (a.difference?.agreed ?? 0));
      const why = nearest?.difference
        ? `differs from the one answered by event ${nearest.seq} of ${file}, ${describe(nearest.difference)}`
        : `is not in ${file}.`;
      throw new RefoldError("replay_diverged", `The request of step ${request.step} ${why}`);
    },
  };
}

async function load(file: string): Promise<Recording> {
  const recording: Recording = { turns: [], consultations: [] };
  let asked: RecordedRequest | undefined;
  let firstSystem = "";
  await replayFile(file, {
    visit({ type, data, seq }, state) {
      if (type === "phase.started") firstSystem = data.system;
      if (type === "model.requested") asked = { state, firstSystem };
      if (type === "model.replied" && asked) {
        const toolCalls = data.calls.map((call) => ({ ...call, arguments: call.broken ?? call.arguments }));
        recording.turns.push({ ...asked, seq, reply: { ...data, toolCalls } });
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

function describe({ where, recorded, now }: Difference): string {
  let from = 0;
  while (recorded[from] === now[from]) from += 1;
  const near = (json: string): string => json.slice(Math.max(0, from - CONTEXT_CHARS), from + CONTEXT_CHARS);
  return `in ${where}.\n  recorded: ${near(recorded)}\n  now:      ${near(now)}`;
}
