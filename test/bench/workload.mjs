/** What every engine is given: a step is one scripted reply with one call, and that call's 2 KB result. */
import { randomBytes } from "node:crypto";

export const TASK = "Fetch every page.";
export const TOOL = "fetch_page";
const PAGE_BYTES = 2048;

/** Random, so that no engine can compress it away. */
export function fetchPage() {
  return randomBytes((PAGE_BYTES * 3) / 4).toString("base64");
}

/** As long as the ids that refold makes, since an id is in every row. */
export function runId(number) {
  return `run-${String(number).padStart(8, "0")}`;
}

export function callOf(step) {
  return { name: TOOL, arguments: { page: step } };
}

export function payloadBytes(steps) {
  let bytes = 0;
  for (let step = 0; step < steps; step++) bytes += JSON.stringify(callOf(step)).length + PAGE_BYTES;
  return bytes;
}

export function expectSteps(done, steps) {
  if (done !== steps) throw new Error(`The engine accounts for ${done} steps of ${steps}.`);
}
