import type { ChartGraph, RunEvent } from "../../engine/browser.js";
import { type Entry, entryOf } from "./entries.js";
import { Paths } from "./paths.js";
import { itemAt } from "./search.js";
import { Spans } from "./spans.js";
import { type Step, Steps } from "./steps.js";

/** The tokens used up to an event. */
export interface Spent {
  seq: number;
  input: number;
  output: number;
}

/** An event that the scrubber points out. */
export interface Mark {
  seq: number;
  kind: "retry" | "down" | "wait" | "fork";
}

/** A process may claim a run only to hand one of these in, and leave the work to another. That is no crash. */
const ERRANDS = /^(approval\.|child\.|settings\.|run\.(steered|resumed|cancelled))/;

const MARKS: Record<string, Mark["kind"]> = {
  "model.failed": "retry",
  "approval.requested": "wait",
  "run.forked": "fork",
};

/**
 * A run's events, and indexes over them. Each event is looked at once, as it arrives, and every
 * question about a position is a binary search. So scrubbing costs the same in a run of any length.
 */
export class RunLog {
  readonly events: RunEvent[] = [];
  readonly entries: Entry[] = [];
  readonly steps = new Steps();
  readonly spans = new Spans(this.steps);
  readonly machines: Paths[];
  readonly marks: Mark[] = [];
  /** Each state that the outermost machine entered. */
  readonly stages: { seq: number; name: string }[] = [];
  /** The events at which the workspace's snapshot became another. */
  readonly snapshots: { seq: number; digest: string }[] = [];
  readonly spent: Spent[] = [];
  /** Each event's time since the run began. */
  readonly elapsed: number[] = [];
  selection: RunEvent<"skills.selected"> | undefined;
  outcome: RunEvent<"run.finalized"> | undefined;
  #wasClaimed = false;
  #hasWorked = false;
  #isWaiting = false;

  constructor(
    readonly id: string,
    graphs: ChartGraph[],
  ) {
    this.machines = graphs.map((graph) => new Paths(graph));
  }

  add(event: RunEvent): void {
    const { seq, type, data, state } = event;
    const undriven = type === "run.claimed" && !this.#isWaiting;
    const crashed = undriven && this.#hasWorked;
    const waitsFor = this.#waitOf(event);
    this.#isWaiting = waitsFor !== undefined;
    // A fork starts out with no driver, whatever it copied.
    this.#wasClaimed = type === "run.claimed" || (this.#wasClaimed && type !== "run.forked");
    this.#hasWorked = this.#wasClaimed && type !== "run.claimed" && (this.#hasWorked || !ERRANDS.test(type));

    this.events.push(event);
    if (event.type === "skills.selected") this.selection = event;
    if (event.type === "run.finalized") this.outcome = event;
    this.steps.add(event);
    this.spans.add(event, { waitsFor, undriven, crashed });
    this.elapsed.push(this.spans.now);
    for (const machine of this.machines) machine.add(event);

    const entry = entryOf(event, this.steps, crashed);
    // An attempt that failed has no reply to show.
    if (type === "model.failed" && this.entries.at(-1)?.kind === "turn") this.entries.pop();
    if (entry) this.entries.push(entry);

    const mark = crashed ? "down" : MARKS[type];
    if (mark) this.marks.push({ seq, kind: mark });
    if (state.run && state.run !== this.stages.at(-1)?.name) this.stages.push({ seq, name: state.run });
    const digest = snapshotOf(event);
    if (digest && digest !== this.snapshots.at(-1)?.digest) this.snapshots.push({ seq, digest });
    if ("usage" in data && data.usage) {
      const { input, output } = this.spentAt(seq);
      this.spent.push({
        seq,
        input: input + data.usage.inputTokens,
        output: output + data.usage.outputTokens,
      });
    }
  }

  /** `seq` must be in the log. */
  event(seq: number): RunEvent {
    return this.events[seq - 1] as RunEvent;
  }

  stepAt(seq: number): Step | undefined {
    const step = itemAt(this.steps.all, seq);
    return step && seq <= step.lastSeq ? step : undefined;
  }

  spentAt(seq: number): Spent {
    return itemAt(this.spent, seq) ?? { seq, input: 0, output: 0 };
  }

  #waitOf({ state }: RunEvent): string | undefined {
    const graph = this.machines.findLast(({ graph }) => graph.id in state)?.graph;
    return graph?.states.find(({ name }) => name === state[graph.id])?.meta.waitsFor;
  }
}

function snapshotOf({ data }: RunEvent): string | null | undefined {
  if ("snapshot" in data) return data.snapshot;
  if ("from" in data) return data.from;
  if ("after" in data) return data.after;
  return "before" in data ? data.before : undefined;
}
