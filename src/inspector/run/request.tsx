import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { inert, isRecord, oneLine, plural } from "../../text.js";
import { runPath } from "../api.js";
import { json } from "../format.js";
import { useFetched } from "../hooks.js";
import { itemAt } from "../log/search.js";
import { Choice, Empty, Fields, Fold, Loading, Section, Text, Trouble } from "../parts/basics.js";
import type { Position } from "./position.js";

/** The server folds the log up to the event, so it is only asked once the scrubber has come to rest. */
const SETTLE_MS = 250;
const SHOWN_MESSAGES = 40;

function Message({ message, open }: { message: Record<string, unknown>; open: boolean }): VNode {
  const { role, content, ...rest } = message;
  const text = typeof content === "string" ? content : content ? json(content) : "";
  const summary = (
    <>
      <b>{String(role ?? rest.type)}</b> <span>{inert(oneLine(text || JSON.stringify(rest), 160))}</span>
    </>
  );
  return (
    <Fold summary={summary} open={open}>
      {text && <Text text={text} />}
      <Fields of={rest} />
    </Fold>
  );
}

function Parts({
  request: { input, messages = input, ...rest },
}: {
  request: Record<string, unknown>;
}): VNode {
  const [showsAll, setShowsAll] = useState(false);
  const all = Array.isArray(messages) ? messages.filter(isRecord) : [];
  // The system message and the task always stay in view.
  const skipped = showsAll ? 0 : Math.max(0, all.length - SHOWN_MESSAGES);
  const rows = (from: number, to?: number): VNode[] =>
    all
      .slice(from, to)
      .map((message, index) => (
        <Message key={from + index} message={message} open={from + index === all.length - 1} />
      ));
  return (
    <div class="changes">
      {rows(0, 2)}
      {skipped > 0 && (
        <button type="button" class="link" onClick={() => setShowsAll(true)}>
          Show {plural(skipped, "earlier message")}
        </button>
      )}
      {rows(2 + skipped)}
      <Fold summary={<b>Model, tools and options</b>}>
        <Fields of={rest} />
      </Fold>
    </div>
  );
}

export function Request({ log, at }: Position): VNode {
  const [form, setForm] = useState("parts");
  const asked = itemAt(itemAt(log.steps.all, at)?.requests ?? [], at);
  const path = asked && runPath(log.id, "request", { at: asked.seq });
  const { value, error, stale } = useFetched<{ request: Record<string, unknown> }>(path, {
    settleMs: SETTLE_MS,
  });
  // Made once for each request, and not at every move of the scrubber.
  const body = useMemo(
    () =>
      value && (form === "json" ? <Text text={json(value.request)} /> : <Parts request={value.request} />),
    [value, form],
  );
  if (itemAt(log.steps.all, at)?.attempt)
    return (
      <Empty title="An outside agent did this step">
        It makes its own requests. Step shows what it was told.
      </Empty>
    );
  if (!asked)
    return <Empty title="No request yet">The model had not been asked anything by this event.</Empty>;
  const forms = (
    <Choice
      label="Form"
      look="chips"
      options={{ parts: "Messages", json: "JSON" }}
      chosen={form}
      choose={setForm}
    />
  );
  return (
    <Section title={`Sent at event ${asked.seq}`} aside={forms}>
      <div aria-busy={stale}>{body ?? (error ? <Trouble error={error} /> : <Loading />)}</div>
    </Section>
  );
}
