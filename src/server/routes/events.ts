import { z } from "zod";
import type { RunEvent } from "../../engine/index.js";
import { decode, expectRun, lastSeq, noSuchEvent, readEvent, runHandle } from "../../engine/index.js";
import { RefoldError } from "../../errors.js";
import { type Route, route } from "../route.js";
import { afterEvent, runEvent } from "../schemas.js";

/** Proxies drop a connection that is silent for a minute or so. */
const HEARTBEAT_MS = 15_000;

/** It reads the log only as fast as the client takes it, so a slow one costs no memory. */
function eventStream(follow: (signal: AbortSignal) => AsyncIterable<RunEvent>): ReadableStream<Uint8Array> {
  const left = new AbortController();
  const events = follow(left.signal)[Symbol.asyncIterator]();
  let heartbeat: NodeJS.Timeout | undefined;
  return new ReadableStream({
    start(stream) {
      stream.enqueue(Buffer.from("retry: 1000\n\n"));
    },
    async pull(stream) {
      heartbeat = setInterval(() => stream.enqueue(Buffer.from(":\n\n")), HEARTBEAT_MS);
      // After a failure the client comes back with its last id, and that request is told why.
      const next = await events.next().catch(() => undefined);
      clearInterval(heartbeat);
      if (left.signal.aborted) return;
      if (!next || next.done) return stream.close();
      stream.enqueue(Buffer.from(`id: ${next.value.seq}\ndata: ${JSON.stringify(next.value)}\n\n`));
    },
    async cancel() {
      clearInterval(heartbeat);
      left.abort();
      await events.return?.();
    },
  });
}

function lastEventId({ headers }: Request): number | undefined {
  const sent = headers.get("last-event-id");
  if (!sent) return undefined;
  const parsed = afterEvent.safeParse(sent);
  if (parsed.success) return parsed.data;
  throw new RefoldError("invalid_input", "Last-Event-ID must be the seq of the last event that you have.");
}

export const eventsRoute: Route = route({
  name: "followEvents",
  method: "get",
  path: "/v1/runs/{id}/events",
  summary: "A run's events, through waits and crashes, until it ends. Each one's id is its seq.",
  input: z.strictObject({
    after: afterEvent.optional().describe("Start after this event. A Last-Event-ID header overrules it."),
  }),
  output: runEvent,
  streams: true,
  async handle({ runtime, id, input, request }) {
    const after = lastEventId(request) ?? input.after ?? 0;
    const { ended } = await expectRun(runtime.store, id);
    const last = await lastSeq(runtime.store, id);
    if (after > last) throw noSuchEvent(after, last);
    // This is what tells an EventSource to stop coming back.
    if (ended && after === last) return new Response(null, { status: 204 });
    // An event that cannot be read ends a stream, and only here can the client be told why.
    const next = await readEvent(runtime.store, id, after + 1);
    if (next) decode(next);
    const headers = { "content-type": "text/event-stream", "x-accel-buffering": "no" };
    // No one would read the stream of a HEAD, and so no one would end it.
    if (request.method === "HEAD") return new Response(null, { headers });
    const run = runHandle(runtime, id);
    return new Response(
      eventStream((signal) => run.events({ follow: true, after, signal })),
      { headers },
    );
  },
});
