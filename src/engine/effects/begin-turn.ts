import { obstacle, stepBudget } from "../../state/next.js";
import { relativesFor } from "../agents/family.js";
import { firstRoute } from "../models/routes.js";
import { goOnNote } from "../prompts/step.js";
import type { Work } from "./effect.js";
import { coolingKeys, request } from "./model-turn.js";

export async function beginTurn(work: Work): Promise<void> {
  const { runtime, journal, signal } = work;
  const cooling = await coolingKeys(work);
  const relatives = await relativesFor(runtime.store, journal.state);
  signal.throwIfAborted();
  const { state } = journal;
  const blocked = obstacle(state, relatives);
  if (blocked) return journal.recordAll([blocked]);

  const { steps, owesNote, finishTool } = state.phase;
  if (owesNote && state.transcript.unread.length === 0) {
    journal.record("note.added", {
      text: goOnNote(steps, stepBudget(state), owesNote === "cut", state.run.settings, finishTool),
    });
  }
  request(work, firstRoute(runtime, state, cooling));
}
