import { randomUUID } from "node:crypto";
import { userInfo } from "node:os";
import { codeOf, messageOf, RefoldError } from "../errors.js";
import { refuseTooDeep } from "../nesting.js";
import type { RunState } from "../state/fold.js";
import { hasEnded } from "../state/next.js";
import { questionId } from "../state/views/calls.js";
import { collectAnswer, post } from "../store/inbox.js";
import { isRecord } from "../text.js";
import { asText } from "../tools/define.js";
import { openQuestions, questionsOf } from "./decisions.js";
import type { Errand, Shift } from "./drivers.js";
import { checkText } from "./input.js";
import { loadRun } from "./load.js";
import { type GivenObjects, objectsOfFork } from "./models/objects.js";
import { Watch } from "./notices.js";
import { parseOptions, type ResumeOptions, resumeOptions } from "./options.js";
import { decide, type Request } from "./requests.js";
import type { Runtime } from "./runtime.js";
import { changesFor } from "./settings.js";
import type { Started } from "./start.js";
import { continueAsFork } from "./time-travel/fork.js";
import { findTool } from "./tools/toolbox.js";

/** What every request to a run takes. */
export interface Decision {
  /** Who decides, for the log. The default is the name of the user that runs this process. */
  by?: string;
}

/** Which waiting call may run, and how. */
export interface ApproveOptions extends Decision {
  /** The call's id. The default is every call that waits now. */
  call?: string;
  /** Approve this tool for the rest of the run. */
  always?: boolean;
  /** Run the call with these arguments instead. */
  arguments?: Record<string, unknown>;
  /** What came of running a client tool. To report a failure, deny the call with a reason. */
  result?: unknown;
}

/** Which waiting call is refused, and why. */
export interface DenyOptions extends Decision {
  /** The call's id. The default is every call that waits now. */
  call?: string;
  /** The model sees it. */
  reason?: string;
}

/** Which question is answered. */
export interface AnswerOptions extends Decision {
  /** The call's id. It is needed only where several questions wait. */
  call?: string;
}

const POLL_MS = 100;
const ANSWER_WAIT_MS = 20_000;

export function whoIs({ by }: Decision = {}): string {
  try {
    return by ?? userInfo().username;
  } catch {
    return "unknown";
  }
}

/**
 * Gets a request into a run's log: directly if no one drives the run, and through the inbox if
 * someone does. It throws the run's rejection.
 */
export async function send(
  runtime: Runtime,
  id: string,
  request: Request,
  work: Errand["work"],
): Promise<Shift | undefined> {
  const { store, drivers } = runtime;
  const direct = await drivers.take(id, { request, work });
  if (direct) return direct;

  const item = randomUUID();
  const watch = new Watch(store, ({ stream }) => stream === id);
  const giveUpAt = performance.now() + ANSWER_WAIT_MS;
  try {
    await post(store, id, item, runtime.secrets.stringify(request));
    for (let shift: Shift | undefined; performance.now() < giveUpAt; ) {
      const rejection = await collectAnswer(store, item);
      if (rejection) throw new RefoldError(rejection.code, rejection.message);
      if (rejection === null) return shift ?? drivers.shiftOf(id);
      // The driver may have left without seeing it.
      shift = await drivers.take(id, { item, work });
      if (!shift) await watch.next(POLL_MS);
    }
  } finally {
    watch.stop();
  }
  throw new RefoldError(
    "driver_silent",
    `The process that drives run ${id} does not answer. The request is stored, and counts as soon as the run goes on.`,
  );
}

export async function resumeRun(
  runtime: Runtime,
  id: string,
  options: ResumeOptions & Decision,
  { mayFork, ...given }: { mayFork: boolean } & GivenObjects = { mayFork: true },
): Promise<Started> {
  const { by, ...plain } = options;
  const own = { ...parseOptions(resumeOptions, plain), ...(given.objects && given) };
  const request = { kind: "resume", by: whoIs({ by }), changes: {} } as const;
  if (Object.keys(own).length === 0) {
    return {
      id,
      shift: (await runtime.drivers.take(id, { request, work: "all" })) ?? runtime.drivers.shiftOf(id),
    };
  }
  const { state } = await loadRun(runtime.store, id);
  const { status, error } = state.run.outcome ?? {};
  const raisesLimit =
    own.maxIterations !== undefined || (own.timeout !== undefined && error?.code === "timeout");
  if (mayFork && raisesLimit && status === "incomplete") {
    return continueAsFork(runtime, state, changesFor(runtime, state.run, own, objectsOfFork));
  }
  if (hasEnded(state)) return { id };
  const shift = await send(runtime, id, { ...request, changes: changesFor(runtime, state.run, own) }, "all");
  // Each child has mail if a budget has changed, and wakes its own children.
  for (const child of state.ties.children) await runtime.drivers.wake(child.run);
  return { id, shift };
}

/** Resumes a run that no person has named. Undefined: someone else drives it. */
export function resumeUnattended(runtime: Runtime, id: string): Promise<Shift | undefined> {
  const request = { kind: "resume", by: whoIs(), changes: {}, unattended: true } as const;
  return runtime.drivers.take(id, { request, work: "all" });
}

/** The calls are fixed now, so that a late approval never lands on a call that nobody has seen. */
async function callsToDecide(
  runtime: Runtime,
  id: string,
  call: string | undefined,
): Promise<{ state: RunState; calls: string[] }> {
  const { state } = await loadRun(runtime.store, id);
  const calls = call === undefined ? questionsOf(state) : [call];
  decide(runtime, state, { kind: "deny", by: "", calls });
  return { state, calls };
}

export async function approve(runtime: Runtime, id: string, options: ApproveOptions): Promise<Started> {
  const { state, calls: waiting } = await callsToDecide(runtime, id, options.call);
  // A question that waits beside the calls is left for its answer.
  const others = waiting.filter((call) => !openQuestions(state).includes(call));
  const calls = others.length > 0 ? others : waiting;
  const { always, arguments: edited } = options;
  refuseTooDeep(edited, "arguments");
  refuseTooDeep(options.result, "result");
  const result = options.result === undefined ? undefined : asText(options.result);
  if (edited !== undefined) await checkEdit(runtime, state, calls, edited);
  return {
    id,
    shift: await send(
      runtime,
      id,
      { kind: "approve", by: whoIs(options), calls, always, arguments: edited, result },
      "all",
    ),
  };
}

async function checkEdit(runtime: Runtime, state: RunState, calls: string[], edited: unknown): Promise<void> {
  const call = state.calls.open.find((open) => open.id === calls[0] || questionId(open) === calls[0]);
  if (call?.question === "permission")
    throw new RefoldError(
      "invalid_input",
      "An outside agent's request cannot be edited. Approve or deny it.",
    );
  if (!call || calls.length > 1 || !isRecord(edited)) {
    throw new RefoldError(
      "invalid_input",
      `New arguments are one JSON object, for one tool call. The run waits on ${calls.join(", ")}.`,
    );
  }
  try {
    await (await findTool(runtime, state, call.name)).check(edited);
  } catch (error) {
    if (codeOf(error) === "tool_missing") throw error;
    throw new RefoldError("invalid_input", `Those arguments do not fit ${call.name}: ${messageOf(error)}`);
  }
}

export async function deny(runtime: Runtime, id: string, options: DenyOptions): Promise<Started> {
  const { calls } = await callsToDecide(runtime, id, options.call);
  return {
    id,
    shift: await send(
      runtime,
      id,
      { kind: "deny", by: whoIs(options), calls, reason: options.reason },
      "all",
    ),
  };
}

export async function answer(
  runtime: Runtime,
  id: string,
  text: string,
  options: AnswerOptions,
): Promise<Started> {
  checkText(text, "answer");
  const { state } = await loadRun(runtime.store, id);
  const questions = options.call === undefined ? openQuestions(state) : [options.call];
  const [call] = questions;
  if (call === undefined) {
    const children = state.ties.children.map(({ run }) => run).join(", ");
    const hint = children && ` If a sub-agent asks, name its run: ${children}.`;
    throw new RefoldError(
      "not_waiting",
      `Run ${id} waits for no answer; its question may have been answered already.${hint}`,
    );
  }
  if (questions.length > 1)
    throw new RefoldError(
      "invalid_input",
      `Run ${id} asks several questions. Name one of these calls: ${questions.join(", ")}.`,
    );
  return { id, shift: await send(runtime, id, { kind: "answer", by: whoIs(options), call, text }, "all") };
}

/** `keepsDelivery` is for a cancel that is meant for the run's work only, and not for a result on its way out. */
export async function cancel(
  runtime: Runtime,
  id: string,
  options: Decision,
  { keepsDelivery }: { keepsDelivery?: true } = {},
): Promise<Started> {
  return {
    id,
    shift: await send(runtime, id, { kind: "cancel", by: whoIs(options), keepsDelivery }, "stop"),
  };
}

export async function steer(runtime: Runtime, id: string, text: string, options: Decision): Promise<Started> {
  checkText(text, "message");
  return { id, shift: await send(runtime, id, { kind: "steer", by: whoIs(options), text }, "none") };
}

export async function switchModel(
  runtime: Runtime,
  id: string,
  model: ResumeOptions["model"],
  options: Decision,
): Promise<Started> {
  const own = parseOptions(resumeOptions.required({ model: true }), { model });
  const { state } = await loadRun(runtime.store, id);
  if (state.run.outcome)
    throw new RefoldError("run_ended", `Run ${id} has already finished. Fork it with another model.`);
  const changes = changesFor(runtime, state.run, own);
  return { id, shift: await send(runtime, id, { kind: "resume", by: whoIs(options), changes }, "none") };
}
