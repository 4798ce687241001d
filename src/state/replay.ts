import { messageOf, RefoldError } from "../errors.js";
import { BEHAVIOUR_VERSION, type RunEvent } from "../events/index.js";
import { chainHash, decode, type StoredEvent } from "../events/stored.js";
import { isSameJson } from "../nesting.js";
import { clip } from "../text.js";
import { type Charts, loadCharts } from "./charts.js";
import { freeze } from "./checkpoint.js";
import { emptyState, fold, type RunState } from "./fold.js";
import { requestDigest } from "./request.js";
import { CallList, type RunResult, resultOf } from "./result.js";

export type ReadContent = (digest: string) => Promise<Uint8Array | undefined>;

/** The log and a fresh fold of it disagree. */
export class DivergenceError extends RefoldError {
  constructor(
    readonly event: { seq: number; type: string },
    readonly subject: string,
    readonly recorded: string,
    readonly computed: string,
  ) {
    super(
      "replay_diverged",
      `Replay diverged at event ${event.seq} (${event.type}), in its ${subject}.\n` +
        `  recorded: ${recorded}\n  computed: ${computed}`,
    );
  }
}

export interface ReplayOptions {
  /** Stop after this event. */
  at?: number;
  checkpoint?: { seq: number; json: string };
  /** Sees each event with the state after it. */
  visit?: (event: RunEvent, state: RunState) => void;
}

export interface Replayed {
  state: RunState;
  result: RunResult;
}

/** The charts of the run whose first event this is. */
export async function chartsOf(first: StoredEvent, readContent: ReadContent): Promise<Charts> {
  const event = decode(first);
  if (event.type !== "run.started") throw new DivergenceError(first, "type", first.type, "run.started");
  if (event.data.behaviour > BEHAVIOUR_VERSION) {
    throw new RefoldError("format_too_new", "A newer refold started this run. Upgrade refold to use it.");
  }
  return loadCharts(event.data.machines, readContent);
}

/** Folds a log from its start, and checks all that it recorded against what the fold computes. */
export async function replay(
  pages: AsyncIterable<StoredEvent[]> | Iterable<StoredEvent[]>,
  readContent: ReadContent,
  options: ReplayOptions = {},
): Promise<Replayed> {
  const { at, checkpoint, visit } = options;
  const calls = new CallList();
  let state: RunState | undefined;
  let hash = "";
  for await (const page of pages) {
    for (const stored of page) {
      if (at !== undefined && state?.seq === at) break;
      expectSame(stored, "seq", String(stored.seq), String((state?.seq ?? 0) + 1));
      hash = chainHash(hash, stored);
      expectSame(stored, "hash", stored.hash, hash);
      state ??= emptyState(await chartsOf(stored, readContent));
      const event = decode(stored);
      state = verifiedFold(state, event, stored);
      if (checkpoint?.seq === event.seq) expectCheckpoint(stored, checkpoint.json, freeze(state));
      calls.add(event);
      visit?.(event, state);
    }
  }
  if (!state) throw new RefoldError("invalid_event", "The log holds no events.");
  if (at !== undefined && state.seq !== at) throw noSuchEvent(at, state.seq);
  return { state, result: resultOf(state, calls.list()) };
}

export function noSuchEvent(seq: number, last: number): RefoldError {
  return new RefoldError("invalid_input", `The run has no event ${seq}. Choose one from 1 to ${last}.`);
}

function verifiedFold(before: RunState, event: RunEvent, stored: StoredEvent): RunState {
  if (event.type === "model.requested") {
    expectSame(stored, "request digest", event.data.digest, requestDigest(before));
  }
  let folded: ReturnType<typeof fold>;
  try {
    folded = fold(before, event);
  } catch (error) {
    throw new DivergenceError(stored, "state", stored.state, messageOf(error));
  }
  expectSame(stored, "state", stored.state, JSON.stringify(folded.states));
  return folded.state;
}

function expectSame(event: StoredEvent, subject: string, recorded: string, computed: string): void {
  if (recorded !== computed) throw new DivergenceError(event, subject, recorded, computed);
}

function expectCheckpoint(event: StoredEvent, recordedJson: string, computedJson: string): void {
  const recorded = JSON.parse(recordedJson);
  const show = (value: unknown): string => clip(JSON.stringify(value) ?? "nothing", 500);
  for (const [part, value] of Object.entries(JSON.parse(computedJson))) {
    if (!isSameJson(recorded[part], value)) {
      throw new DivergenceError(event, `checkpoint (${part})`, show(recorded[part]), show(value));
    }
  }
}
