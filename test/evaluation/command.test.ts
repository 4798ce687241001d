import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { SCRATCH } from "../../src/agent/learning/trial-folder.js";
import { until, writeFiles } from "../support/files.js";
import { agent, evaluation, tasksOn } from "./support.js";

test("after a kill in learning, in a set-up and in an attempt, it goes on and repeats only what was in flight", async () => {
  // The set-up hangs until the file `go` is there.
  const setup =
    'test -e "$SIGNS/go" || { touch "$SIGNS/waits"; until test -e "$SIGNS/go"; do sleep 0.05; done; }';
  const tasks = [...tasksOn("tidy", 1), ...tasksOn("secret", 1, { heldOut: true, setup })];
  const hangsAt = [5, 9];
  const script = (asked) => (hangsAt.includes(asked.count) ? undefined : agent(asked));
  const { start, server, root } = await evaluation(tasks, { script });
  const begin = (...words) => start([...words, "--json"], { env: { SIGNS: root } });
  const stopAt = async (sign, signal) => {
    const { child, finished } = begin("eval", "tasks.json", "--yes");
    await until(sign);
    child.kill(signal);
    return finished;
  };

  await stopAt(() => server.requests.length === 6, "SIGKILL");
  const stopped = await stopAt(() => existsSync(join(root, "waits")), "SIGINT");
  expect([stopped.code, stopped.json().attempts.length]).toEqual([130, 1]);
  writeFiles(root, { go: "" });
  await stopAt(() => server.requests.length === 10, "SIGKILL");
  const { output } = (await begin("resume", stopped.json().id).finished).json();

  expect(output.arms).toMatchObject({
    off: { runs: 1, passed: 1, steps: 4, excluded: 0 },
    warm: { runs: 1, passed: 1, steps: 2, learningTokens: 220 },
  });
  expect(server.requests).toHaveLength(13 + hangsAt.length);
});

test("Ctrl-C in an attempt pauses it, and the same command goes on with that attempt", async () => {
  const script = (asked) => (asked.count === 1 ? undefined : agent(asked));
  const { start, evaluate, server } = await evaluation(tasksOn("tidy", 1), { script });
  const { child, finished } = start(["eval", "tasks.json", "--yes", "--arms", "off"]);
  await until(() => server.requests.length === 2);
  child.kill("SIGINT");
  expect(await finished).toMatchObject({
    code: 130,
    stderr: expect.stringContaining("Give this command again"),
  });

  expect((await evaluate("--arms", "off", "--json")).json().arms.off).toMatchObject({ passed: 1, steps: 4 });
  expect(server.requests).toHaveLength(5);
});

test("a cancel from another process, in a set-up or in an attempt, leaves no scratch folder", async () => {
  for (const setup of ['touch "$TMPDIR/../waits"; sleep 600', undefined]) {
    const tasks = tasksOn("tidy", 1, { setup });
    const { start, engine, server, root } = await evaluation(tasks, { script: () => undefined });
    const TMPDIR = join(root, "scratch");
    mkdirSync(TMPDIR);
    const scratch = () => readdirSync(TMPDIR).filter((name) => name.startsWith(SCRATCH));
    const { finished } = start(["eval", "tasks.json", "--yes", "--arms", "off"], { env: { TMPDIR } });
    await until(() => server.requests.length > 0 || existsSync(join(root, "waits")));
    expect(scratch()).toHaveLength(1);

    await engine.cancel({ machine: "refold.eval" });
    expect([(await finished).stderr, scratch()]).toEqual([expect.stringContaining("Cancelled by"), []]);
  }
});
