import { INTERNALS } from "../base/internals.js";
import { expectKeys } from "../base/options.js";
import { isRecord } from "../base/text.js";
import { dueRuns } from "../kernel/scheduler.js";
import { deleteRun, start } from "../runs/control.js";
import { count } from "../runs/count.js";
import { observeRuns } from "../runs/gauge.js";
import { expectRun, listRuns } from "../runs/list.js";
import type { Decision, Started } from "../runs/requests.js";
import { kindOf, type RunKind } from "../runs/runtime.js";
import type { Selection } from "../runs/selection.js";
import { sql } from "../store/backend.js";
import { type Action, actOnRun, actOnSelection } from "./actions.js";
import type { Engine, Target } from "./api.js";
import { type Consent, expectConsent } from "./consent.js";
import { decode } from "./events.js";
import { handleOf, send } from "./machine-run.js";
import type { OnDemand } from "./on-demand.js";
import type { EngineOptions } from "./options.js";
import type { Run } from "./run.js";
import { type Core, withAgent } from "./runtime.js";
import { createCore } from "./wiring.js";

/** Opens a store, creating it if need be. Other processes may use the same store at the same time. */
export async function openEngine(options: EngineOptions = {}): Promise<Engine> {
  const core = await createCore(options);
  const engine = engineOf(core);
  await core.store.query(sql("SELECT 1")).catch(async (error) => {
    await engine.close();
    throw error;
  });
  core.ownTimers.start();
  await core.timetable.start();
  return engine;
}

function idOf(run: Target): string {
  return typeof run === "object" && run !== null ? run.id : run;
}

export function engineOf(core: Core): Engine {
  const { store, kernel } = core;
  const rest = async (): Promise<OnDemand> =>
    (await import("./on-demand.js")).onDemand(await withAgent(core));
  /** One handle serves every kind, so it fits whichever type the caller has named. */
  const handle = (started: Started): never => handleOf(core, started) as never;
  const byKind = async (run: Target, act: (kind: RunKind, id: string) => Promise<Started>): Promise<never> =>
    handle(await act(await kindOf(core, idOf(run)), idOf(run)));
  const action =
    (name: Action) =>
    async (target: Target | Selection, options?: Decision): Promise<never> =>
      isRecord(target) && !("id" in target)
        ? (actOnSelection(core, name, target, options) as never)
        : handle(await actOnRun(core, name, idOf(target as Target), options));
  const stopObserving = observeRuns(core);
  let closing: Promise<void> | undefined;
  const engine: Engine = {
    start: async (options: object) => handle(await start(core, options ?? {})),
    send: (run, event, options) => send(core, idOf(run), event, options),
    migrate: action("migrate"),
    get: async (id) => handle({ id: (await expectRun(store, id)).id, active: kernel.activeRun(id) }),
    list: (options) => listRuns(core, options),
    count: (options) => count(core, options),
    subscribe: (listener) => store.subscribe((stored) => listener(decode(stored))),
    resume: action("resume"),
    retry: action("retry"),
    pause: action("pause"),
    async resumeAll() {
      const runs: Run[] = [];
      for (const id of await dueRuns(kernel)) {
        if (await store.backend.isHeld(id)) continue;
        const resuming = kernel.request(id, { kind: "wake" }, { unlessDriven: true });
        const done = resuming.then(({ active }) => active?.done);
        done.catch(() => {});
        await resuming.catch(() => {});
        runs.push(handle({ id, active: { done } }));
      }
      core.ownTimers.adoptAll();
      await kernel.lanes.tendAll();
      return runs;
    },
    work: (options = {}) => core.workers.start(options),
    fork: (run, given?: Consent) =>
      byKind(run, async (kind, id) => {
        const { trust, ...options } = given ?? {};
        await expectConsent(core, id, trust);
        return kind.fork(id, options);
      }),
    approve: (run, options) =>
      byKind(run, (kind, id) =>
        kind.approve(id, expectKeys(options, ["call", "always", "arguments", "result", "by"])),
      ),
    deny: (run, options) =>
      byKind(run, (kind, id) => kind.deny(id, expectKeys(options, ["call", "reason", "by"]))),
    answer: (run, text, options) =>
      byKind(run, (kind, id) => kind.answer(id, text, expectKeys(options, ["call", "by"]))),
    cancel: action("cancel"),
    delete: (run) => deleteRun(core, idOf(run)),

    replay: (async (run: Target, options?: { at?: number }) => {
      const { replayRun } = await import("./replay.js");
      return (await replayRun(core, idOf(run), expectKeys(options, ["at"]))).result;
    }) as Engine["replay"],
    rerun: async (run, options) => (await rest()).rerun(idOf(run), options),
    steer: async (run, text, options) => handle(await (await rest()).steer(idOf(run), text, options)),
    switchModel: async (run, model, options) =>
      handle(await (await rest()).switchModel(idOf(run), model, options)),
    spawn: async (options) => (await rest()).spawn(options),
    sessions: {
      list: async () => (await rest()).sessions.list(),
      get: async (session) => (await rest()).sessions.get(session),
      messages: async (session) => (await rest()).sessions.messages(session),
      reset: async (session) => (await rest()).sessions.reset(session),
      compact: async (session, options) => (await rest()).sessions.compact(session, options),
    },
    prune: async (selected, options) => (await rest()).prune(selected, options),
    erase: async (options) => (await rest()).erase(options),
    async *export(selection, options) {
      yield* (await import("./archive/transfer.js")).exportText(
        store,
        selection,
        expectKeys(options, ["files"]),
      );
    },
    import: async (source, options) =>
      (await import("./archive/transfer.js")).importFrom(store, source, expectKeys(options, ["trust"])),

    close() {
      closing ??= (async () => {
        await Promise.all([core.timetable.stop(), core.ownTimers.stop(), core.workers.close(), core.close()]);
        stopObserving();
        await core.agent.close();
        await store.backend.close();
      })();
      return closing;
    },
  };
  return Object.assign(engine, { [INTERNALS]: async () => (await rest()).internals });
}
