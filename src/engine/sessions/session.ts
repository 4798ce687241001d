import { z } from "zod";
import type { Clock } from "../../clock.js";
import { deliveryRoute, type Said, said } from "../../events/agents.js";
import { thinkingLevel } from "../../events/settings.js";
import { count, endStatus } from "../../events/shapes.js";
import { sha256 } from "../../events/stored.js";
import { SideStream } from "../../store/side-stream.js";
import type { Store } from "../../store/store.js";

/** What a session remembers from one run to the next, besides the conversation. */
const preferences = z
  .object({
    agentId: z.string(),
    spawnedBy: z.string(),
    harness: z.string(),
    harnessSession: z.string(),
    model: z.string(),
    thinking: thinkingLevel,
    /** The variable of the key that last worked. */
    authKey: z.string(),
    route: deliveryRoute,
    /** The skills on offer, with the version of each. */
    skills: z.record(z.string(), z.string()),
  })
  .partial();
export type Preferences = z.infer<typeof preferences>;

const spent = z.object({ inputTokens: count, outputTokens: count });

function event<Type extends string, Shape extends z.ZodRawShape>(
  type: Type,
  shape: Shape,
): z.ZodObject<{ type: z.ZodLiteral<Type>; data: z.ZodObject<Shape> }> {
  return z.object({ type: z.literal(type), data: z.object(shape) });
}

export const sessionEvent = z.discriminatedUnion("type", [
  event("session.created", { key: z.string() }),
  event("session.changed", { preferences }),
  event("session.queued", { run: z.string(), collects: z.boolean().optional() }),
  /** A run leaves the queue. One that was deleted has no status. */
  event("session.left", {
    run: z.string(),
    status: endStatus.optional(),
    said: z.array(said),
    usage: z.record(z.string(), spent),
  }),
  /** Text from outside the session's own runs. `id` makes it count once. */
  event("session.told", { id: z.string(), text: z.string() }),
  event("session.compacted", { dropped: count, summary: z.string() }),
  event("session.reset", {}),
]);
export type SessionEvent = z.infer<typeof sessionEvent>;

export interface Session extends Preferences {
  id: string;
  /** Empty if the session does not exist. */
  key: string;
  lastInteractionAt: number;
  /** Runs that have no outcome yet. The first has the turn. */
  queue: { run: string; collects?: boolean }[];
  summary: string | null;
  history: Said[];
  runs: number;
  byModel: Record<string, { runs: number; inputTokens: number; outputTokens: number }>;
  told: string[];
}

export const SESSION_PREFIX = "$session:";
const REMEMBERED_TELLINGS = 200;

export function sessionIdOf(key: string): string {
  return sha256(key).slice(0, 16);
}

function evolve(session: Session, { type, data, at }: SessionEvent & { at: number }): Session {
  switch (type) {
    case "session.created":
      return { ...session, key: data.key, lastInteractionAt: at };
    case "session.changed":
      return { ...session, ...data.preferences };
    case "session.queued":
      return { ...session, queue: [...session.queue, data], lastInteractionAt: at };
    case "session.left": {
      const byModel = { ...session.byModel };
      for (const [model, { inputTokens, outputTokens }] of Object.entries(data.usage)) {
        const sum = byModel[model] ?? { runs: 0, inputTokens: 0, outputTokens: 0 };
        byModel[model] = {
          runs: sum.runs + 1,
          inputTokens: sum.inputTokens + inputTokens,
          outputTokens: sum.outputTokens + outputTokens,
        };
      }
      const queue = session.queue.filter(({ run }) => run !== data.run);
      const runs = session.runs + (data.status ? 1 : 0);
      return {
        ...session,
        queue,
        runs,
        byModel,
        history: [...session.history, ...data.said],
        lastInteractionAt: at,
      };
    }
    case "session.told": {
      const history: Said[] = [...session.history, { role: "user", content: data.text }];
      return { ...session, history, told: [...session.told, data.id].slice(-REMEMBERED_TELLINGS) };
    }
    case "session.compacted":
      return { ...session, summary: data.summary, history: session.history.slice(data.dropped) };
    case "session.reset":
      return {
        ...session,
        summary: null,
        history: [],
        harness: undefined,
        harnessSession: undefined,
        skills: undefined,
      };
  }
}

export type SessionStream = SideStream<Session, SessionEvent>;

const CACHED_STREAMS = 200;
const caches = new WeakMap<Store, Map<string, SessionStream>>();

/** Streams in recent use keep their fold, so that reading one again costs only what is new. */
export function sessionStream(store: Store, id: string): SessionStream {
  const cache = caches.get(store) ?? new Map<string, SessionStream>();
  caches.set(store, cache);
  const initial: Session = {
    id,
    key: "",
    lastInteractionAt: 0,
    queue: [],
    summary: null,
    history: [],
    runs: 0,
    byModel: {},
    told: [],
  };
  const stream =
    cache.get(id) ??
    new SideStream(store, {
      name: SESSION_PREFIX + id,
      initial,
      parse: (raw) => sessionEvent.parse(raw),
      evolve,
    });
  cache.delete(id);
  cache.set(id, stream);
  if (cache.size > CACHED_STREAMS) cache.delete(cache.keys().next().value as string);
  return stream;
}

/** Records what `decide` makes of the session, which is created if need be. */
export function changeSession(
  { store, clock }: { store: Store; clock: Clock },
  key: string,
  decide: (session: Session) => SessionEvent[],
): Promise<Session> {
  return sessionStream(store, sessionIdOf(key)).change(clock.now(), (session) => [
    ...(session.key ? [] : [{ type: "session.created", data: { key } } as const]),
    ...decide(session),
  ]);
}
