/** What can be done to one run or to a selection: retry, resume, pause, cancel and migrate. */

import { RefoldError } from "../base/errors.js";
import { expectKeys } from "../base/options.js";
import { rehearse } from "../kernel/rehearse.js";
import { runToRetry } from "../machine/control.js";
import { type MigrateOptions, migrateMachine, migrateSelection } from "../machine/migrate.js";
import { type BulkOptions, type BulkResult, forEachRun } from "../runs/bulk.js";
import { cancel } from "../runs/control.js";
import { pause, unpause } from "../runs/pause.js";
import { type Decision, type Started, whoIs } from "../runs/requests.js";
import type { RunSummary } from "../runs/result.js";
import { kindOf } from "../runs/runtime.js";
import { filterOf, type Selection } from "../runs/selection.js";
import { stillSelected } from "../store/selection.js";
import { type Consent, expectConsent, termsToAgree } from "./consent.js";
import { mayBeEvaluation } from "./evaluation/plan.js";
import { expectMachineRun } from "./machine-run.js";
import type { Core } from "./runtime.js";

/** The options of the actions that take no settings. */
const KEYS: Partial<Record<Action, string[]>> = {
  pause: ["by"],
  cancel: ["by", "force"],
  migrate: ["machine", "value", "context", "by"],
};

export type Action = keyof typeof ACTIONS;

const ACTIONS = {
  async retry(core: Core, id: string, { trust, ...options }: Decision & Consent): Promise<Started> {
    const kind = await kindOf(core, id);
    await expectConsent(core, id, trust);
    return kind.retry(id, options);
  },
  async resume(core: Core, id: string, { trust, ...options }: Decision & Consent): Promise<Started> {
    const kind = await kindOf(core, id);
    await expectConsent(core, id, trust);
    const resumed = await kind.resume(id, options);
    const active = await unpause(core, id, options);
    return active ? { id, active } : resumed;
  },
  pause,
  async cancel(
    core: Core,
    id: string,
    options: Decision,
    more?: Parameters<typeof cancel>[3],
  ): Promise<Started> {
    const started = await cancel(core, id, options, more);
    if (mayBeEvaluation(id)) await (await import("./evaluation/leftovers.js")).tidyEvaluation(core, started);
    return started;
  },
  async migrate(core: Core, id: string, options: Decision): Promise<Started> {
    await expectMachineRun(core, id);
    return migrateMachine(core, id, options as MigrateOptions);
  },
};

function checked(action: Action, options: Decision & Consent = {}): Decision & Consent {
  const keys = KEYS[action];
  return keys ? expectKeys(options, keys as never[]) : (options ?? {});
}

export function actOnRun(core: Core, action: Action, id: string, options?: Decision): Promise<Started> {
  return ACTIONS[action](core, id, checked(action, options));
}

/** Where the store has workers, they drive the runs on. Otherwise this process does, some at a time. */
export async function actOnSelection(
  own: Core,
  action: Action,
  selected: Selection,
  { dryRun, onProgress, signal, check, ...rest }: Decision & BulkOptions = {},
): Promise<BulkResult> {
  const [filter, options, bulk] = [
    filterOf(selected),
    checked(action, rest),
    { dryRun, onProgress, signal, check },
  ];
  if (dryRun !== undefined && typeof dryRun !== "boolean")
    throw new RefoldError("invalid_input", "dryRun is true or false.");
  const core = (await own.store.hasWorkers()) ? own.detached() : own;
  if (action === "migrate") return migrateSelection(core, filter, options as MigrateOptions, bulk);
  const onlyIf = stillSelected(filter);
  /** A child is retried through its parent, and both may be selected. */
  const retried = new Set<string>();
  return forEachRun(core, filter, bulk, async (run) => {
    let { id } = run;
    if (action === "retry") {
      expectRetryable(run);
      if (run.machine) id = await runToRetry(core, id);
      if (retried.has(id)) return { id };
      retried.add(id);
    }
    if (dryRun) return tryOut(core, action, id, options);
    if (action === "pause" || action === "cancel") return ACTIONS[action](core, id, options, { onlyIf });
    if (action === "resume" && isOnlyPaused(run, options))
      return { id, active: await unpause(core, id, options) };
    return ACTIONS[action](core, id, options);
  });
}

/** A full resume of such a run would first ask it to go on, to no effect. */
function isOnlyPaused({ machine, waitingFor }: RunSummary, { by: _by, ...changes }: Decision): boolean {
  const [first, ...others] = waitingFor;
  const isPlain =
    first?.kind === "paused" && !first.imported && others.every(({ kind }) => kind !== "crashes");
  return isPlain && machine !== undefined && Object.values(changes).every((value) => value === undefined);
}

function expectRetryable({ id, status }: RunSummary): void {
  if (status === "failed" || status === "incomplete") return;
  const code = status === "success" || status === "cancelled" ? "run_ended" : "run_active";
  throw new RefoldError(
    code,
    `Run ${id} has not failed, so there is nothing to retry. Its status is ${status}.`,
  );
}

async function tryOut(
  core: Core,
  action: Action,
  id: string,
  { trust, ...options }: Decision & Consent,
): Promise<Started> {
  // An imported run takes no request until it has consent, which a dry run must not give.
  if (trust && (await termsToAgree(core, id)) !== undefined) return { id };
  if (action === "retry" || action === "resume") await expectConsent(core, id, false);
  const request = { ...options, kind: action, by: whoIs(options), changes: {} };
  await rehearse(core.kernel, id, request, action === "pause" ? { drive: false } : {});
  return { id };
}
