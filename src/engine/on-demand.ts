/** The engine's methods that need the agent's code. A program that calls none of them never loads this file. */

import { steer, switchModel } from "../agent/lifecycle/control.js";
import { compactSession, resetSession } from "../agent/sessions/conversation.js";
import { infoOf } from "../agent/sessions/info.js";
import { sessionMessages } from "../agent/sessions/messages.js";
import { expectSession, listSessions } from "../agent/sessions/resolve.js";
import { spawn } from "../agent/subagents/from-outside.js";
import { expectKeys } from "../base/options.js";
import type { ModelObject } from "../models/objects.js";
import type { Decision, Started } from "../runs/requests.js";
import type { Engine } from "./api.js";
import { type Consent, expectConsent } from "./consent.js";
import { erase } from "./erase/erase.js";
import { type EngineInternals, internalsOf } from "./internals.js";
import { prune } from "./prune.js";
import { type Comparison, type RerunOptions, rerun } from "./rerun.js";
import type { Runtime } from "./runtime.js";

export type OnDemand = Pick<Engine, "spawn" | "sessions" | "erase" | "prune"> & {
  rerun(id: string, options?: RerunOptions & Consent): Promise<Comparison>;
  steer(id: string, text: string, options?: Decision): Promise<Started>;
  switchModel(id: string, model: string | ModelObject, options?: Decision): Promise<Started>;
  internals: EngineInternals;
};

export function onDemand(runtime: Runtime): OnDemand {
  const { store } = runtime;
  return {
    async rerun(id, { trust, ...options } = {}) {
      await expectConsent(runtime, id, trust);
      return rerun(runtime, id, options);
    },
    steer: (id, text, options) => steer(runtime, id, text, expectKeys(options, ["by"])),
    switchModel: (id, model, options) => switchModel(runtime, id, model, expectKeys(options, ["by"])),
    spawn: (options) => spawn(runtime, options),
    sessions: {
      list: async () => (await listSessions(store)).map(infoOf),
      get: (session) => expectSession(store, session).then(infoOf),
      messages: (session) => sessionMessages(store, session),
      reset: (session) => resetSession(runtime, session).then(infoOf),
      compact: (session, options) =>
        compactSession(runtime, session, expectKeys(options, ["signal"]).signal).then(infoOf),
    },
    prune: (selected, options) => prune(runtime, selected, options),
    erase: (options) => erase(runtime, options ?? {}),
    internals: internalsOf(runtime),
  };
}
