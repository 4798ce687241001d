import { codeOf, RefoldError } from "../../errors.js";
import type { EventData } from "../../events/index.js";
import { answerOf } from "../../state/answer.js";
import { describeEvent } from "../../state/describe.js";
import type { RunState } from "../../state/fold.js";
import { spentBy } from "../../state/spending.js";
import { clip } from "../../text.js";
import { cancel, send } from "../control.js";
import type { Work } from "../effects/effect.js";
import { loadRun } from "../load.js";
import { nextNotice } from "../notices.js";
import { CHILD_GONE, childResult } from "../prompts/agents.js";
import type { Runtime } from "../runtime.js";
import { changeSession } from "../sessions/session.js";
import { subscribe } from "../subscribe.js";

const REPORT_CHARS = 2000;
const POLL_MS = 50;

function finishedOf(state: RunState): EventData<"child.finished"> {
  const { run, ties } = state;
  const { status, answer, error } = run.outcome ?? { status: "cancelled" as const, answer: CHILD_GONE };
  const name = ties.label ? `${ties.label} (${run.id})` : run.id;
  const message = childResult(name, status, answer ?? error?.message ?? "");
  return { run: run.id, status, message, spent: spentBy(state) };
}

/** Hands a child's result to whoever asked for it. One with no outcome is being deleted. Doing that twice changes nothing. */
export async function tellParent(runtime: Runtime, state: RunState): Promise<void> {
  const { run: parent, session } = state.ties.parent ?? {};
  const finished = finishedOf(state);
  if (parent !== undefined) {
    const request = { kind: "childFinished", ...finished } as const;
    // If this engine cannot drive the parent, the result is still stored for one that can.
    await send(runtime, parent, request, "all")
      .catch((error) =>
        /_missing$|^sandbox_/.test(codeOf(error) ?? "")
          ? send(runtime, parent, request, "none")
          : Promise.reject(error),
      )
      .catch((error) => {
        if (codeOf(error) !== "run_not_found" && codeOf(error) !== "driver_silent") throw error;
      });
  } else if (session !== undefined) {
    const data = { id: state.run.uid, text: finished.message ?? "" };
    await changeSession(runtime, session, ({ told }) =>
      told.includes(data.id) ? [] : [{ type: "session.told", data }],
    );
  }
}

/** Cancels the children that are still at work, and waits until each has stopped. */
export async function stopChildren({ runtime, journal, signal }: Work): Promise<void> {
  if (journal.state.ties.children.length === 0) return;
  await journal.commit();
  for (let child = journal.state.ties.children[0]; child; child = journal.state.ties.children[0]) {
    signal.throwIfAborted();
    const { run } = child;
    const finished = await cancelled(runtime, run, journal.state.run.id);
    // Its own word may have come through the inbox meanwhile.
    if (finished && journal.state.ties.children.some((live) => live.run === run))
      journal.record("child.finished", finished);
    if (!finished)
      await nextNotice(runtime.store, POLL_MS, ({ kind, stream }) => stream === run && kind === "appended");
  }
}

async function cancelled(
  runtime: Runtime,
  run: string,
  by: string,
): Promise<EventData<"child.finished"> | undefined> {
  try {
    const { state } = await loadRun(runtime.store, run);
    if (state.run.outcome) return finishedOf(state);
    if (state.run.stop) await runtime.drivers.take(run, { work: "stop" });
    else await cancel(runtime, run, { by: `its parent ${by}` }, { keepsDelivery: true });
  } catch (error) {
    if (codeOf(error) === "run_not_found") return { run, status: "cancelled" };
    if (codeOf(error) !== "run_ended") throw error;
  }
  return undefined;
}

/** Copies a child's progress into its parent's log while this engine drives it. Returns what ends that. */
export function relayToParent(runtime: Runtime, { run, ties }: RunState): () => Promise<void> {
  const parent = ties.parent?.streams ? ties.parent.run : undefined;
  if (parent === undefined) return async () => {};
  let relayed: Promise<unknown> = Promise.resolve();
  const stop = subscribe(runtime.store, (event) => {
    if (event.stream !== run.id || (event.type !== "model.replied" && event.type !== "harness.updated"))
      return;
    const text =
      (event.type === "model.replied" && answerOf(event.data.text)) || describeEvent(event, REPORT_CHARS);
    // Progress is a courtesy. The result has a way of its own.
    relayed = relayed
      .then(() =>
        send(runtime, parent, { kind: "childReported", run: run.id, text: clip(text, REPORT_CHARS) }, "none"),
      )
      .then(() => runtime.drivers.wake(parent))
      .catch((error) => (error instanceof RefoldError ? undefined : process.emitWarning(String(error))));
  });
  return async () => {
    stop();
    await relayed;
  };
}
