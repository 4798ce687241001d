import { RefoldError } from "../base/errors.js";
import type { Kind, KindHooks, Performer } from "../kernel/kind.js";
import { budgetNews } from "../runs/family.js";
import { decide } from "./decide.js";
import { EFFECTS } from "./effects.js";
import type { Draft } from "./events.js";
import { gatherFromChildren, hasUnmergedChildFiles } from "./files/gather.js";
import { isElsewhere } from "./files/placement.js";
import { cutByFork } from "./files/prompts.js";
import { bringWorkspace, checkMovable } from "./files/relocate.js";
import { holdsBackResult } from "./learning/evolve.js";
import { adaptToEngine, checkDrivable } from "./lifecycle/drivable.js";
import { activeMeta, hasEnded } from "./lifecycle/pending.js";
import { reopen } from "./lifecycle/retry-view.js";
import { Toolbox } from "./loop/toolbox.js";
import { traceOf } from "./observers/telemetry.js";
import { agentReducer } from "./reducer.js";
import { type Of, parseRequest } from "./requests.js";
import { CallList, resultOf } from "./result.js";
import type { EffectContext, Journal, Runtime } from "./runtime.js";
import { standsInLine, tryAdmit } from "./sessions/admission.js";
import { takePlace } from "./sessions/queue.js";
import type { Settings } from "./settings.js";
import type { RunState } from "./state.js";
import { relayToParent, resultForParent } from "./subagents/children.js";
import { CHILD_GONE, childResult } from "./subagents/prompts.js";
import { timerOf } from "./timers.js";

/** The agent as a kind of run. `runtime` is a function, since the runtime holds the kind in turn. */
export function agentKind(runtime: () => Runtime): Kind<RunState, Draft> {
  return {
    ...agentReducer,
    decide: (state, request) => decide(runtime(), state, parseRequest(request)),
    open: (journal) => performerFor(runtime(), journal),
    startsWork: ["model.requested", "tool.started", "verification.started"],
    timer: (journal) => timerOf(runtime(), journal),
    result: (state) => (state.run.outcome && !holdsBackResult(state) ? resultForParent(state) : undefined),
    lostChild: (run) => ({ run, status: "cancelled", message: childResult(run, "cancelled", CHILD_GONE) }),
    tally() {
      const calls = new CallList();
      return { add: (event) => calls.add(event), total: (state) => resultOf(state, calls.list()) };
    },
    onFork: ({ calls }) =>
      calls.open.map(({ id: call, name: tool, started, ranBefore }) => ({
        type: "tool.finished",
        data: {
          call,
          tool,
          outcome: "interrupted",
          output: cutByFork(started !== undefined || ranBefore === true),
        },
      })),
    hooks: hooksOf(runtime),
  };
}

function hooksOf(runtime: () => Runtime): KindHooks<RunState, Draft> {
  const changesIn = (request: unknown): Partial<Settings> =>
    (request as Partial<Of<"resume">> | undefined)?.changes ?? {};
  return {
    isMessage: ({ kind }) => kind === "steer" || kind === "childReported",
    forChildren: budgetNews,
    onLock: (state) => takePlace(runtime(), state),
    onRecord(journal, event) {
      const { router, observer } = runtime();
      const { state, stream } = journal;
      if (hasEnded(state)) router.objects.release(stream);
      else router.objects.retain(stream, state.run.settings.modelObjects);
      if (observer) journal.whenDurable(() => observer(event(), state));
      if (state.ties.parent?.streams) journal.whenDurable(() => relayToParent(runtime(), state, event()));
    },
    isElsewhere: (state) => isElsewhere(runtime(), state),
    async checkDrivable(now, request) {
      const state = request?.kind === "retry" && hasEnded(now) ? reopen(now) : now;
      checkDrivable(runtime(), state, changesIn(request));
      await checkMovable(runtime(), state);
    },
    onClaim: (journal) => adaptToEngine(runtime(), journal),
    standsInLine,
    admit: (state) => tryAdmit(runtime(), state),
  };
}

async function performerFor(runtime: Runtime, journal: Journal): Promise<Performer<Draft>> {
  await bringWorkspace(runtime, journal);
  const trace = traceOf(runtime, journal);
  const shared = {
    runtime,
    journal,
    toolbox: new Toolbox(runtime, journal),
    memory: {},
    inSpan: trace?.withinCall.bind(trace),
  };
  return {
    async perform(_effect, signal) {
      const work = (): Promise<void> => perform({ signal, ...shared });
      return void (await (trace ? trace.withinRun(work) : work()));
    },
    close(error) {
      trace?.end(error);
    },
  };
}

/** Runs the effect that the innermost state names. */
async function perform(work: EffectContext): Promise<void> {
  const { journal, signal } = work;
  while (hasUnmergedChildFiles(work) && !signal.aborted) await gatherFromChildren(work);
  // The run may have moved on meanwhile.
  const name = signal.aborted ? undefined : activeMeta(journal.state).effect;
  if (name === undefined) return;
  const effect = EFFECTS[name];
  if (!effect)
    throw new RefoldError(
      "effect_unknown",
      `The run's machines ask for ${name}. Upgrade refold to resume it.`,
    );
  await effect(work);
}
