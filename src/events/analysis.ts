import { transition } from "./shapes.js";

export const analysisEvents = {
  "analysis.finished": transition({}),
};
