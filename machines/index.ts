export { modelCallMachine } from "./model-call.js";
export { runMachine } from "./run.js";
export { stepMachine } from "./step.js";
