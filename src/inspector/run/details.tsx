import type { VNode } from "preact";
import type { RunEvent } from "../../engine/browser.js";
import { inert } from "../../text.js";
import { json } from "../format.js";
import { by, itemAt } from "../log/search.js";
import { Facts, Fields, Fold, Section, Status, Text } from "../parts/basics.js";
import type { Position } from "./position.js";
import { StepDetail } from "./step.js";

function Overview({ log, at }: Position): VNode {
  const { task, settings } = (log.event(1) as RunEvent<"run.started">).data;
  const outcome = by(at, log.outcome)?.data;
  const { skills = [], plan, warnings = [] } = by(at, log.selection)?.data ?? {};
  return (
    <>
      {outcome && (
        <Section title="Outcome" aside={<Status status={outcome.status} />}>
          {outcome.error && <p class="trouble">{inert(outcome.error.message)}</p>}
          {outcome.answer && <Text text={outcome.answer} prose />}
          {outcome.output !== undefined && <Text text={json(outcome.output)} />}
        </Section>
      )}
      <Section title="Task">
        <Text text={task} prose />
      </Section>
      {skills.length + warnings.length > 0 && (
        <Section title="Skills">
          {plan && <Text text={plan} prose />}
          {skills.map(({ name, body }) => (
            <Fold key={name} summary={<b>{inert(name)}</b>}>
              <Text text={body} />
            </Fold>
          ))}
          {warnings.map((warning) => (
            <p key={warning} class="note">
              {inert(warning)}
            </p>
          ))}
        </Section>
      )}
      <Fold summary="Settings at the start">
        <Text text={json(settings)} />
      </Fold>
    </>
  );
}

/** The step that the position is in. Before the first and after the last, the run as a whole. */
export function Details(position: Position): VNode {
  const { log, at } = position;
  const step = log.stepAt(at);
  const entry = itemAt(log.entries, at);
  // The transcript has room for only one line of these.
  const said =
    entry?.seq === at && at > 1 && at !== log.outcome?.seq && "text" in entry && entry.text()
      ? entry
      : undefined;
  return (
    <>
      {said && (
        <Section title={said.title}>
          <Text text={said.text()} prose />
        </Section>
      )}
      {step ? <StepDetail {...position} step={step} /> : <Overview {...position} />}
    </>
  );
}

export function EventDetail({ log, at }: Position): VNode {
  const event = log.event(at);
  const facts = {
    Time: new Date(event.at).toLocaleString(),
    State: Object.values(event.state).join(" / "),
    Hash: <code title={event.hash}>{event.hash.slice(0, 12)}</code>,
  };
  return (
    <Section title={event.type} aside={<small>Event {event.seq}</small>}>
      <Facts of={facts} />
      <Fields of={event.data} />
    </Section>
  );
}
