import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { RunEvent } from "../../engine/browser.js";
import { inert } from "../../text.js";
import { runPath } from "../api.js";
import { number, span } from "../format.js";
import { useFetched } from "../hooks.js";
import { phaseTitle } from "../log/entries.js";
import { by } from "../log/search.js";
import { type Call, type Step, statusAt } from "../log/steps.js";
import { Facts, Fields, Fold, Section, Status, Text, Trouble } from "../parts/basics.js";
import { Changes } from "./changes.js";
import type { Position } from "./position.js";

function Output({
  id,
  result: { call, output, full },
}: {
  id: string;
  result: RunEvent<"tool.finished">["data"];
}): VNode {
  const [isWanted, setWanted] = useState(false);
  const { value, error } = useFetched<{ text: string }>(
    isWanted ? runPath(id, "output", { call }) : undefined,
  );
  return (
    <>
      <Fields of={{ output: value?.text ?? (output || "(none)") }} whole={isWanted} />
      <Trouble error={error} />
      {full && !isWanted && (
        <button type="button" class="link" onClick={() => setWanted(true)}>
          The model saw its head and tail. Show the whole output
        </button>
      )}
    </>
  );
}

function Decision({ event }: { event: Call["approvals"][number] }): VNode | null {
  if (event.type === "approval.requested")
    return event.data.kind === "permission" ? (
      <Fields of={{ "asks for": event.data.tool, ...event.data.input }} />
    ) : null;
  const told =
    event.type === "approval.denied" ? "Denied" : event.data.result === undefined ? "Approved" : "Answered";
  const edited = event.type === "approval.granted" ? event.data.arguments : undefined;
  return (
    <>
      <p class="note">
        {told} by {inert(event.data.by)}
        {edited ? ", with other arguments:" : "."}
      </p>
      {edited && <Fields of={edited} />}
    </>
  );
}

function CallDetail({ log, at, call }: Position & { call: Call }): VNode {
  const [started, finished] = [by(at, call.started), by(at, call.finished)];
  const aside = (
    <>
      {started && finished && <small>{span(finished.at - started.at)}</small>}
      <Status status={statusAt(call, at)} />
    </>
  );
  return (
    <Section title={call.name} aside={aside}>
      <Fields of={call.broken === undefined ? call.arguments : { "invalid arguments": call.broken }} />
      {call.approvals.map((event) => event.seq <= at && <Decision key={event.seq} event={event} />)}
      {finished && <Output key={`output ${call.id}`} id={log.id} result={finished.data} />}
      {started && finished?.data.after && (
        <Changes key={call.id} log={log} after={started.seq} at={finished.seq} />
      )}
    </Section>
  );
}

/** One step, as far as it had come by the position. */
export function StepDetail({ step, ...position }: Position & { step: Step }): VNode {
  const { log, at } = position;
  const reply = by(at, step.reply);
  const verified = by(at, step.verified);
  const { usage, text, reasoning, model } = reply?.data ?? {};
  const since = (seq: number): string => span((log.elapsed[seq - 1] ?? 0) - (log.elapsed[step.seq - 1] ?? 0));
  const part = (tokens: number | undefined, what: string): string =>
    tokens ? ` (${number(tokens)} ${what})` : "";
  const facts = {
    Model: inert(
      model ?? step.attempt?.data.model ?? step.requests.findLast(({ seq }) => seq <= at)?.data.model ?? "",
    ),
    "Tokens in": usage && number(usage.inputTokens) + part(usage.cachedTokens, "cached"),
    "Tokens out": usage && number(usage.outputTokens) + part(usage.reasoningTokens, "reasoning"),
    Tokens: reply && !usage ? "not reported" : undefined,
    "To reply": reply && since(reply.seq),
    "So far": since(at),
  };
  return (
    <>
      <Section title={`Step ${number(step.number)}`} aside={<small>{phaseTitle(step.phase)}</small>}>
        <Facts of={facts} />
        {step.failures
          .filter(({ seq }) => seq <= at)
          .map(({ seq, data }) => (
            <p key={seq} class="trouble">
              {inert(`${data.model}: ${data.kind}: ${data.message}`)}
            </p>
          ))}
        {reasoning && (
          <Fold summary="Reasoning">
            <Text text={reasoning} prose />
          </Fold>
        )}
        {text && <Text text={text} prose />}
        {!reply && !step.attempt && <p class="note">The model has not replied yet.</p>}
      </Section>
      {(reply || step.attempt) &&
        step.calls.map((call, index) => <CallDetail key={index} {...position} call={call} />)}
      {verified && (
        <Section title="Verification" aside={<Status status={verified.data.passed ? "ok" : "failed"} />}>
          {verified.data.output && <Text text={verified.data.output} />}
        </Section>
      )}
    </>
  );
}
