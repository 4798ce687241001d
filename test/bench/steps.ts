/** The step loop through the built package, on disk with fsync on. Usage: steps.ts [STEPS] [RUNS] */
import { randomBytes } from "node:crypto";
import { closeSync, fdatasyncSync, mkdtempSync, openSync, rmSync, writeSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { defineTool, openEngine } from "refold";
import { scriptedModel } from "refold/testing";
import { z } from "zod";

const [steps = 1000, runs = 1] = process.argv.slice(2).map(Number);
const root = mkdtempSync(join(tmpdir(), "refold-bench-"));

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

const fetchPage = defineTool({
  name: "fetch_page",
  description: "Fetch a page",
  input: z.object({ page: z.number() }),
  run: () => randomBytes(1536).toString("base64"),
});
const model = scriptedModel(({ purpose, step }) => {
  if (purpose === "summary") return { text: "Pages were fetched." };
  return step < steps
    ? { toolCalls: [{ name: "fetch_page", arguments: { page: step } }] }
    : { text: "<COMPLETE>" };
});

const engine = await openEngine({
  store: join(root, "store"),
  model,
  tools: [fetchPage],
  maxIterations: steps + 1,
});
try {
  const runMs = await timed(() =>
    Promise.all(
      Array.from({ length: runs }, async (_, n) => {
        const { status } = await (await engine.start({ id: `run-${n}`, task: "Fetch every page." })).result();
        if (status !== "success") throw new Error(`The run ended as ${status}.`);
      }),
    ),
  );
  const replayMs = await timed(() => engine.replay("run-0"));

  const fd = openSync(join(root, "floor"), "w");
  const floorMs = await timed(() => {
    for (let commit = 0; commit < 2000; commit++) {
      writeSync(fd, Buffer.alloc(1500));
      fdatasyncSync(fd);
    }
  });
  closeSync(fd);

  const perStep = runMs / steps / runs;
  console.log(
    `${runs} × ${steps} steps: ${perStep.toFixed(2)} ms a step (${Math.round(1000 / perStep)} a second). ` +
      `Verified replay of one run: ${Math.round(replayMs)} ms. Two bare syncs: ${(floorMs / 1000).toFixed(2)} ms.`,
  );
} finally {
  await engine.close();
  rmSync(root, { recursive: true, force: true });
}
