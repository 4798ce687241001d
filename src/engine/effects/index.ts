import { analyze } from "./analyze.js";
import { beginTurn } from "./begin-turn.js";
import { callTools, stopCalls } from "./call-tools.js";
import { cleanUp } from "./cleanup.js";
import { compact } from "./compact.js";
import { delegate } from "./delegate.js";
import { deliver } from "./deliver.js";
import type { Effect } from "./effect.js";
import { evolve } from "./evolve.js";
import { finalize, prepare } from "./lifecycle.js";
import {
  abandonTurn,
  askModel,
  backOff,
  correctModel,
  restartTurn,
  rideOut,
  useNextKey,
  useNextModel,
} from "./model-turn.js";
import { endPhase, startPhase } from "./phases.js";
import { selectSkills } from "./select-skills.js";
import { verify } from "./verify.js";

/** Every `meta.effect` of the machines. Old runs keep their charts, so a released name stays for good. */
export const EFFECTS: Record<string, Effect | undefined> = {
  prepare,
  selectSkills,
  startPhase,
  endPhase,
  cleanUp,
  finalize,
  deliver,
  analyze,
  evolve,

  beginTurn,
  callTools,
  stopCalls,
  verify,
  compact,
  delegate,

  askModel,
  correctModel,
  backOff,
  useNextKey,
  useNextModel,
  rideOut,
  restartTurn,
  abandonTurn,
};
