import type { VNode } from "preact";
import { inert, oneLine } from "../../text.js";
import { runPath } from "../api.js";
import { number, span } from "../format.js";
import { type Entry, endOf } from "../log/entries.js";
import { indexAt } from "../log/search.js";
import { type LiveRun, useRun } from "../log/use-run.js";
import { Empty, Facts, Section, Status, Text } from "../parts/basics.js";
import { Rows } from "../parts/rows.js";
import { useTitle } from "../place.js";
import { Changes } from "../run/changes.js";
import { ENTRY_HEIGHT, EntryRow } from "../run/transcript.js";
import { NoRun } from "./run.js";

/** What one run did after event `parted`. */
function Side({
  title,
  run: { summary, log, error },
  parted,
}: {
  title: string;
  run: LiveRun;
  parted: number;
}): VNode {
  if (!summary || !log) {
    return (
      <section class="pane side" aria-label={title}>
        <NoRun error={error} />
      </section>
    );
  }
  const last = log.events.length;
  const end = Math.max(parted, log.outcome?.seq ?? last);
  // The first row may have begun before the two parted, and ended differently.
  const first = log.entries.findIndex((entry) => endOf(entry) > parted);
  const entries = first < 0 ? [] : log.entries.slice(first);
  const [before, after] = [log.spentAt(parted), log.spentAt(end)];
  const replies = log.steps.all
    .slice(Math.max(0, indexAt(log.steps.all, parted)))
    .filter(({ reply }) => reply && reply.seq > parted && reply.seq <= end);
  const facts = {
    Model: inert(summary.model),
    Steps: number(replies.length),
    Tokens: number(after.input + after.output - before.input - before.output),
    Time: span((log.elapsed[end - 1] ?? 0) - (log.elapsed[parted - 1] ?? 0)),
  };
  const said = log.outcome?.data.error?.message ?? log.outcome?.data.answer;
  const entry = (index: number): Entry => entries[index] as Entry;
  return (
    <section class="pane side" aria-label={title}>
      <header>
        <h2>
          {title} <a href={`#${runPath(log.id, undefined, { at: parted })}`}>{log.id}</a>{" "}
          <Status status={summary.status} />
        </h2>
        <Facts of={facts} />
      </header>
      {entries.length === 0 ? (
        <Empty title="Nothing yet">It has not gone on from there.</Empty>
      ) : (
        <Rows
          label={`${title}'s transcript`}
          count={entries.length}
          height={ENTRY_HEIGHT}
          current={-1}
          draw={(index) => <EntryRow entry={entry(index)} at={last} />}
          pick={(index) => {
            location.hash = runPath(log.id, undefined, { at: endOf(entry(index)) });
          }}
        />
      )}
      <div class="scrolls">
        {said && (
          <Section title="Outcome">
            <Text text={said} prose />
          </Section>
        )}
        <Section title="Files changed since they parted">
          <Changes log={log} after={parted} at={last} none="None." />
        </Section>
      </div>
    </section>
  );
}

function Parent({ id, parted }: { id: string; parted: number }): VNode {
  return <Side title="Parent" run={useRun(id)} parted={parted} />;
}

export function ComparePage({ id }: { id: string }): VNode {
  const fork = useRun(id);
  useTitle(`${id} and its parent`);
  if (!fork.summary) return <NoRun error={fork.error} />;
  const { forkedFrom, task } = fork.summary;
  if (!forkedFrom) {
    return (
      <Empty title="This run is no fork">
        <a href={`#${runPath(id)}`}>Open it</a>, pick an event, and press Fork from here.
      </Empty>
    );
  }
  return (
    <div class="workbench">
      <header class="heading">
        <div>
          <h1>{inert(oneLine(task, 300))}</h1>
          <p class="meta">
            The two runs share events 1 to {number(forkedFrom.seq)}. This is what each did from there.
          </p>
        </div>
      </header>
      <div class="sides">
        <Parent id={forkedFrom.id} parted={forkedFrom.seq} />
        <Side title="Fork" run={fork} parted={forkedFrom.seq} />
      </div>
    </div>
  );
}
