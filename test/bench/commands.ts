/** The built binary, timed from its start to its exit. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { trial } from "./engines.js";
import { medians, node } from "./measure.js";
import { runId } from "./workload.mjs";

const BIN = join(import.meta.dirname, "../../dist/bin/refold.js");
const SHORT_RUN_STEPS = 2;

export function measureCommands(engine, rounds) {
  const [cwd, few, many] = [engine.newPlace(), engine.newPlace(), engine.newPlace()];
  const refold = (...args) => node([BIN, ...args], { cwd });
  trial(engine, few, "run", SHORT_RUN_STEPS, 10);
  trial(engine, many, "run", SHORT_RUN_STEPS, 10_000);
  writeFileSync(join(cwd, "run.jsonl"), refold("--store", few, "export", runId(5)).stdout);

  const round = () => {
    const fresh = engine.newPlace();
    return {
      firstMs: refold("--store", fresh, "list").ms,
      laterMs: refold("--store", fresh, "list").ms,
      helpMs: refold("--help").ms,
      replayFileMs: refold("replay", "run.jsonl").ms,
      listFewMs: refold("--store", few, "list").ms,
      listManyMs: refold("--store", many, "list").ms,
      showFewMs: refold("--store", few, "show", runId(5)).ms,
      showManyMs: refold("--store", many, "show", runId(5)).ms,
      bareNodeMs: node(["-e", ""]).ms,
    };
  };
  return medians(Array.from({ length: rounds }, round));
}
