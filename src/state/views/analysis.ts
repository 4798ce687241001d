import type { RunState } from "../fold.js";
import { type Projection, projection } from "../projection.js";

export interface AnalysisView {
  finished: boolean;
}

export const analysis: Projection<AnalysisView> = projection<AnalysisView>({ finished: false }, {});

/** The part of a run's result that tells what it learnt. */
export interface Learning {
  analysis: null;
  evolvedSkills: never[];
}

export function learningOf(_state: RunState): Learning {
  return { analysis: null, evolvedSkills: [] };
}
