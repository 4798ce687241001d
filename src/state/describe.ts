import type { EventData, EventType, RunEvent } from "../events/index.js";
import { duration, isRecord, oneLine, plural } from "../text.js";
import { answerOf } from "./answer.js";
import { describeCleanup } from "./views/files.js";

/** A call in a few words: its name, and the argument that says the most. */
export function describeCall(name: string, input: Record<string, unknown>, maxChars = 100): string {
  const telling = input.command ?? input.pattern ?? input.path ?? input.query ?? input.question;
  const rest =
    typeof telling === "string" ? telling : Object.keys(input).length > 0 ? JSON.stringify(input) : "";
  return oneLine(`${name} ${rest}`, maxChars);
}

const DETAILS: { [Type in EventType]?: (data: EventData<Type>) => string } = {
  "run.started": ({ task }) => task,
  "run.claimed": ({ epoch, pid }) => `driver ${epoch}, pid ${pid}`,
  "run.slept": ({ ms }) => duration(ms),
  "run.parked": ({ crashes }) => `after ${crashes} crashes with no progress`,
  "run.unparked": ({ by }) => `by ${by}`,
  "run.steered": ({ by, text }) => `${by}: ${text}`,
  "run.cancelled": ({ by }) => `by ${by}`,
  "run.forked": ({ parent }) => `from ${parent}`,
  "run.finalized": ({ status, error }) => `${status} ${error?.message ?? ""}`,
  "settings.changed": ({ changes }) => JSON.stringify(changes),
  "skills.selected": ({ skills }) => skills.map((skill) => skill.name).join(", ") || "none",
  "phase.started": ({ phase }) => phase,
  "phase.ended": ({ status, error }) => `${status} ${error?.code ?? ""}`,
  "session.joined": ({ history }) => plural(history.length, "earlier message"),
  "child.spawned": ({ run, label }) => `${run} ${label ?? ""}`,
  "child.reported": ({ run, text }) => `${run}: ${text}`,
  "child.finished": ({ run, status }) => `${run}: ${status}`,
  "attempt.requested": ({ harness, prompt }) => `${harness}: ${prompt}`,
  "harness.updated": ({ update }) =>
    String(
      update.text ??
        (isRecord(update.content) ? update.content.text : undefined) ??
        update.title ??
        JSON.stringify(update),
    ),
  "tools.offered": ({ tools }) => tools.map((tool) => tool.name).join(", "),
  "warning.raised": ({ message }) => message,
  "delivery.failed": ({ message }) => message,
  "run.delivered": ({ error }) => error ?? "",
  "skill.judged": ({ name, version, status }) => `${name}@${version} is now ${status}`,
  "skill.evolved": ({ skill }) => `${skill.name}@${skill.version}`,
  "candidate.refused": ({ problems }) => problems.join(" "),
  "evolution.dropped": ({ reason }) => reason,
  "workspace.restored": (data) => describeCleanup(data).join(" "),
  "workspace.scanned": ({ reason }) => reason ?? "",
  "workspace.missed": ({ reason }) => reason,
  "note.added": ({ text }) => text,
  "limit.reached": ({ error }) => error.message,
  "budget.spent": ({ error }) => error.message,
  "turn.abandoned": ({ error }) => error.message,
  "context.compacted": ({ dropped, summary }) =>
    `${plural(dropped, "message")} ${summary === null ? "dropped" : "summarised"}`,
  "pictures.dropped": ({ messages }) => `from the oldest ${plural(messages, "message")}`,
  "model.requested": ({ model }) => model,
  "model.replied": ({ text, calls }) =>
    calls.map((call) => describeCall(call.name, call.arguments)).join("; ") || answerOf(text),
  "model.failed": ({ model, kind, message }) => `${model}: ${kind}: ${message}`,
  "model.switched": ({ model }) => model,
  "model.consulted": ({ purpose, model, error }) => `${purpose}, ${model} ${error ?? ""}`,
  "approval.requested": ({ call, tool, input }) => `${call} ${describeCall(tool, input)}`,
  "approval.granted": ({ call, by }) => `${call} by ${by}`,
  "approval.denied": ({ call, by, reason }) => `${call} by ${by} ${reason ?? ""}`,
  "tool.started": ({ call, tool }) => `${call} ${tool}`,
  "tool.finished": ({ call, outcome, output }) => `${call} ${outcome}: ${output}`,
  "verification.finished": ({ passed }) => (passed ? "passed" : "failed"),
};

export function describeEvent({ type, data }: RunEvent, maxChars = 100): string {
  return oneLine(DETAILS[type]?.(data as never) ?? "", maxChars);
}
