/** Usage: npx tsx test/inspector/long-run.ts [STEPS]. Times the inspector on one long run, in real Chromium. */
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { defineTool, openEngine } from "../../src/index.js";
import { scriptedModel } from "../../src/testing.js";
import { onStage } from "./stage.js";

const STEPS = Number(process.argv[2] ?? 10_000);
const FRAMES = 60;

async function longRun(root) {
  const [workspace, store] = [join(root, "workspace"), join(root, "store")];
  mkdirSync(workspace);
  const run = ({ n }) => `Record ${n}: ${"a line of output. ".repeat(12)}`;
  const look = defineTool({
    name: "look",
    description: "Look",
    input: z.object({ n: z.number() }),
    effect: "read",
    run,
  });
  const model = scriptedModel(({ purpose, step }) => {
    if (purpose !== "step") return { text: "A summary." };
    if (step === STEPS - 1) return { text: "Done. <COMPLETE>" };
    const usage = { inputTokens: 1000, outputTokens: 20 };
    return { text: `Now record ${step}.`, toolCalls: [{ name: "look", arguments: { n: step } }], usage };
  });
  const engine = await openEngine({ store, model, tools: [look], maxIterations: STEPS });
  const { seq: events } = await (await engine.start({ id: "long", task: "Read every record." })).result();
  await engine.close();
  return { workspace, store, events };
}

/** It runs in the page, and is text so that no compiler's helper goes with it. Each frame makes one move. */
const timeFrames = (move) => `(async () => {
  const [slider, list] = [document.querySelector("input[type=range]"), document.querySelector(".rows")];
  const gaps = [];
  for (let frame = 0, before = await new Promise(requestAnimationFrame); frame < ${FRAMES}; frame++) {
    const share = (frame + 1) / ${FRAMES + 1};
    ${move};
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - before);
    before = now;
  }
  return gaps.sort((a, b) => a - b);
})()`;

const MOVES = {
  scrub: 'slider.value = share * slider.max; slider.dispatchEvent(new Event("input"))',
  scroll: "list.scrollTop = share * list.scrollHeight",
};

await onStage(longRun, async ({ browser, url, signedIn, events }) => {
  const page = await browser.newPage({ viewport: { width: 1440, height: 880 } });
  page.setDefaultTimeout(120_000);
  const timed = async (what, work) => {
    const start = performance.now();
    await work();
    console.log(`${what}: ${((performance.now() - start) / 1000).toFixed(1)} s`);
  };
  // Frames also wait for the machine's other work. The page's own thread time does not.
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Performance.enable", { timeDomain: "threadTicks" });
  const metric = async (name) =>
    (await devtools.send("Performance.getMetrics")).metrics.find((metric) => metric.name === name).value;
  await page.goto(signedIn);
  await page.getByText("Read every record.").waitFor();
  await timed(`load ${events} events`, async () => {
    await page.goto(`${url}/#/runs/long`);
    await page.locator(".position", { hasText: "run.ended" }).waitFor();
  });
  console.log(`heap: ${Math.round((await metric("JSHeapUsedSize")) / 2 ** 20)} MB`);
  for (const list of ["Transcript", "Waterfall", "Events"]) {
    await page.getByRole("button", { name: list }).click();
    for (const [name, move] of Object.entries(MOVES)) {
      const before = await metric("TaskDuration");
      const gaps = await page.evaluate(timeFrames(move));
      const workMs = (((await metric("TaskDuration")) - before) * 1000) / FRAMES;
      const at = (share) => gaps[Math.floor(share * FRAMES)].toFixed(1);
      console.log(
        `${name} ${list}: ${workMs.toFixed(1)} ms of work a frame; frames ${at(0.5)} ms at the median, ${at(0.95)} at the 95th percentile`,
      );
    }
  }
  await page.getByRole("slider").fill(String(Math.round(events * 0.9)));
  await timed("show the request at 90% of the run", async () => {
    await page.getByRole("button", { name: "Request" }).click();
    await page.getByText("Model, tools and options").waitFor();
  });
});
