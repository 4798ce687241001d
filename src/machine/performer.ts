import type { AnyMachineSnapshot } from "xstate";
import { codeOf, messageOf } from "../base/errors.js";
import { isRecord, paragraphs } from "../base/text.js";
import { stopChild } from "../kernel/children.js";
import type { Effect } from "../kernel/fold.js";
import type { Journal } from "../kernel/journal.js";
import type { Performer, Recorder } from "../kernel/kind.js";
import { attemptDelivery } from "../runs/delivery.js";
import type { Runtime } from "../runs/runtime.js";
import { WHOLE_RUN } from "../store/lanes.js";
import { Actions } from "./actions.js";
import { type Call, type CallSite, callPromise, denied } from "./calls.js";
import { callChild } from "./child-call.js";
import type { Draft } from "./events.js";
import { takeTurn } from "./lanes.js";
import { LiveActors } from "./live-actors.js";
import { specialOf } from "./logic.js";
import { Posts } from "./posts.js";
import type { Request } from "./requests.js";
import { resultOf } from "./result.js";
import type { MachineRuntime } from "./runtime.js";
import { deliveryOf, type MachineState } from "./state.js";
import { unpack } from "./stored/decode.js";
import { traceOf } from "./telemetry.js";
import { callTool } from "./tool-call.js";
import { copy, toJson } from "./values.js";
import { activeNodes } from "./xstate-internals.js";

export function performerFor(
  runtime: MachineRuntime,
  journal: Journal<MachineState, Draft>,
  record: Recorder<Draft>,
): Performer<Draft> {
  const live = new LiveActors(runtime.machines, journal, record, lateSender(runtime, journal.stream));
  const posts = new Posts(runtime, journal);
  const actions = new Actions(posts, journal, record, live);
  const trace = traceOf(runtime, journal);

  async function performCall(key: string, signal: AbortSignal): Promise<void> {
    const call = journal.state.actors.find(({ actor }) => actor === key);
    const member = live.tree.members.get(key);
    if (!call || !member) throw new Error(`The run has no actor ${key}.`);
    const special = specialOf(member.logic);
    const work = (): ReturnType<Call> => callOf({ runtime, journal, live, member, call, signal });
    const ending = call.denial
      ? denied(call)
      : await (trace
          ? trace.withinCall(call, special && "tool" in special ? special.tool.name : undefined, work)
          : work());
    if (ending) live.end(member, ending);
  }

  const { lane = "" } = journal.state.run;
  const turn = lane ? runtime.kernel.lanes.turn(lane, { run: journal.stream, call: WHOLE_RUN }) : undefined;

  async function enter(signal: AbortSignal): Promise<void> {
    if (turn && !(await takeTurn(journal, turn, { call: WHOLE_RUN, lane }, signal))) return;
    journal.record("lane.entered", { isHeld: turn?.isHeld || undefined });
    turn?.begin();
  }

  async function perform({ key, name }: Effect, signal: AbortSignal): Promise<Draft[] | undefined> {
    if (name === "end") return [{ type: "run.ended", data: {} }];
    if (name === "call") await performCall(key, signal);
    else if (name === "enter") await enter(signal);
    else if (name === "skip") await actions.skip(Number(key), signal);
    else if (name === "act") await actions.act(Number(key), signal);
    else if (name.startsWith("stopChild")) {
      const { run = "" } = journal.state.children.find(({ label }) => label === key) ?? {};
      const hasStopped = await stopChild(runtime.kernel, journal, run, signal, journal.state.cancel?.force);
      if (!hasStopped) return [{ type: "child.compensating", data: { run } }];
    } else if (name.startsWith("deliver")) return [await deliver(runtime, journal, signal)];
    else await actions.listen(signal);
    return undefined;
  }

  return {
    perform: (effect, signal) =>
      perform(effect, signal).finally(() => journal.state.hasEntered || turn?.release()),
    close(error) {
      turn?.release();
      actions.stopAll();
      trace?.end(error);
    },
  };
}

const callOf: Call = (site) => {
  const special = specialOf(site.member.logic);
  if (!special) return callPromise(site);
  const input = copy(site.member.actor.getSnapshot().input);
  // Stately Studio writes an empty input where none was drawn.
  const isBare =
    special.byName && (input === undefined || (isRecord(input) && Object.keys(input).length === 0));
  const runInput = (): unknown => unpack(site.journal.state.input, site.member.tree.code.names);
  if ("tool" in special) return callTool(site, special.tool, isBare ? runInput() : input);
  return callChild(site, special.child, isBare ? taskFor(site, runInput()) : input);
};

/** A chart with no code gives an agent its task in the description of the state that invokes it. */
function taskFor({ member: { actor, parent } }: CallSite, runInput: unknown): string | undefined {
  const nodes = activeNodes(parent?.getSnapshot() as AnyMachineSnapshot);
  const description = nodes.find(({ invoke }) => invoke.some(({ id }) => id === actor.id))?.description;
  const input =
    typeof runInput === "string" ? runInput : runInput !== undefined && JSON.stringify(toJson(runInput));
  return paragraphs(description, input) || undefined;
}

/** Messages keep their order. One for a run that has ended is dropped, as in XState. */
function lateSender({ kernel }: Runtime, id: string): (message: Draft<"actor.sent">["data"]) => void {
  return (message) =>
    void kernel.request(id, { kind: "message", ...message } satisfies Request).catch((error) => {
      if (codeOf(error) !== "run_ended")
        process.emitWarning(`An action's message to run ${id} is lost: ${messageOf(error)}`);
    });
}

async function deliver(
  runtime: MachineRuntime,
  journal: Journal<MachineState, Draft>,
  signal: AbortSignal,
): Promise<Draft> {
  const { state } = journal;
  await journal.commit();
  const { id, status, output, error, machine, snapshot, labels } = resultOf(runtime.machines, state);
  const result = {
    id,
    status,
    answer: null,
    output: toJson(output),
    sessionKey: null,
    labels,
    error: error && { code: error.code, message: error.message },
    machine: { id: machine.id, version: machine.version, value: snapshot.value },
  };
  return attemptDelivery(runtime, state.run.deliverTo ?? {}, deliveryOf(state), () => result, signal);
}
