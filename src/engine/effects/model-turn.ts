import { sleepUntil, unlessAborted } from "../../clock.js";
import type { FailureKind, Route } from "../../events/model.js";
import { classifyError } from "../../models/classify.js";
import type { RunState } from "../../state/fold.js";
import { obstacle, stepBudget } from "../../state/next.js";
import { requestDigest, requestOf } from "../../state/request.js";
import type { Failure } from "../../state/views/turn.js";
import { goOnNote } from "../prompts/step.js";
import { recordOfReply } from "../replies.js";
import { firstRoute, noteSuccess, recordOfFailure } from "../routes.js";
import type { Work } from "./effect.js";

const GIVING_UP: Partial<Record<FailureKind, { code: string; advice: string }>> = {
  overflow: { code: "context_overflow", advice: " Shorten the task, or use a model with a larger context." },
  refusal: { code: "refused", advice: "" },
  fatal: { code: "fatal_model_error", advice: "" },
};

function request({ journal }: Work, route: Route): void {
  journal.record("model.requested", {
    model: route.model,
    key: route.key,
    digest: requestDigest(journal.state),
  });
}

function lastFailure({ turn }: RunState): Failure {
  return turn.failures.at(-1) as Failure;
}

export async function beginTurn(work: Work): Promise<void> {
  const { journal } = work;
  const route = await firstRoute(work);
  const { state } = journal;
  const blocked = obstacle(state);
  if (blocked) return journal.recordAll([blocked]);

  const { steps, owesNote, finishTool } = state.phase;
  if (owesNote && state.transcript.unread.length === 0) {
    journal.record("note.added", {
      text: goOnNote(steps, stepBudget(state), owesNote === "cut", state.run.settings, finishTool),
    });
  }
  request(work, route);
}

export async function askModel(work: Work): Promise<void> {
  const { runtime, journal, signal } = work;
  const { state } = journal;
  const route = state.turn.route as Route;
  await journal.commit();
  signal.throwIfAborted();

  const onText = (delta: string): void => {
    if (!signal.aborted && !state.run.outcome) runtime.onText?.(delta, state.run.id);
  };
  let replied: Awaited<ReturnType<typeof recordOfReply>>;
  try {
    const echo = state.turn.echoReasoning[route.model];
    const reply = runtime.router.ask(route, state.run.settings, requestOf(state), { signal, onText }, echo);
    replied = await recordOfReply(work, await unlessAborted(reply, signal));
  } catch (error) {
    signal.throwIfAborted();
    const failed = await recordOfFailure(runtime, journal.state, classifyError(error, runtime.clock.now()));
    signal.throwIfAborted();
    return journal.record("model.failed", failed);
  }
  journal.record("model.replied", replied);
  await noteSuccess(runtime, state);
}

export function correctModel(work: Work): void {
  const failure = lastFailure(work.journal.state);
  if (failure.feedback) work.journal.record("note.added", { text: failure.feedback });
  request(work, failure);
}

async function waitForRetry({ runtime, journal, signal }: Work): Promise<void> {
  const { retryAt } = lastFailure(journal.state);
  await journal.commit();
  await sleepUntil(runtime.clock, retryAt, signal);
}

export async function backOff(work: Work): Promise<void> {
  await waitForRetry(work);
  request(work, lastFailure(work.journal.state));
}

export function useNextKey(work: Work): void {
  request(work, lastFailure(work.journal.state).nextKey as Route);
}

export function useNextModel(work: Work): void {
  request(work, lastFailure(work.journal.state).nextModel as Route);
}

export async function rideOut(work: Work): Promise<void> {
  await waitForRetry(work);
  await restartTurn(work);
}

export async function restartTurn(work: Work): Promise<void> {
  request(work, await firstRoute(work));
}

export function abandonTurn({ journal }: Work): void {
  const { kind, message } = lastFailure(journal.state);
  const { code, advice } = GIVING_UP[kind] ?? { code: "unusable_replies", advice: " Try another model." };
  journal.record("turn.abandoned", { error: { code, message: message + advice } });
}
