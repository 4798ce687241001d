import { answerOf } from "../../state/answer.js";
import { messagesToDrop } from "../../state/request.js";
import { clip } from "../../text.js";
import { consult } from "../models/consult.js";
import { SUMMARY_SYSTEM, summaryRequest } from "../prompts/step.js";
import type { Work } from "./effect.js";

const LONGEST_SUMMARY_CHARS = 16_000;

export async function compact(work: Work): Promise<void> {
  const { journal } = work;
  const { transcript, run } = journal.state;
  const dropped = messagesToDrop(transcript);
  if (dropped === 0) return journal.record("context.compacted", { dropped, summary: null });

  // The window may just have overflowed, so the question must be well short of it.
  const user = summaryRequest(
    run.task,
    transcript.summary,
    transcript.window.slice(0, dropped),
    transcript.chain.chars / 2,
  );
  const { text, error } = await consult(work, { purpose: "summary", system: SUMMARY_SYSTEM, user });
  // A summary of a quarter of the budget still leaves room to work.
  const summary = clip(answerOf(text), Math.min(LONGEST_SUMMARY_CHARS, run.settings.contextBudget));
  journal.record("context.compacted", { dropped, summary: error === undefined && summary ? summary : null });
}
