/** An evaluation is a machine like a user's, and each attempt is its child run. */

import { assign, fromPromise, setup } from "xstate";
import { textOf } from "../../agent/learning/catalogue.js";
import { readLedger } from "../../agent/learning/library.js";
import { modelsToRerun } from "../../agent/models/objects.js";
import { loadRun } from "../../agent/reducer.js";
import type { RunResult } from "../../agent/result.js";
import type { Runtime } from "../../agent/runtime.js";
import { runOptions } from "../../agent/settings.js";
import { EXTRAS, type Extras } from "../../agent/subagents/invoked.js";
import { messageOf } from "../../base/errors.js";
import { chosen } from "../../skills/skill.js";
import { removeAll } from "../../workspace/aside.js";
import { isFolder } from "../../workspace/paths.js";
import { type AgentInput, fromAgent } from "../actors.js";
import { scratchOf } from "./leftovers.js";
import { type Arm, type Attempt, attemptsOf, EVALUATION, type Plan } from "./plan.js";
import { type Report, reportOf } from "./report.js";
import { type Row, score, unstarted } from "./score.js";
import { type Place, prepare } from "./scratch.js";
import { concludeTrial, type Verdict } from "./trial.js";

export interface Evaluation {
  plan: Plan;
  /** Makes the scratch folder's name hard to guess. */
  salt: string;
  /** One for each finished attempt. */
  rows: Row[];
  /** Those of the attempt in hand. */
  place: Place | null;
  run: string | null;
  verdict: Verdict | null;
}

/** What an attempt needs beyond start options. */
interface Isolation extends Pick<Arm, "pinned"> {
  learntFrom: string[];
  sourceRun?: string;
  model?: string;
}

function attemptIn({ plan, rows }: Evaluation): Attempt {
  return attemptsOf(plan)[rows.length] as Attempt;
}

function startOf(context: Evaluation, defaults: Runtime["defaults"]): AgentInput & object {
  const { plan, rows, place } = context;
  const { task, arm, isTraining } = attemptIn(context);
  const { model, ...options } = plan.options;
  const extras: Isolation = {
    // Only these runs' lessons are ever read, so nothing from a held-out task reaches another attempt.
    learntFrom: rows.flatMap((row) => (row.isTraining && row.arm === arm.name && row.run ? row.run : [])),
    pinned: arm.pinned,
    sourceRun: task.sourceRun,
    model,
  };
  const stops = (options.onSkillFailure ?? defaults.onSkillFailure) === "stop";
  return {
    ...options,
    task: task.task,
    verify: task.verify,
    workspace: place?.workspace,
    skills: place?.skills,
    skillSelection: "always",
    analyze: isTraining && (defaults.analyze === true || "auto"),
    evolution: isTraining || arm.learns ? "auto" : "off",
    // No person stands by, and the files are copies.
    askUser: false,
    onMaxIterations: "end",
    onUnknown: "tell",
    onSkillFailure: stops ? "stop" : "retry",
    ...{ extras },
  };
}

async function extrasOf(
  runtime: Runtime,
  { learntFrom, pinned = [], sourceRun, model }: Isolation,
): Promise<Extras> {
  const isolated = { learntFrom };
  if (sourceRun === undefined) return { options: { model }, settings: { isolated }, facts: [] };
  const { run } = (await loadRun(runtime.store, sourceRun)).state;
  const ledger = await readLedger(runtime);
  const skills = pinned.flatMap((skill) => {
    const text = textOf(ledger, skill);
    return text ? chosen({ ...text, ...skill }) : [];
  });
  // What was approved for the source run is not approved for its trial.
  const {
    yes: _yes,
    allow: _allow,
    allowTools: _tools,
    ...recorded
  } = runOptions.strip().parse(run.settings);
  const { endpoint, onlyTools, withheldTools } = run.settings;
  const baseUrl = endpoint?.pinned || runtime.baseUrl() === undefined ? endpoint?.url : undefined;
  return {
    options: { ...recorded, ...modelsToRerun(runtime, run, model), baseUrl },
    // The task may be a stranger's, so it gets no tool now that it was denied then.
    settings: { isolated, onlyTools, withheldTools },
    facts: [{ type: "skills.pinned", data: { skills } }],
  };
}

/** Each promise may run again after a crash, so its runs are started with `onUnknown: "retry"`. */
export function evaluationMachine(runtime: Runtime) {
  type Preparation = Parameters<typeof prepare>[1];
  return setup({
    types: {
      context: {} as Evaluation,
      input: {} as Pick<Evaluation, "plan" | "salt">,
      output: {} as Report | Verdict,
    },
    actors: {
      prepare: fromPromise<Place, Preparation>(({ input, signal }) => prepare(runtime, input, signal)),
      attempt: fromAgent({ [EXTRAS]: (isolation: Isolation) => extrasOf(runtime, isolation) } as object),
      score: fromPromise<Row | null, { attempt: Attempt; run: string; workspace?: string }>(
        async ({ input: { attempt, run, workspace } }) => {
          const row = await score(runtime, attempt, run);
          const isLost = row.status === "cancelled" && workspace !== undefined && !isFolder(workspace);
          return isLost ? null : row;
        },
      ),
      cleanUp: fromPromise<void, { salt: string; id: string }>(({ input }) =>
        removeAll(scratchOf(input.salt, input.id)),
      ),
      conclude: fromPromise<Verdict, Parameters<typeof concludeTrial>[1]>(({ input }) =>
        concludeTrial(runtime, input),
      ),
    },
    guards: {
      hasAttemptsLeft: ({ context }) => context.rows.length < attemptsOf(context.plan).length,
      isTrial: ({ context }) => context.plan.trial !== undefined,
    },
    actions: {
      exclude: assign({
        rows: ({ context, event }) => [
          ...context.rows,
          unstarted(attemptIn(context), messageOf(event.error)),
        ],
      }),
    },
  }).createMachine({
    id: EVALUATION,
    context: ({ input }) => ({ ...input, rows: [], place: null, run: null, verdict: null }),
    initial: "choosing",
    states: {
      choosing: {
        always: [{ guard: "hasAttemptsLeft", target: "preparing" }, { target: "cleaningUp" }],
      },
      preparing: {
        description: "Copies the workspace and the skills, and runs the task's setup.",
        invoke: {
          id: "prepare",
          src: "prepare",
          input: ({ context, self }) => ({
            salt: context.salt,
            id: self.id,
            plan: { ...context.plan, tasks: [] },
            attempt: attemptIn(context),
          }),
          onDone: { target: "attempting", actions: assign({ place: ({ event }) => event.output }) },
          onError: { target: "choosing", actions: "exclude" },
        },
      },
      attempting: {
        description: "An agent does the task, and learns from it if it is one for training.",
        invoke: {
          id: "attempt",
          src: "attempt",
          input: ({ context }) => startOf(context, runtime.defaults),
          onDone: { target: "scoring", actions: assign({ run: ({ event }) => event.output.id }) },
          onError: [
            {
              guard: ({ event }) => runIn(event.error) !== null,
              target: "scoring",
              actions: assign({ run: ({ event }) => runIn(event.error) }),
            },
            { target: "choosing", actions: "exclude" },
          ],
        },
      },
      scoring: {
        description: "Reads the attempt's log. One whose folder was lost is made again.",
        invoke: {
          id: "score",
          src: "score",
          input: ({ context }) => ({
            attempt: attemptIn(context),
            run: context.run ?? "",
            workspace: context.place?.workspace,
          }),
          onDone: {
            target: "choosing",
            actions: assign({ rows: ({ context, event }) => context.rows.concat(event.output ?? []) }),
          },
        },
      },
      cleaningUp: {
        description: "Removes the scratch folder.",
        invoke: {
          id: "cleanUp",
          src: "cleanUp",
          input: ({ context, self }) => ({ salt: context.salt, id: self.id }),
          onDone: [{ guard: "isTrial", target: "concluding" }, { target: "done" }],
        },
      },
      concluding: {
        description: "Promotes a trial's candidate if it is no worse.",
        invoke: {
          id: "conclude",
          src: "conclude",
          input: ({ context: { plan, rows, place } }) => ({ plan, rows, missing: place?.missing ?? [] }),
          onDone: { target: "done", actions: assign({ verdict: ({ event }) => event.output }) },
        },
      },
      done: { type: "final" },
    },
    output: ({ context }) => context.verdict ?? reportOf(context.plan, context.rows),
  });
}

/** The run of an agent that did not succeed. Null: it never started, or has been deleted. */
function runIn(error: unknown): string | null {
  return (error as { result?: RunResult }).result?.id ?? null;
}
