import type { AnyStateMachine, EventFromLogic } from "xstate";
import type { ForkOptions } from "../agent/lifecycle/fork.js";
import type { ResumeOptions, StartOptions } from "../agent/options.js";
import type { SessionInfo } from "../agent/sessions/info.js";
import type { SessionMessage } from "../agent/sessions/messages.js";
import type { SpawnOptions } from "../agent/subagents/from-outside.js";
import type { SpawnResult } from "../agent/subagents/spawn.js";
import type { MigrateOptions } from "../machine/migrate.js";
import type { SendOptions } from "../machine/send.js";
import type {
  MachineForkOptions,
  MachineResumeOptions,
  MachineStartOptions,
  NamedMachineStartOptions,
} from "../machine/start.js";
import type { ModelObject } from "../models/objects.js";
import type { BulkOptions, BulkResult } from "../runs/bulk.js";
import type { Count, CountOptions, Groups } from "../runs/count.js";
import type { ListOptions } from "../runs/list.js";
import type {
  AnswerOptions,
  ApproveOptions,
  CancelOptions,
  Decision,
  DenyOptions,
} from "../runs/requests.js";
import type { RunSummary } from "../runs/result.js";
import type { Selection } from "../runs/selection.js";
import type { Imported } from "./archive/import.js";
import type { ExportSelection, ImportSource } from "./archive/transfer.js";
import type { Consent } from "./consent.js";
import type { Erased, EraseOptions } from "./erase/erase.js";
import type { RunEvent } from "./events.js";
import type { MachineRun, SentRun } from "./machine-run.js";
import type { Pruned, PruneOptions } from "./prune.js";
import type { Comparison, RerunOptions } from "./rerun.js";
import type { Run } from "./run.js";
import type { Worker, WorkOptions } from "./work/workers.js";

/** An id, a run, or the type of a machine. */
export type Target = string | { readonly id: string } | AnyStateMachine;

/** What names the run: the run itself, or else its id. */
export type RunRef<Of extends Target> = Of extends AnyStateMachine ? string : Of;

/** The run that a method gives back. */
export type RunFor<Of extends Target> = Of extends AnyStateMachine
  ? MachineRun<Of>
  : Of extends SentRun<infer Machine> | MachineRun<infer Machine>
    ? MachineRun<Machine>
    : Of extends Run<infer Output>
      ? Run<Output>
      : Run;

/** An id does not tell its run's kind, so it takes an agent's options, which include a machine's. */
export type ByKind<Of extends Target, ForAgent, ForMachine> = Of extends
  | AnyStateMachine
  | { waitFor: unknown }
  ? ForMachine
  : ForAgent;

/**
 * Starts and controls the runs of one store. Whatever a method reports as done is durable. A method takes a run or
 * its id. It keeps a machine's types when it is given the run, or the machine's type as in `approve<typeof order>(id)`.
 */
export interface Engine {
  /** With a `machine`, starts a run of that XState machine. */
  start<Machine extends AnyStateMachine>(options: MachineStartOptions<Machine>): Promise<MachineRun<Machine>>;
  /** `machine` may also be a machine's name, or a chart in JSON. */
  start(
    options: NamedMachineStartOptions & { machine: string | Record<string, unknown> },
  ): Promise<MachineRun>;
  /** With a `task`, starts an agent's run. Each form resolves once the run is stored, and drives it in the background. */
  start<Output = unknown>(options: StartOptions<Output>): Promise<Run<Output>>;
  /** Gives a machine's run an event, and drives it on. The event is durable by then, and `receipt` says what became of it. */
  send<Machine extends AnyStateMachine = AnyStateMachine>(
    run: string | MachineRun<Machine>,
    event: EventFromLogic<Machine>,
    options?: SendOptions,
  ): Promise<SentRun<Machine>>;
  /** Moves a machine's run to a state of another version. It is refused if that would cut a call short. */
  migrate<Machine extends AnyStateMachine>(
    run: string | { id: string },
    options: MigrateOptions<Machine>,
  ): Promise<MachineRun<Machine>>;
  /** Migrates each selected run that is open or failed, and passes over those that it has moved before. */
  migrate<Machine extends AnyStateMachine>(
    selection: Selection,
    options: MigrateOptions<Machine> & BulkOptions,
  ): Promise<BulkResult>;
  /** Gives a run to watch, and does not drive it. `get<typeof invoice>(id)` gives a machine's run its types. */
  get<Machine extends AnyStateMachine | undefined = undefined>(
    id: string,
  ): Promise<[Machine] extends [AnyStateMachine] ? MachineRun<Machine> : Run>;
  /** Lists runs, newest first. */
  list(options?: ListOptions): Promise<RunSummary[]>;
  /** Counts the selected runs in groups, the largest first. */
  count<By extends keyof Groups = never>(options?: CountOptions<By>): Promise<Count<By>[]>;
  /** Calls the listener with every run's new events, from any process. It returns a function that unsubscribes. */
  subscribe(listener: (event: RunEvent) => void): () => void;
  /** Drives a run on under its recorded settings, or follows it if someone else does. It lifts a pause. Options are recorded as a change. */
  resume<Of extends Target = string>(
    run: RunRef<Of>,
    options?: ByKind<Of, ResumeOptions, MachineResumeOptions> & Decision & Consent,
  ): Promise<RunFor<Of>>;
  /** Resumes each selected run. */
  resume(
    selection: Selection,
    options?: MachineResumeOptions & Decision & Consent & BulkOptions,
  ): Promise<BulkResult>;
  /** Goes on with a failed or incomplete run under its own id, and repeats no call that succeeded. Options are recorded as a change. */
  retry<Of extends Target = string>(
    run: RunRef<Of>,
    options?: ByKind<Of, ResumeOptions, MachineResumeOptions> & Decision & Consent,
  ): Promise<RunFor<Of>>;
  /** Retries each selected run. */
  retry(
    selection: Selection,
    options?: MachineResumeOptions & Decision & Consent & BulkOptions,
  ): Promise<BulkResult>;
  /** Makes a run and its children start no more work, until a `resume` by its id. Calls in flight finish. */
  pause<Of extends Target = string>(run: RunRef<Of>, options?: Decision): Promise<RunFor<Of>>;
  /** Pauses each selected run. */
  pause(selection: Selection, options?: Decision & BulkOptions): Promise<BulkResult>;
  /** Resumes every run that is interrupted, queued or due. One that cannot be resumed says why in its `result()`. */
  resumeAll(): Promise<Run[]>;
  /** Starts a worker in this process, on either store. Throws at bad options. */
  work(options?: WorkOptions): Worker;
  /** Folds the log again, with no model and no tool, and checks it. It throws `replay_diverged` at a mismatch. */
  replay<Of extends Target = string>(
    run: RunRef<Of>,
    options?: { at?: number },
  ): ReturnType<RunFor<Of>["show"]>;
  /** Runs a past task again with a live model, and compares the two. Its calls are answered from the log, and no tool runs. */
  rerun(run: string | Run, options?: RerunOptions & Consent): Promise<Comparison>;
  /** Starts a new run from one of this run's events, with the files as they were. */
  fork<Of extends Target = string>(
    run: RunRef<Of>,
    options?: ByKind<Of, ForkOptions, MachineForkOptions> & Consent,
  ): Promise<RunFor<Of>>;
  /** Lets what the run waits for go ahead, and drives it on. */
  approve<Of extends Target = string>(run: RunRef<Of>, options?: ApproveOptions): Promise<RunFor<Of>>;
  /** Refuses what the run waits for, and drives it on. */
  deny<Of extends Target = string>(run: RunRef<Of>, options?: DenyOptions): Promise<RunFor<Of>>;
  /** Answers the question that the run waits on, and drives it on. */
  answer<Of extends Target = string>(
    run: RunRef<Of>,
    text: string,
    options?: AnswerOptions,
  ): Promise<RunFor<Of>>;
  /** Stops a run for good, whichever process drives it. A machine that takes `refold.cancel` undoes its work first. */
  cancel<Of extends Target = string>(run: RunRef<Of>, options?: CancelOptions): Promise<RunFor<Of>>;
  /** Cancels each selected run. */
  cancel(selection: Selection, options?: CancelOptions & BulkOptions): Promise<BulkResult>;
  /** Adds a message from the user, which the model sees at its next turn. */
  steer(run: string | Run, text: string, options?: Decision): Promise<Run>;
  /** Selects another model, and abandons a turn in flight. */
  switchModel(run: string | Run, model: string | ModelObject, options?: Decision): Promise<Run>;
  /** Starts a sub-agent, and returns at once. A refusal is a result, not a rejection. */
  spawn(options: SpawnOptions): Promise<SpawnResult>;
  /** Reads and changes sessions. A method's `session` is a key or an id. */
  sessions: {
    /** Lists sessions, the most recently used first. */
    list(): Promise<SessionInfo[]>;
    /** Describes one session. */
    get(session: string): Promise<SessionInfo>;
    /** Gives all that was said since the last reset, in order, with the messages that have no answer yet. */
    messages(session: string): Promise<SessionMessage[]>;
    /** Forgets the conversation and the pinned harness. */
    reset(session: string): Promise<SessionInfo>;
    /** Puts a summary in place of the conversation. If `signal` aborts first, it rejects and changes nothing. */
    compact(session: string, options?: { signal?: AbortSignal }): Promise<SessionInfo>;
  };
  /** Removes a run that no one drives. Its parent and the next run of its session go on without it. */
  delete(run: string | { id: string }): Promise<void>;
  /** Removes the selected runs that have ended, and the content that nothing else names. Failed runs go only with `status: "failed"`. */
  prune(selection: Selection, options?: PruneOptions): Promise<Pruned>;
  /** Cancels and removes the matching runs, with their children, forks, reruns, sessions and content. Repeat one that was cut short. */
  erase(options: EraseOptions): Promise<Erased>;
  /** Exports runs as JSON Lines, a line at a time. `files` adds the workspace's snapshots, which may hold secrets. */
  export(selection: ExportSelection, options?: { files?: boolean }): AsyncIterable<string>;
  /** Adds an export's runs and sessions. It checks all of it before it writes anything. Unfinished runs arrive paused, unless `trust` says that the export is your own. */
  import(source: ImportSource, options?: Consent): Promise<Imported>;
  /** Stops this engine's runs and their commands, leaves them resumable, and closes the store. */
  close(): Promise<void>;
}
