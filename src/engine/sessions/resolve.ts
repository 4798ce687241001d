import { RefoldError } from "../../errors.js";
import type { Channel } from "../../events/agents.js";
import { streamNames } from "../../store/events.js";
import type { Store } from "../../store/store.js";
import { SESSION_PREFIX, type Session, sessionIdOf, sessionStream } from "./session.js";
import { boundSession } from "./threads.js";

export interface SessionAddress {
  sessionKey?: string;
  sessionId?: string;
  to?: string;
  agentId?: string;
  channel?: Channel;
}

async function existing(store: Store, id: string): Promise<Session | undefined> {
  const session = /^[0-9a-f]{16}$/.test(id) ? await sessionStream(store, id).read() : undefined;
  return session?.key ? session : undefined;
}

export interface Addressed extends Session {
  /** Set if a thread has led here. It has the session and the agent that the message was meant for. */
  inPlaceOf?: { key?: string; agentId?: string };
}

/** The session that an address leads to. One that does not exist yet is created by its first run. */
export async function resolveSession(store: Store, address: SessionAddress): Promise<Addressed | undefined> {
  const named = await namedSession(store, address);
  const bound = address.channel && (await boundSession(store, named, address.channel));
  return bound
    ? { ...bound, inPlaceOf: { key: named?.key, agentId: addressedAgent(named, address.agentId) } }
    : named;
}

/** The agent whose rights a message has. It is never a sub-agent's own, since a model chose that. */
export function addressedAgent(
  session: Addressed | undefined,
  named: string | undefined,
): string | undefined {
  if (session?.inPlaceOf) return session.inPlaceOf.agentId;
  if (session?.confines) return named === session.agentId ? undefined : named;
  return named ?? session?.agentId;
}

async function namedSession(
  store: Store,
  { sessionKey, sessionId, to, agentId = "main" }: SessionAddress,
): Promise<Session | undefined> {
  const byId =
    sessionKey === undefined && sessionId !== undefined ? await existing(store, sessionId) : undefined;
  const key =
    sessionKey ?? byId?.key ?? (sessionId === undefined ? to && `agent:${agentId}:${to}` : `id:${sessionId}`);
  return key ? { ...(await sessionStream(store, sessionIdOf(key)).read()), key } : undefined;
}

/** By key or by id. */
export async function findSession(store: Store, name: string): Promise<Session | undefined> {
  return (
    (await existing(store, sessionIdOf(name))) ??
    (await existing(store, name)) ??
    existing(store, sessionIdOf(`id:${name}`))
  );
}

export async function expectSession(store: Store, name: string): Promise<Session> {
  const session = await findSession(store, name);
  if (session) return session;
  throw new RefoldError(
    "session_not_found",
    `There is no session ${name}. \`refold sessions list\` shows those there are.`,
  );
}

/** The most recently used first. */
export async function listSessions(store: Store): Promise<Session[]> {
  const sessions: Session[] = [];
  for await (const name of streamNames(store, SESSION_PREFIX)) {
    sessions.push(await sessionStream(store, name.slice(SESSION_PREFIX.length)).read());
  }
  return sessions.sort((a, b) => b.lastInteractionAt - a.lastInteractionAt);
}
