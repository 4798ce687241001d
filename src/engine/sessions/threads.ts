import type { Channel } from "../../events/agents.js";
import type { Store } from "../../store/store.js";
import type { Runtime } from "../runtime.js";
import { changeSession, type Session, sessionIdOf, sessionStream } from "./session.js";

/** Outside any group or thread, a conversation is with its sender. It is also the key of the session that keeps a binding which has no other. */
function threadOf({ platform, group, thread, sender }: Channel): string {
  const parts = [platform, group, thread, (group ?? thread) ? undefined : sender];
  return `thread:${parts.map((part = "") => encodeURIComponent(part)).join(":")}`;
}

/** The binding is kept by the requester's session, so that it never catches another conversation's messages. */
export async function bindThread(
  runtime: Runtime,
  requesterKey: string | undefined,
  channel: Channel,
  to: string,
): Promise<void> {
  const thread = threadOf(channel);
  await changeSession(runtime, requesterKey ?? thread, ({ threads }) =>
    threads[thread] === to ? [] : [{ type: "session.bound", data: { thread, to } }],
  );
}

/** The sub-agent's session that takes this channel's messages in place of the one addressed, if any does. */
export async function boundSession(
  store: Store,
  addressed: Session | undefined,
  channel: Channel,
): Promise<Session | undefined> {
  const thread = threadOf(channel);
  const read = (key: string): Promise<Session> => sessionStream(store, sessionIdOf(key)).read();
  // A sub-agent may have passed the thread on to one of its own.
  const line: Session[] = [];
  let key = (addressed ?? (await read(thread))).threads[thread];
  while (key !== undefined && !line.some((passed) => passed.key === key)) {
    const child = await read(key);
    if (child.thread !== "session" && !(child.thread === "run" && child.queue.length > 0)) break;
    line.push(child);
    key = child.threads[thread];
  }
  return line.at(-1);
}
