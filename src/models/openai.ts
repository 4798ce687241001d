import type OpenAI from "openai";
import type { ModelRequest } from "../state/request.js";
import { Assembly } from "./assemble.js";
import { rootCause } from "./classify.js";
import { clientFor, type Server, unreachable, withoutKey } from "./http.js";
import { type ModelCall, ModelFailure, type ModelReply } from "./model.js";
import { readChunks } from "./sse.js";
import { type WireTarget, wireRequest } from "./wire.js";

export interface HttpTarget extends WireTarget, Server {}

/** Usage comes after the finish reason, and some servers then never close. */
const AFTER_FINISH_SECONDS = 2;

/** One attempt over HTTP. The SDK neither retries nor times it: the machines and these deadlines do. */
export async function streamReply(
  target: HttpTarget,
  request: ModelRequest,
  call: ModelCall,
): Promise<ModelReply> {
  call.signal.throwIfAborted();
  const { firstChunkTimeout, idleTimeout, totalTimeout } = target.habits;
  const stop = new AbortController();
  const abort = (): void => stop.abort(call.signal.reason);
  const giveUpAfter = (seconds: number, what: string): NodeJS.Timeout =>
    setTimeout(
      () => stop.abort(new ModelFailure("timeout", `${what} ${seconds} s.`)),
      Math.min(seconds * 1000, 2 ** 31 - 1),
    );
  const total = giveUpAfter(totalTimeout, "The reply took more than");
  let quiet = giveUpAfter(firstChunkTimeout, "The reply did not begin within");
  call.signal.addEventListener("abort", abort);

  const assembly = new Assembly(call.onText);
  const take = (chunk: unknown): void => {
    const wasFinished = assembly.isFinished;
    const grew = assembly.add(chunk);
    if (wasFinished && !grew) return;
    clearTimeout(quiet);
    quiet = assembly.isFinished
      ? setTimeout(() => stop.abort(), AFTER_FINISH_SECONDS * 1000)
      : giveUpAfter(idleTimeout, "The reply stalled for");
  };
  try {
    const body = wireRequest(request, target) as unknown as OpenAI.ChatCompletionCreateParamsStreaming;
    const response = await clientFor(target, stop.signal).chat.completions.create(body).asResponse();
    await readChunks(response, target.baseUrl, take);
  } catch (error) {
    call.signal.throwIfAborted();
    const cause = stop.signal.aborted ? stop.signal.reason : rootCause(error);
    if (cause instanceof ModelFailure) {
      cause.message = withoutKey(cause.message, target.apiKey);
      throw cause;
    }
    // Once the reply has finished, only the end of the stream is missing.
    if (!assembly.isFinished) throw unreachable(target.baseUrl, cause);
  } finally {
    clearTimeout(total);
    clearTimeout(quiet);
    call.signal.removeEventListener("abort", abort);
    stop.abort();
  }
  return assembly.reply();
}
