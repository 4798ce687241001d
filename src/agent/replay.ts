import { RefoldError } from "../errors.js";
import type { ReadContent } from "../kernel/fold.js";
import { badExport, EDITED, scanExport, streamsIn } from "../kernel/read-export.js";
import {
  DivergenceError,
  type ReplayOptions as Options,
  type Pages,
  replay as replayLog,
} from "../kernel/replay.js";
import { readCheckpoint } from "../store/checkpoints.js";
import { readContent } from "../store/content.js";
import { readPages } from "../store/events.js";
import type { Store } from "../store/store.js";
import { expectRun } from "./catalogue.js";
import type { Draft } from "./events.js";
import { agentReducer } from "./reducer.js";
import type { RunResult } from "./result.js";
import { CallList, resultOf } from "./result.js";
import type { RunState } from "./state.js";

export type ReplayOptions = Options<RunState, Draft>;

export interface Replayed {
  state: RunState;
  result: RunResult;
}

/** Folds an agent's log from its start, checks all that it recorded, and gives the run's result. */
export async function replay(
  pages: Pages,
  readContent: ReadContent,
  options: ReplayOptions = {},
): Promise<Replayed> {
  const calls = new CallList();
  const state = await replayLog(agentReducer, pages, readContent, {
    ...options,
    visit(event, state) {
      calls.add(event);
      options.visit?.(event, state);
    },
  });
  return { state, result: resultOf(state, calls.list()) };
}

export async function replayRun(
  store: Store,
  id: string,
  options: Omit<ReplayOptions, "checkpoint"> = {},
): Promise<Replayed> {
  await expectRun(store, id);
  const checkpoint = await readCheckpoint(store, id);
  return replay(readPages(store, id), (digest) => readContent(store, digest), { ...options, checkpoint });
}

/** Replays the one run in an export. It needs no store. */
export async function replayFile(file: string, options: ReplayOptions = {}): Promise<Replayed> {
  const { streams, definitions, intact } = await scanExport(file);
  if (intact && streams.length !== 1) {
    throw new RefoldError(
      "invalid_input",
      `${file} does not hold exactly one run. Import it, then replay a run by its id.`,
    );
  }
  // The fold comes first, since it can say which event is wrong.
  const replayed = await replay(streamsIn(file), async (digest) => definitions.get(digest), options).catch(
    (error) => {
      if (!intact && error instanceof DivergenceError)
        error.message += `\n${file} has been edited since its export, if only by a tool that sorts keys. Export the run again.`;
      throw error;
    },
  );
  if (!intact) throw badExport(file, EDITED);
  return replayed;
}
