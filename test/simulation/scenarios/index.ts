import { OUTSIDERS, TIES } from "./agents.js";
import { LIFECYCLE, STOPS } from "./lifecycle.js";
import { FORKS, MODEL_CALLS, STEPS } from "./steps.js";

/** Between them these take every transition of every machine, with no luck needed. */
export const SCENARIOS = {
  ...LIFECYCLE,
  ...STOPS,
  ...STEPS,
  ...MODEL_CALLS,
  ...FORKS,
  ...TIES,
  ...OUTSIDERS,
};
