import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../src/clock.js";
import { tryTurn } from "../../src/workspace/turns.js";
import { call, done, runTask, sharedStore, steps, testEngine, toolResults } from "../support/engine.js";
import { folder } from "../support/files.js";
import { editor, fallBack, reportOf } from "../support/workspace.js";

/** Each short wait takes half a minute of its time, and none of ours. */
function hastyClock() {
  let now = 1_700_000_000_000;
  const after = (ms, fire) => {
    if (ms > 20) return systemClock.after(ms, fire);
    const timer = setImmediate(() => {
      now += 30_000;
      fire();
    });
    return () => clearImmediate(timer);
  };
  return { now: () => now, monotonic: () => now, random: () => 0.5, after };
}

test("runs in one folder take turns for each writing call", async () => {
  const workspace = folder();
  const log = [];
  const slowly = async ({ runId }) => {
    log.push(runId);
    await sleep(30);
    log.push(runId);
  };
  const tools = [editor([slowly])];
  const model = steps(call("mutate", { n: 0 }), call("mutate", { n: 0 }), done());

  await Promise.all(["a", "b"].map((id) => runTask({ model, workspace, tools }, { id })));

  expect(log.join("")).toMatch(/^(aa|bb){4}$/);
});

test("a call that gets no turn in 660 s fails, while reads go on", async () => {
  const workspace = folder({ a: "old" });
  onTestFinished(await tryTurn(await sharedStore(), workspace));
  const model = steps(
    call("write_file", { path: "a", content: "new" }),
    call("read_file", { path: "a" }),
    done(),
  );
  const clock = hastyClock();
  const startedAt = clock.now();
  const engine = await testEngine({ model, workspace, yes: true }, { clock });

  await (await engine.start({ task: "Write." })).result();

  expect(toolResults(model.requests.at(-1))).toEqual([
    expect.stringMatching(/^WorkspaceBusy: .* 660 s/),
    "old",
  ]);
  expect([clock.now() - startedAt, readFileSync(join(workspace, "a"), "utf8")]).toEqual([660_000, "old"]);
});

test("a cleanup that gets no turn deletes nothing, and says so", async () => {
  const workspace = folder();
  const replies = [call("write_file", { path: "a", content: "" })];
  const { engine, run } = await fallBack(
    workspace,
    replies,
    { onSkillFailure: "ask" },
    { clock: hastyClock() },
  );
  onTestFinished(await tryTurn(await sharedStore(), workspace));

  const report = await reportOf(await engine.approve(run.id));

  expect([readdirSync(workspace), report.skipped]).toEqual([
    ["a"],
    expect.stringContaining("busy for 660 s"),
  ]);
});
