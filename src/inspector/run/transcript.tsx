import type { VNode } from "preact";
import { answerOf, describeCall, describeEvent } from "../../engine/browser.js";
import { inert, oneLine } from "../../text.js";
import { number, span, type Tone, toneOf } from "../format.js";
import { type Entry, endOf } from "../log/entries.js";
import { by, indexAt, itemAt } from "../log/search.js";
import { type Call, statusAt } from "../log/steps.js";
import { Icon } from "../parts/icon.js";
import { Rows } from "../parts/rows.js";
import type { Position } from "./position.js";

export const ENTRY_HEIGHT = 52;

interface Words {
  title: string;
  text: string;
  tone: Tone;
  aside?: string;
}

function awaited(latest: Call["approvals"][number] | undefined): string {
  if (latest?.type !== "approval.requested") return "No result yet";
  return latest.data.kind === "client" ? "Waits for the caller's result" : "Waits for approval";
}

function wordsOf(entry: Entry, at: number): Words {
  if (entry.kind === "turn") {
    const { step } = entry;
    const isAnswered = step.requests.at(-1)?.seq === entry.seq;
    const reply = isAnswered ? by(at, step.reply)?.data : undefined;
    const calls = reply?.calls.map((call) => call.name).join(", ");
    const text = reply
      ? answerOf(reply.text) || (calls ? `Calls ${calls}` : "An empty reply")
      : "Asking the model…";
    const tokens = reply?.usage && `${number(reply.usage.inputTokens + reply.usage.outputTokens)} tokens`;
    return { title: `Step ${number(step.number)}`, text, tone: "plain", aside: tokens };
  }
  if (entry.kind !== "call") return { ...entry, text: entry.text() };
  const { call } = entry;
  const status = statusAt(call, at);
  const finished = by(at, call.finished);
  return {
    title: describeCall(call.name, call.arguments, 100),
    text: finished?.data.output ?? awaited(itemAt(call.approvals, at)),
    tone: toneOf(status),
    aside: status === "ok" && finished && call.started ? span(finished.at - call.started.at) : status,
  };
}

/** A row as it stood at event `at`. One that lies ahead shows what it will come to. */
export function EntryRow({ entry, at }: { entry: Entry; at: number }): VNode {
  const { title, text, tone, aside } = wordsOf(entry, entry.seq > at ? Number.POSITIVE_INFINITY : at);
  return (
    <div class={`entry ${entry.kind} ${tone}`}>
      <Icon name={entry.kind} />
      <b>{inert(title)}</b>
      <small>{aside}</small>
      {text && <span>{inert(oneLine(text, 130))}</span>}
    </div>
  );
}

export function Transcript({ log: { entries }, at, go }: Position): VNode {
  const entry = (index: number): Entry => entries[index] as Entry;
  return (
    <Rows
      label="Transcript"
      count={entries.length}
      height={ENTRY_HEIGHT}
      current={indexAt(entries, at)}
      draw={(index) => <EntryRow entry={entry(index)} at={at} />}
      // To the row's end, but never into the next row, which would then be the marked one.
      pick={(index) =>
        go(Math.min(endOf(entry(index)), (entries[index + 1]?.seq ?? Number.POSITIVE_INFINITY) - 1))
      }
    />
  );
}

export function Events({ log, at, go }: Position): VNode {
  const draw = (index: number): VNode => (
    <div class="event">
      <small>{index + 1}</small>
      <b>{log.event(index + 1).type}</b>
      <span>{inert(describeEvent(log.event(index + 1), 80))}</span>
    </div>
  );
  return (
    <Rows
      label="Events"
      count={log.events.length}
      height={28}
      current={at - 1}
      draw={draw}
      pick={(index) => go(index + 1)}
    />
  );
}
