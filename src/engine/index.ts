/** The engine's front door. A surface imports nothing from the layers below but what stands here. */

export { definitionsOf } from "../agent/charts/charts.js";
export { CHART_FORMATS, chartDefinitions } from "../agent/charts/export.js";
export { chartGraph } from "../agent/charts/graph.js";
export type { EventData } from "../agent/events.js";
export { type Activity, labelOf, type Selection } from "../agent/files/changes.js";
export { checkoutRun } from "../agent/files/checkout.js";
export { revertRun } from "../agent/files/revert.js";
export { describeCleanup, FILES_BACK, somePaths, WHY_SAVED } from "../agent/files/view.js";
export {
  allSkills,
  detailsOf,
  diffOf,
  expectSkill,
  type HistoryEntry,
  type SkillSummary,
  summarize,
  textOf,
} from "../agent/learning/catalogue.js";
export {
  exportTo,
  type Marked,
  promote,
  rollBack,
  skillAt,
  writeSkillFile,
} from "../agent/learning/curate.js";
export {
  flaggedTools,
  type Library,
  openLibrary,
  openWholeLibrary,
  readLedger,
  wholeLibraryOfRun,
} from "../agent/learning/library.js";
export { proposeFix } from "../agent/learning/propose.js";
export { rankSkills } from "../agent/learning/search.js";
export type { ForkOptions } from "../agent/lifecycle/fork.js";
export { checkModelAllowed, settingsFor } from "../agent/lifecycle/settings.js";
export { describeCall, verifierOutput } from "../agent/loop/describe.js";
export { sentRequest } from "../agent/models/sent.js";
export { observerFor } from "../agent/observers/inspection.js";
export {
  agentEngineOptions,
  messageOptions,
  type ResumeOptions,
  type StartOptions,
  startOptions,
} from "../agent/options.js";
export { defaultStore, orphanedStores } from "../agent/projects/find.js";
export { currentWorkspace } from "../agent/projects/follow.js";
export { projectRoot } from "../agent/projects/root.js";
export type { RunResult } from "../agent/result.js";
export type { SessionInfo } from "../agent/sessions/info.js";
export type { SessionMessage } from "../agent/sessions/messages.js";
export { earlierConversation } from "../agent/sessions/prompts.js";
export { addressedAgent } from "../agent/sessions/resolve.js";
export { changeSession, type Session } from "../agent/sessions/session.js";
export { runOptions } from "../agent/settings.js";
export type { RunState } from "../agent/state.js";
export { type Call, durationOf, type Item, type LoggedItem } from "../agent/transcript/items.js";
export { transcriptAfter } from "../agent/transcript/midway.js";
export { SPAN_KINDS, type Times } from "../agent/transcript/spans.js";
export { Transcript } from "../agent/transcript/transcript.js";
export { STEPS } from "../agent/waiting.js";
export { endStatus } from "../kernel/events.js";
export { newRunId, noSuchEvent } from "../kernel/ids.js";
export { countsOf, type MachineChart, toMermaid } from "../machine/chart.js";
export { eventLabel } from "../machine/describe.js";
export { machineObserverFor } from "../machine/inspection.js";
export { isMachine } from "../machine/logic.js";
export { labelOf as machineLabel, type MachineSource, namedCharts } from "../machine/registry.js";
export type { MachineResult } from "../machine/result.js";
export { loadMachine } from "../machine/runtime.js";
export { eventSchemasOf } from "../machine/schemas.js";
export type { MachineRunOptions } from "../machine/start.js";
export { toJson } from "../machine/values.js";
export { isBusy } from "../runs/activity.js";
export type { BulkOptions, BulkResult } from "../runs/bulk.js";
export { GROUPS } from "../runs/count.js";
export { waitersOf } from "../runs/family.js";
export type { Inspect } from "../runs/inspection.js";
export { relationsOf } from "../runs/relations.js";
export { type Decision, whoIs } from "../runs/requests.js";
export type { BaseResult, RunStatus, RunSummary } from "../runs/result.js";
export { RUN_STATUSES } from "../runs/result.js";
export type { Selection as RunSelection } from "../runs/selection.js";
export { usageReport } from "../runs/usage-report.js";
export { isDecision, WAIT_KINDS, type Wait } from "../runs/waits.js";
export { withoutPasswords } from "../store/postgres/url.js";
export type { Engine } from "./api.js";
export { importFile } from "./archive/import.js";
export { type Consent, expectConsent, termsToAgree } from "./consent.js";
export { describeEvent } from "./describe.js";
export { checkModels, type ModelCheck } from "./doctor/models.js";
export { checkStore, type StoreCheck } from "./doctor/store.js";
export { engineOf, openEngine } from "./engine.js";
export { tidyEvaluation } from "./evaluation/leftovers.js";
export type { Evaluation } from "./evaluation/machine.js";
export {
  armsFor,
  attemptsOf,
  EVALUATION,
  type Plan as EvaluationPlan,
  type Task as EvaluationTask,
} from "./evaluation/plan.js";
export { type Report as EvaluationReport, reportOf, whyTooFew } from "./evaluation/report.js";
export type { Row as AttemptRow } from "./evaluation/score.js";
export { addEvaluationMachine, startEvaluation } from "./evaluation/start.js";
export {
  planTrial,
  type SideReport,
  type Trial,
  type TrialOptions,
  type Verdict as TrialVerdict,
} from "./evaluation/trial.js";
export type { RunEvent } from "./events.js";
export { Follower, nextEvent } from "./follower.js";
export type { EngineInternals } from "./internals.js";
export type { MachineRun } from "./machine-run.js";
export { previewDenial } from "./needs/denial.js";
export { inboxOf, needsOfFamily, withWaitingSince } from "./needs/needs.js";
export { coreOptions, type EngineOptions } from "./options.js";
export { prune } from "./prune.js";
export * from "./queries.js";
export { findStranded, type Replayed, type ReplayOptions, replayFile, replayRun } from "./replay.js";
export type { Comparison, RerunOptions } from "./rerun.js";
export { type Run, runHandle, showRun } from "./run.js";
export type { Runtime } from "./runtime.js";
export type { StreamPart } from "./stream.js";
export { createRuntime, type Internals } from "./wiring.js";
export { errorField, type Log } from "./work/log.js";
export { keepRunsGoing } from "./work/services.js";
export { FINAL_COMMIT_MS, LONGEST_DRAIN_SECONDS } from "./work/worker.js";
