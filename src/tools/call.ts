/** One call of a user's tool, from its raw input to its raw value. It knows nothing of models or logs. */
import { type Clock, sleepUntil } from "../base/clock.js";
import { tryRead } from "../base/errors.js";
import { copyJson } from "../base/json.js";
import { hasAttachments, type Shown } from "./attachments.js";
import type { CallContext, ToolContext, ToolDefinition } from "./define.js";
import { validate } from "./schema.js";
import { isFatal, parseInput, ToolError } from "./tool.js";

const LONGEST_RETRY_DELAY_MS = 300_000;

/** An AI SDK tool is also given the messages that led to its call, in that SDK's form. */
export const CONVERSATION: unique symbol = Symbol.for("refold.conversation");
export type HasConversation = { [CONVERSATION]?: () => object[] };

/** `unknown`: an unsafe attempt timed out, so it may have taken effect, or may yet. */
export type FailedAttempt = { outcome: "error" | "unknown"; error: unknown };
export type AttemptOutcome = { outcome: "ok"; value: unknown; shown?: Shown } | FailedAttempt;

export type AttemptOptions = Pick<ToolContext, "idempotencyKey" | "signal" | "progress"> & { clock: Clock };

/** A call whose input is valid. */
export interface PreparedCall {
  /** The tool's own idempotency key, as `name:key`. */
  key: string | undefined;
  /** Rejects if the tool's function does. */
  needsApproval(): Promise<boolean>;
  /** Runs the tool once, and never rejects. It passes `signal` on, and leaves it to the caller to stop waiting. */
  attempt(options: AttemptOptions): Promise<AttemptOutcome>;
}

/** Throws `InvalidArguments` or `InvalidContext` for what does not fit its schema, and whatever `key` throws. */
export async function prepareCall(
  definition: ToolDefinition,
  given: unknown,
  site: CallContext & HasConversation,
): Promise<PreparedCall> {
  const input = await parseInput(definition.input, given);
  const call = { ...site, context: await contextFor(definition, copyJson(site.context)) };
  return {
    key: definition.key && `${definition.name}:${definition.key(input, call)}`,
    async needsApproval() {
      for (const rule of [definition.approval, definition.needsApproval])
        if (typeof rule === "function" ? await rule(input, call) : rule) return true;
      return false;
    },
    attempt: (options) => attempt(definition, input, call, options),
  };
}

async function contextFor({ name, contextSchema }: ToolDefinition, context: unknown): Promise<unknown> {
  const checked = contextSchema ? await validate(contextSchema, context) : { value: context };
  if (checked.problem === undefined) return checked.value;
  throw new ToolError(
    "InvalidContext",
    `The run's context does not fit what ${name} needs: ${checked.problem}`,
  );
}

async function attempt(
  definition: ToolDefinition,
  input: unknown,
  call: CallContext,
  { clock, idempotencyKey, signal: stop, progress }: AttemptOptions,
): Promise<AttemptOutcome> {
  const { timeout } = definition;
  let isSettled = false;
  const start = (signal: AbortSignal): Promise<AttemptOutcome> => {
    const report = (data: unknown): void => {
      // An attempt that was given up may go on running, and must not be taken for the next.
      if (!signal.aborted && !isSettled) progress(data);
    };
    return run(definition, input, { progress: report, ...call, idempotencyKey, signal }).finally(() => {
      isSettled = true;
    });
  };
  if (timeout === undefined) return start(stop);

  const [late, settled] = [new AbortController(), new AbortController()];
  const running = start(AbortSignal.any([stop, late.signal]));
  const deadline = async (): Promise<AttemptOutcome> => {
    await sleepUntil(clock, clock.now() + timeout * 1000, AbortSignal.any([stop, settled.signal]));
    const failed = timedOut(definition);
    late.abort(failed.error);
    return failed;
  };
  try {
    const first = await Promise.race([running, deadline().catch(() => running)]);
    // A tool that throws as soon as it is aborted has timed out all the same.
    return late.signal.aborted ? timedOut(definition) : first;
  } finally {
    settled.abort();
  }
}

function timedOut({ name, timeout, effect = "unsafe" }: ToolDefinition): FailedAttempt {
  const caution = effect === "idempotent" ? " It may have taken effect." : "";
  const error = new ToolError("Timeout", `${name} did not finish within ${timeout} s.${caution}`);
  return { outcome: effect === "unsafe" ? "unknown" : "error", error };
}

async function run(
  definition: ToolDefinition,
  input: unknown,
  context: ToolContext,
): Promise<AttemptOutcome> {
  try {
    let value = definition.run(input, context);
    // `await` reads `then`, and a proxy that throws at that would make finished work look failed.
    if (tryRead(() => typeof (value as PromiseLike<unknown>).then === "function")) value = await value;
    if (isAsyncGenerator(value)) value = await lastValueOf(value, context);
    return hasAttachments(value)
      ? { outcome: "ok", value: value.value, shown: value["~refold"] }
      : { outcome: "ok", value };
  } catch (error) {
    return { outcome: "error", error };
  }
}

function isAsyncGenerator(value: unknown): value is AsyncGenerator {
  return tryRead(() => (value as Record<symbol, unknown>)[Symbol.toStringTag]) === "AsyncGenerator";
}

/** Reports each yield as progress. The value is what the generator returns, or else its last yield. */
export async function lastValueOf(
  source: AsyncIterable<unknown>,
  { signal, progress }: Pick<ToolContext, "signal" | "progress">,
): Promise<unknown> {
  const iterator = source[Symbol.asyncIterator]();
  let last: unknown;
  while (true) {
    const { done, value } = await iterator.next();
    if (done) return value === undefined ? last : value;
    last = value;
    progress?.(hasAttachments(value) ? value.value : value);
    // A generator that never waits for I/O would otherwise keep out the timeout and a cancel.
    await new Promise(setImmediate);
    if (signal.aborted) await iterator.return?.();
    signal.throwIfAborted();
  }
}

/** How long to wait before the next attempt, or undefined if none follows. `attempts` counts the one that has just failed. */
export function retryDelayMs(
  {
    effect = "unsafe",
    retries = 0,
    retryDelay = 1,
  }: Pick<ToolDefinition, "effect" | "retries" | "retryDelay">,
  { error }: FailedAttempt,
  attempts: number,
): number | undefined {
  const isFinal = isFatal(error) || tryRead(() => (error as { isRetryable?: unknown }).isRetryable) === false;
  if (effect === "unsafe" || attempts > retries || isFinal) return undefined;
  const first = retryDelay * 1000;
  return Math.round(
    Math.max(first, Math.min(first * 2 ** Math.min(attempts - 1, 30), LONGEST_RETRY_DELAY_MS)),
  );
}
