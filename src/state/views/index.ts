import { analysis } from "./analysis.js";
import { calls } from "./calls.js";
import { crashes } from "./crashes.js";
import { files } from "./files.js";
import { phase } from "./phase.js";
import { run } from "./run.js";
import { skills } from "./skills.js";
import { ties } from "./ties.js";
import { transcript } from "./transcript.js";
import { turn } from "./turn.js";
import { usage } from "./usage.js";

/** The projections that make up a run's state. Each is plain JSON, and none grows with the steps. */
export const VIEWS = { run, ties, phase, transcript, calls, turn, usage, skills, files, analysis, crashes };

export type Views = { [Name in keyof typeof VIEWS]: (typeof VIEWS)[Name]["initial"] };
