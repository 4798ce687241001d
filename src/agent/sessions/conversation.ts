import { isDeepStrictEqual } from "node:util";
import { RefoldError } from "../../base/errors.js";
import { clip, paragraphs } from "../../base/text.js";
import { BUILTIN } from "../../harnesses/harness.js";
import { answerOf } from "../../models/answer.js";
import { offeredSkills } from "../learning/library.js";
import { settingsFor } from "../lifecycle/settings.js";
import { taskToolNames } from "../loop/toolbox.js";
import { askOnTheSide, consult } from "../models/consult.js";
import { emptyState } from "../reducer.js";
import type { EffectContext, Runtime } from "../runtime.js";
import { charsOf, pageOf, type Remembered, withoutSteps } from "./history.js";
import { withheldFromVisitor, withoutWithheld } from "./owners.js";
import { pagesOf, storePages } from "./pages.js";
import {
  CONVERSATION_SUMMARY_SYSTEM,
  conversationSummaryRequest,
  droppedTurns,
  earlierConversation,
} from "./prompts.js";
import { changed } from "./queue.js";
import { expectSession } from "./resolve.js";
import { type Session, sessionStream } from "./session.js";

const LONGEST_SUMMARY_CHARS = 8000;
/** A conversation up to this long costs less in the run's own log than as pages. */
const LONGEST_INLINE_CHARS = 2000;

function lengthOf(history: readonly Remembered[]): number {
  return history.reduce((sum, message) => sum + charsOf(message), 0);
}

/** How many of the oldest turns to drop so that at most `keptChars` stay, from a turn of the user's on. */
function turnsToDrop(history: readonly Remembered[], keptChars: number): number {
  let left = lengthOf(history);
  const cut = history.findIndex((message) => {
    const fits = left <= keptChars && message.role === "user";
    left -= charsOf(message);
    return fits;
  });
  return cut < 0 ? history.length : cut;
}

interface Summaries {
  summary: string;
  sharedSummary?: string;
}

function forVisitors(runtime: Runtime, turns: Remembered[]): Remembered[] {
  const withheld = withheldFromVisitor(runtime);
  return turns.map((message) => withoutWithheld(message, withheld));
}

/** An owner's summary is not for others if it was made from anything that they may not see. */
function ownersSummary(runtime: Runtime, before: Session, turns: Remembered[], summary: string): Summaries {
  if (before.sharedSummary === undefined && lengthOf(forVisitors(runtime, turns)) === lengthOf(turns))
    return { summary };
  return { summary, sharedSummary: droppedTurns(before.sharedSummary ?? before.summary, turns.length) };
}

/** Anyone else's summary is for all, and is added to one that only owners may see. */
function visitorsSummary({ summary: owners, sharedSummary }: Session, summary: string): Summaries {
  return sharedSummary === undefined
    ? { summary }
    : { summary: paragraphs(owners, summary), sharedSummary: summary };
}

function compacted(
  { store, clock, secrets }: Runtime,
  before: Session,
  dropped: number,
  { summary, sharedSummary }: Summaries,
): Promise<Session> {
  const stored = (text: string): string => secrets.redact(clip(text, LONGEST_SUMMARY_CHARS));
  return sessionStream(store, before.id).change(clock.now(), (session) =>
    // Someone else may have compacted, rewound or reset it meanwhile.
    session.summary === before.summary &&
    isDeepStrictEqual(session.history.slice(0, dropped), before.history.slice(0, dropped))
      ? [
          {
            type: "session.compacted",
            data: {
              dropped,
              summary: stored(summary),
              sharedSummary: sharedSummary && stored(sharedSummary),
            },
          },
        ]
      : [],
  );
}

/** Gives the run its session's conversation, compacted if it would fill a quarter of the context. */
export async function joinSession(work: EffectContext): Promise<void> {
  const { runtime, journal } = work;
  const { ties, run } = journal.state;
  if (!ties.session || ties.history) return;
  const { skills } = await offeredSkills(runtime, journal.state);
  const snapshot = Object.fromEntries(skills.map(({ name, version }) => [name, version]));
  let session = await sessionStream(runtime.store, ties.session.id).change(runtime.clock.now(), (now) =>
    changed(now, { skills: snapshot }),
  );

  // A token is about four characters, so this many characters are a quarter of the budget.
  const maxChars = run.settings.contextBudget;
  // A harness takes only text, and servers refuse calls in a request that offers no tools.
  const { sessionHistory, harness, disableTools, mcp, withheldTools = [] } = run.settings;
  const takesCalls =
    !harness && !disableTools && (mcp !== undefined || taskToolNames(journal.state).length > 0);
  const isOwners = withheldTools.length === 0;
  const summaryOf = ({ summary, sharedSummary }: Session): string | null =>
    isOwners ? summary : (sharedSummary ?? summary);
  const historyOf = ({ history }: Session): Remembered[] =>
    sessionHistory === "full" && takesCalls
      ? history.map((message) => withoutWithheld(message, withheldTools))
      : history.map(withoutSteps);
  if (lengthOf(historyOf(session)) > maxChars) {
    const dropped = turnsToDrop(historyOf(session), maxChars / 2);
    const turns = historyOf(session).slice(0, dropped);
    const earlier = summaryOf(session);
    const user = conversationSummaryRequest(
      earlier,
      isOwners ? turns : forVisitors(runtime, turns),
      maxChars,
    );
    const { text, error } = await consult(work, {
      purpose: "summary",
      system: CONVERSATION_SUMMARY_SYSTEM,
      user,
    });
    const written = (error === undefined && answerOf(text)) || droppedTurns(earlier, dropped);
    const summaries = isOwners
      ? ownersSummary(runtime, session, turns, written)
      : visitorsSummary(session, written);
    session = await compacted(runtime, session, dropped, summaries);
  }
  const summary = summaryOf(session);
  const recap: Remembered[] =
    summary === null ? [] : [{ role: "user", content: earlierConversation(summary) }];
  // Pages do not pass through the journal, and this engine may know a key that an earlier one did not.
  const history: Remembered[] = JSON.parse(runtime.secrets.stringify([...recap, ...historyOf(session)]));
  const pages = pageOf(history).length > LONGEST_INLINE_CHARS ? pagesOf(history) : undefined;
  const includes = pages && (await storePages(work, pages));
  work.signal.throwIfAborted();
  journal.record(
    "session.joined",
    {
      history: pages ? [] : history,
      includes,
      key: session.authKey,
      harnessSession: session.harnessSession,
      hadReply: Object.keys(session.byModel).length > 0 || ties.parent?.run !== undefined || undefined,
    },
    pages,
  );
}

function refuseBusy({ key, queue }: Session): void {
  if (queue[0])
    throw new RefoldError(
      "run_active",
      `The session ${key} is busy with run ${queue[0].run}. Let that end, or cancel it.`,
    );
}

/** Forgets the conversation and the pinned harness. The model, the route and the totals stay. */
export async function resetSession(runtime: Runtime, name: string): Promise<Session> {
  const session = await expectSession(runtime.store, name);
  const reset = await sessionStream(runtime.store, session.id).change(runtime.clock.now(), (now) => {
    refuseBusy(now);
    return [{ type: "session.reset", data: {} }];
  });
  if (session.harnessSession)
    await runtime.harnesses.get(session.harness ?? "")?.reset?.(session.harnessSession);
  return reset;
}

/** Puts a summary in place of the whole conversation. If the model fails, nothing is lost. */
export async function compactSession(
  runtime: Runtime,
  name: string,
  signal: AbortSignal = new AbortController().signal,
): Promise<Session> {
  const session = await expectSession(runtime.store, name);
  refuseBusy(session);
  signal.throwIfAborted();
  const harness = runtime.harnesses.get(session.harness ?? "");
  if (session.harnessSession && harness?.compact) await harness.compact(session.harnessSession);
  if (session.history.length === 0 || (session.harnessSession && harness?.compact)) return session;

  const agent = runtime.agents[session.agentId ?? ""];
  const settings = settingsFor(runtime, {
    model: session.model ?? agent?.model ?? runtime.defaults.model,
    harness: BUILTIN,
    skills: [],
    inherited: session.modelObjects,
  });
  const thinking = session.thinking ?? agent?.thinking ?? settings.thinking;
  const blank = emptyState(runtime.charts);
  const user = conversationSummaryRequest(session.summary, session.history, settings.contextBudget);
  const { text, error } = await askOnTheSide(
    runtime,
    { ...blank, run: { ...blank.run, settings: { ...settings, thinking } } },
    { purpose: "summary", system: CONVERSATION_SUMMARY_SYSTEM, user },
    signal,
  );
  const summary = answerOf(text);
  if (error === undefined && summary)
    return compacted(
      runtime,
      session,
      session.history.length,
      ownersSummary(runtime, session, session.history, summary),
    );
  const why = error ?? "its reply was empty";
  throw new RefoldError("summary_failed", `The model wrote no summary (${why}). The session is unchanged.`);
}
