import type { VNode } from "preact";
import type { RunEvent, RunSummary } from "../../engine/browser.js";
import { inert, oneLine, plural } from "../../text.js";
import { type ApiError, runPath } from "../api.js";
import { ago, number } from "../format.js";
import type { RunLog } from "../log/log.js";
import { by } from "../log/search.js";
import { useRun } from "../log/use-run.js";
import { Choice, chosenOf, Empty, Loading, Status, Trouble } from "../parts/basics.js";
import { Needs } from "../parts/needs.js";
import { type Place, useTitle } from "../place.js";
import { Controls } from "../run/controls.js";
import { Details, EventDetail } from "../run/details.js";
import { Files } from "../run/files.js";
import { Machines } from "../run/machines.js";
import type { Position } from "../run/position.js";
import { Request } from "../run/request.js";
import { Scrubber } from "../run/scrubber.js";
import { Events, Transcript } from "../run/transcript.js";
import { Waterfall } from "../run/waterfall.js";

const LISTS = { transcript: "Transcript", waterfall: "Waterfall", events: "Events" };
const LIST_VIEWS = { transcript: Transcript, waterfall: Waterfall, events: Events };
const DETAILS = { step: "Step", request: "Request", files: "Files", event: "Event" };
const DETAIL_VIEWS = { step: Details, request: Request, files: Files, event: EventDetail };

export function NoRun({ error }: { error: ApiError | undefined }): VNode {
  if (!error) return <Loading />;
  return (
    <Empty title={error.code === "run_not_found" ? "No such run" : "The run cannot be shown"}>
      <p>
        {error.code === "run_not_found"
          ? "It may have been pruned, or belong to another project's store."
          : inert(error.message)}
      </p>
      <a href="#/">See all runs</a>
    </Empty>
  );
}

function RunFacts({ run, log }: { run: RunSummary; log: RunLog }): VNode {
  const { input, output } = log.spentAt(log.outcome?.seq ?? log.events.length);
  return (
    <>
      <Status status={run.status} />
      <code>{run.id}</code>
      <span>{inert(run.model)}</span>
      <span>{plural(run.steps, "step")}</span>
      {input + output > 0 && <span>{number(input + output)} tokens</span>}
      <span title={new Date(run.startedAt).toLocaleString()}>{ago(run.startedAt)}</span>
    </>
  );
}

export function RunPage({ id, place: { query, adjust } }: { id: string; place: Place }): VNode {
  const { summary: run, log, error } = useRun(id);
  useTitle(run ? oneLine(run.task, 60) : id);
  if (!run || !log) return <NoRun error={error} />;

  const last = log.events.length;
  const clamp = (seq: number): number => Math.max(1, Math.min(last, seq));
  const isFollowing = !/^\d+$/.test(query.at ?? "");
  const at = isFollowing ? last : clamp(Number(query.at));
  const position: Position = {
    log,
    at,
    go: (seq) => adjust({ at: seq === undefined || seq >= last ? undefined : clamp(seq) }),
  };
  const spawner = run.forkedFrom
    ? undefined
    : (log.event(1) as RunEvent<"run.started">).data.ties?.parent?.run;
  const [list, detail] = [chosenOf(LISTS, query.list), chosenOf(DETAILS, query.detail)];
  const [List, Detail] = [LIST_VIEWS[list], DETAIL_VIEWS[detail]];

  return (
    <div class="workbench">
      <header class="heading">
        <div>
          <h1 title={inert(run.task)}>{inert(oneLine(run.task, 300))}</h1>
          <p class="meta">
            <RunFacts run={run} log={log} />
            {run.forkedFrom && <a href={`#${runPath(id, "compare")}`}>Compare with its parent</a>}
            {spawner && <a href={`#${runPath(spawner)}`}>Sub-agent of {spawner}</a>}
          </p>
        </div>
        <Controls run={run} at={by(at, log.outcome) ? undefined : at} />
      </header>
      <Trouble error={error} />
      <Scrubber {...position} isFollowing={isFollowing} />
      <div class="needs">
        <Needs run={run} />
      </div>
      <div class={list === "waterfall" ? "panes wide-list" : "panes"}>
        <Machines {...position} chosen={query.chart} choose={(chart) => adjust({ chart })} />
        <section class="pane list" aria-label="Timeline">
          <Choice
            label="List"
            look="tabs"
            options={LISTS}
            chosen={list}
            choose={(list) => adjust({ list })}
          />
          <List {...position} />
        </section>
        <section class="pane detail" aria-label="Details">
          <Choice
            label="Detail"
            look="tabs"
            options={DETAILS}
            chosen={detail}
            choose={(detail) => adjust({ detail })}
          />
          <div class="scrolls" key={detail}>
            <Detail {...position} />
          </div>
        </section>
      </div>
    </div>
  );
}
