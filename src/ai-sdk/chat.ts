import { codeOf, RefoldError } from "../base/errors.js";
import {
  type Engine,
  type EngineInternals,
  nextEvent,
  type Run,
  type RunResult,
  type SessionMessage,
  type Wait,
} from "../engine/index.js";
import type { SessionAccess } from "./access.js";
import { type Display, Translator } from "./chunks.js";
import { type Chunk, cardId, type Part, type UiMessage } from "./protocol.js";
import { type Intent, taskOf } from "./read-request.js";
import { answers, replacing, runIdFor } from "./turn-ids.js";

interface Waiter {
  run: string;
  wait: Wait;
  /** The user is the one to settle it. */
  isUsers: boolean;
}

const BY = "the user";
/** A run that no one drives sends no notice when that changes, so it is looked at this often. */
const RECHECK_MS = 5000;

function unless(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (!codes.includes(codeOf(error) ?? "")) throw error;
  };
}

async function isRetriedAfter(run: Run, after: number, through: number): Promise<boolean> {
  if (after >= through) return false;
  for await (const { type, seq } of run.events({ after })) {
    if (type === "run.retried") return true;
    if (seq >= through) break;
  }
  return false;
}

/** One session, as one request may use it. It keeps nothing, so any process can serve the next request. */
export class Chat {
  constructor(
    private readonly engine: Engine,
    private readonly internals: EngineInternals,
    private readonly access: SessionAccess,
    private readonly display: Display,
  ) {}

  async messages(): Promise<SessionMessage[]> {
    return (await this.#queue()) ? this.internals.messages(this.access) : [];
  }

  /** The same message gives the same run, so a request can be repeated. An edit or a regenerate replaces its turn and all later ones. */
  async send(message: UiMessage, intent: Intent): Promise<Run> {
    const { sessionKey } = this.access;
    const task = taskOf(message);
    const id = runIdFor(sessionKey, message.id, task);
    const turns = await this.internals.turns(sessionKey);
    const earlier = turns.findLast((run) => answers(run, sessionKey, message.id));
    if (earlier === undefined) {
      if (intent !== "send") await this.internals.finishRewinds(sessionKey);
      return this.#start(id, task);
    }
    const isUnderWay = intent !== "regenerate" || (await this.#queue())?.includes(earlier);
    const isRepeat =
      earlier.startsWith(id) && (intent === "send" || (earlier === turns.at(-1) && isUnderWay));
    const sent = isRepeat && (await this.#ownRun(earlier));
    if (sent) return sent;

    for (const run of turns.slice(turns.lastIndexOf(earlier)))
      if (!(await this.#mayReplace(run)))
        throw new RefoldError(
          "invalid_input",
          "That would remove someone else's message from this chat, or one that had more tools than you have now. Send a new message instead.",
        );
    // The history has no files, so a page that has been reloaded cannot send them again.
    const next =
      intent === "regenerate" ? { ...(await this.internals.attachmentsOf(earlier)), ...task } : task;
    await this.internals.rewind(sessionKey, earlier, next);
    return this.#start(replacing(id, earlier), next);
  }

  async #start(id: string, task: ReturnType<typeof taskOf>): Promise<Run> {
    const { canApprove: _canApprove, ...options } = this.access;
    const [first] = (await this.#queue()) ?? [];
    // A user who writes instead of deciding has moved on.
    const ahead = first === undefined ? undefined : await this.#ownRun(first);
    const waiters = ahead ? await this.#waitersOf(await ahead.show()) : [];
    const movesOn = waiters.length > 0 && waiters.every(({ isUsers }) => isUsers);
    return this.engine.start({
      completion: "reply",
      ...(movesOn && { queue: "interrupt" }),
      ...options,
      ...task,
      id,
    });
  }

  async #mayReplace(id: string): Promise<boolean> {
    const writer = (await (await this.#ownRun(id))?.show())?.labels?.user;
    const { user = writer } = this.access.labels ?? {};
    return (writer === undefined || writer === user) && !(await this.internals.hiddenIn(id, this.access));
  }

  /** Passes on the decisions and client tools' results in a reply. Only those that its run now waits for count. */
  async decide({ id, parts }: UiMessage): Promise<{ run: Run; settled: Chunk[] }> {
    const run = await this.#ownRun(id);
    if (!run) throw new RefoldError("run_not_found", `This chat has no reply ${id}.`);
    const settled: Chunk[] = [];
    for (const waiter of await this.#waitersOf(await run.show())) {
      const toolCallId = cardId(waiter.run, waiter.wait.callId ?? "");
      const part = parts.find((one) => one.toolCallId === toolCallId);
      if (!part || !waiter.isUsers) continue;
      await this.#pass(waiter, part)?.catch(unless("not_waiting", "run_ended"));
      // The result of a sub-agent's or a harness's call is in no event of this run.
      if (part.state === "approval-responded" && (waiter.run !== id || waiter.wait.live)) {
        const type = part.approval?.approved ? "tool-output-available" : "tool-output-denied";
        settled.push({ type, toolCallId, ...(part.approval?.approved && { output: "Approved." }) });
      }
    }
    return { run, settled };
  }

  async stop(): Promise<void> {
    // The last first, so that none of them gets the turn in between.
    for (const id of ((await this.#queue()) ?? []).toReversed())
      await this.engine.cancel(id, { by: BY }).catch(unless("run_ended", "run_not_found"));
  }

  /** The runs with no answer yet. With none it is the latest, since that may have ended while the client was away. */
  async runsToResume(): Promise<Run[]> {
    const queue = (await this.#queue()) ?? [];
    const latest = queue.length > 0 ? undefined : (await this.messages()).findLast(({ runId }) => runId);
    const runs = await Promise.all((latest?.runId ? [latest.runId] : queue).map((id) => this.#ownRun(id)));
    return runs.filter((run) => run !== undefined);
  }

  /** A run's reply, until it has its outcome or needs the user. Returns the run's result, if it has one. */
  async *reply(
    run: Run,
    signal: AbortSignal,
    had: Part[] = [],
  ): AsyncGenerator<Chunk, RunResult | undefined> {
    const hides = await this.internals.hiddenIn(run.id, this.access);
    // An owner's model may think aloud about what only owners may see.
    const display = hides ? { ...this.display, hides, sendReasoning: false } : this.display;
    const translator = new Translator(run.id, display, had);
    let [after, told] = [0, "[]"];
    const tell = (waits: Pick<Wait, "kind" | "tool">[]): Chunk[] => {
      const was = told;
      told = JSON.stringify(waits);
      return told === was ? [] : [{ type: "data-waiting", id: "waiting", data: waits }];
    };
    while (!signal.aborted) {
      for await (const part of run.stream({ after, signal })) {
        yield* [...tell([]), ...translator.chunksOf(part)];
        if (part.type !== "event") continue;
        after = part.event.seq;
        // By then the session has the answer, so the history has it too.
        if (!["run.delivered", "delivery.failed", "run.ended"].includes(part.event.type)) continue;
        const result = await run.show();
        if (!(await isRetriedAfter(run, after, result.seq))) return result;
      }
      const result = await run.show();
      const waiters = result.seq > after ? [] : await this.#waitersOf(result);
      const asksUser = waiters.some(({ isUsers }) => isUsers);
      yield* asksUser ? translator.closeText() : translator.withdraw();
      for (const { run: id, wait, isUsers } of waiters) {
        if (isUsers || (!asksUser && id === run.id && wait.tool && !wait.live))
          yield* translator.ask(id, wait, isUsers);
      }
      if (asksUser) return undefined;
      if (result.seq > after) continue;
      const waits = result.status === "queued" ? result.waitingFor : waiters.map(({ wait }) => wait);
      yield* tell(waits.map(({ kind, tool }) => ({ kind, tool })));
      await this.#awaitNews(run, result, waits, signal);
    }
    return undefined;
  }

  /** Takes up a run that a restart has cut short, or whose wait is over. */
  async #awaitNews(run: Run, { seq }: RunResult, waits: Wait[], left: AbortSignal): Promise<void> {
    const isDue = waits.length === 0 || waits.some(({ until }) => until !== undefined && until <= Date.now());
    if (isDue && !this.access.detach) await this.internals.wake(run.id);
    const recheck = new AbortController();
    const timer = setTimeout(() => recheck.abort(), RECHECK_MS);
    const signal = AbortSignal.any([left, recheck.signal]);
    try {
      await nextEvent(run, seq, signal);
    } finally {
      clearTimeout(timer);
    }
  }

  #pass({ run, wait: { kind, callId: call } }: Waiter, part: Part): Promise<Run> | undefined {
    const { engine } = this;
    const { state, approval, output, errorText } = part;
    if (kind === "approval") {
      if (state !== "approval-responded") return undefined;
      if (approval?.approved) return engine.approve(run, { call, by: BY });
      return engine.deny(run, { call, by: BY, reason: approval?.reason });
    }
    if (state === "output-error") return engine.deny(run, { call, by: BY, reason: errorText });
    if (state !== "output-available") return undefined;
    if (kind === "client") return engine.approve(run, { call, by: BY, result: output ?? null });
    return engine.answer(run, typeof output === "string" ? output : JSON.stringify(output), { call, by: BY });
  }

  /** Budgets, outages and calls with an unknown outcome are the operator's business. */
  #isUsers({ kind, tool }: Wait): boolean {
    if (kind === "approval") return this.access.canApprove === true;
    return (kind === "client" || kind === "question") && tool !== undefined;
  }

  async #waitersOf(result: RunResult): Promise<Waiter[]> {
    const waiters = await this.internals.waitersOf(result);
    // To decide or answer in an owner's run would be to use the owner's tools.
    const isOwners =
      waiters.length > 0 && (await this.internals.hiddenIn(result.id, this.access)) !== undefined;
    return waiters.flatMap(({ id, waitingFor }) =>
      waitingFor.map((wait) => ({ run: id, wait, isUsers: !isOwners && this.#isUsers(wait) })),
    );
  }

  /** Undefined: there is no such session yet. One that only has this key as its id is another's. */
  async #queue(): Promise<string[] | undefined> {
    const { sessionKey } = this.access;
    const session = await this.engine.sessions.get(sessionKey).catch(unless("session_not_found"));
    return session?.key === sessionKey ? session.queue : undefined;
  }

  async #ownRun(id: string): Promise<Run | undefined> {
    const run = await this.engine.get(id).catch(unless("run_not_found"));
    return (await run?.show())?.sessionKey === this.access.sessionKey ? run : undefined;
  }
}
