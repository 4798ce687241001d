import { execSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { fromPromise, setup } from "xstate";
import { wholeLibraryOfRun } from "../../src/agent/learning/library.js";
import { trialFolderOf } from "../../src/agent/learning/trial-folder.js";
import { loadRun } from "../../src/agent/reducer.js";
import { scratchOf, tidyEvaluation } from "../../src/engine/evaluation/leftovers.js";
import { EVALUATION } from "../../src/engine/evaluation/plan.js";
import { openStore } from "../../src/store/store.js";
import { call, done, testEngine, toolResults } from "../support/engine.js";
import { writeFiles } from "../support/files.js";
import { report, skillFile, suggest, write } from "../support/skills.js";
import { treeOf } from "../support/workspace.js";
import { agent, evaluation, tasksOn, VERIFY } from "./support.js";

const skill = (name, subject, body) => ({
  [`.agents/skills/${name}/SKILL.md`]: skillFile(name, `For ${subject} tasks.`, body),
});
const workspaceIn = ({ messages }) => /The workspace is (\S+),/.exec(JSON.stringify(messages))[1];

test.each([
  ["helpful", "Write right at once.", /cold against off: helps, with fewer steps, fewer tokens\./, 12],
  ["harmful", "Write wrong.", /does harm, with fewer passes at the first try, more steps/, 48],
  ["idle", "Stay calm.", /cold against off: shows no gain, and uses more tokens\./, 24],
])("it tells a skill that is %s", async (name, body, verdict, steps) => {
  const { evaluate } = await evaluation(tasksOn("tidy", 6), { files: skill(name, "tidy", body) });
  const { code, stdout, stderr } = await evaluate("--yes");

  expect(code).toBe(0);
  expect(stdout).toMatch(/^off +6\/6 +6\/6 +24 +2640 +0 +-$/m);
  const firstTry = name === "harmful" ? 0 : 6;
  expect(stdout).toMatch(new RegExp(`^cold +6/6 +${firstTry}/6 +${steps} +${(steps + 6) * 110} `, "m"));
  expect(stdout).toMatch(verdict);
  expect(/^The skill (\w+)@\w+ did harm/m.exec(stdout)?.[1]).toBe(name === "harmful" ? name : undefined);
  expect(stderr.match(/^\[\d+\/12\] /gm)).toHaveLength(12);
  expect(stderr).not.toContain("no verdict");
});

test("it says at once that the tasks are too few, its figures add up, and each arm gets the same briefing", async () => {
  const tasks = [...tasksOn("tidy", 1), ...tasksOn("secret", 2, { heldOut: true })];
  const { evaluate, refold, server } = await evaluation(tasks);
  const { stdout, stderr } = await evaluate("--yes");

  expect(stderr).toMatch(/^Warning: this will give figures, but no verdict\..*there are 2\.\nRun /);
  expect(stderr).toContain("4 steps, 440 tokens and 220 for learning, learnt lesson");
  expect(stdout).toMatch(/^The totals of each arm:\n.*\noff .* 880 +0 +-\nwarm .* 660 +220 +-$/m);
  expect(stdout).toContain("it would come after 2 tasks.");
  expect(stdout).toContain(`it used ${880 + 660 + 220 + 440} tokens.\nThat includes 440 tokens`);
  const [, id] = /what was learnt: .* show (\S+) --json/.exec(stderr);
  expect((await refold("show", id, "--json")).json().output.learning.skills).toHaveLength(1);
  // The files are new, and would be so for the early attempts only.
  expect(JSON.stringify(server.requests.map(({ messages }) => messages))).not.toContain(
    "Changed in the last",
  );
});

test("warm learns only from the other tasks, and the user's skills, records and files stay as they were", async () => {
  const tasks = [...tasksOn("secret", 2, { heldOut: true }), ...tasksOn("tidy", 2), ...tasksOn("sort", 1)];
  const script = (asked) => {
    const isSorting = JSON.stringify(asked.messages).includes("Do sort");
    if (isSorting && asked.purpose === "analysis") return report({ suggestions: [suggest("fix", "sorter")] });
    if (isSorting && asked.purpose === "evolution")
      return write("sorter", "Sort with care.", "For sort tasks.");
    return agent(asked);
  };
  const prices = { "test-model": { input: 100, output: 0 } };
  const files = skill("sorter", "sort", "Stay calm.");
  const { evaluate, refold, server, workspace } = await evaluation(tasks, {
    files,
    script,
    config: { prices },
  });
  // The user's own learnt skill, which would do every task at once.
  await refold("run", "Do chores 1.", "--workspace", "files", "--skills", ".agents/skills", "--yes");
  rmSync(join(workspace, "files/out"));
  const mine = async () => [
    treeOf(workspace),
    (await refold("skills", "list", "--json")).json(),
    (await refold("export", "--all")).stdout
      .split("\n")
      .filter((line) => line.includes('"stream":"$skills"')),
  ];
  const before = await mine();
  expect(before[2].join()).toContain("Write right at once");
  server.requests.length = 0;

  const result = (await evaluate("--yes", "--json", "--repeat", "2")).json();

  expect(await mine()).toEqual(before);
  const sent = (...purposes) => server.requests.filter(({ purpose }) => purposes.includes(purpose));
  expect(sent("analysis", "evolution")).toHaveLength(5);
  expect(JSON.stringify(sent("analysis", "evolution").map(({ body }) => body))).not.toContain("Do secret");
  // Nor does a held-out attempt count in the records that the next one's selector sees.
  const offers = sent("select").flatMap(
    ({ messages }) => /Do secret.*- lesson: (.*?)$/ms.exec(messages[1].content)?.[1] ?? [],
  );
  expect(offers).toEqual(Array(4).fill(expect.stringContaining("[selected 1, applied 0, completed 1,")));
  expect(result).toMatchObject({
    status: "success",
    arms: {
      off: { runs: 4, passed: 4, passedFirstTry: 4, steps: 16, tokens: 1760, learningTokens: 0 },
      cold: { runs: 4, steps: 16, tokens: 2200, learningTokens: 0 },
      warm: { runs: 4, steps: 8, tokens: 1320, learningTokens: 550, cost: expect.closeTo(0.17) },
    },
    learning: {
      training: { runs: 3, passed: 3 },
      skills: [
        { name: "lesson", body: "Write right at once." },
        { name: "sorter", origin: "fix" },
      ],
      against: "cold",
      payback: { tokens: { tasks: 3 }, cost: { tasks: 3 } },
    },
    inconclusive: expect.stringContaining("too few"),
  });
  expect(result.arms.warm.tasks).toMatchObject([{ name: "1. Do secret 1.", runs: 2 }, { runs: 2 }]);
  expect(result.spent.tokens).toBe(server.requests.length * 110);
  const { usage, output } = (await refold("show", result.id, "--json")).json();
  expect([usage.inputTokens + usage.outputTokens, output.arms]).toEqual([result.spent.tokens, result.arms]);
  expect((await refold("replay", result.id)).code).toBe(0);
  expect((await refold("replay", result.attempts[0].run)).code).toBe(0);
  expect(existsSync(workspaceIn(server.requests.at(-1)))).toBe(false);
});

test("the inspector can show an attempt's skills, though their copies are gone", async () => {
  const tasks = [...tasksOn("tidy", 1), ...tasksOn("sort", 1, { heldOut: true })];
  const { evaluate, store } = await evaluation(tasks, { files: skill("sorter", "sort", "Stay calm.") });
  const { attempts } = (await evaluate("--yes", "--json", "--arms", "warm")).json();
  const keeper = { store: await openStore(store) };
  onTestFinished(() => keeper.store.backend.close());
  const shown = async ({ run }) =>
    (await wholeLibraryOfRun(keeper, (await loadRun(keeper.store, run)).state)).skills.map(
      ({ body }) => body,
    );

  expect(await shown(attempts[0])).toEqual(["Write right at once."]);
  expect(await shown(attempts[1])).toEqual(["Stay calm.", "Write right at once."]);
});

test("a sub-agent of an attempt has no part in the user's skills or records either", async () => {
  const script = (asked) => {
    if (asked.purpose !== "step" || !asked.messages[1].content.includes("Do tidy")) return agent(asked);
    return asked.step === 0 ? call("spawn_agent", { task: "Do part 1." }) : done();
  };
  const files = skill("parts", "part", "Write right at once.");
  const { evaluate, refold, server } = await evaluation(tasksOn("tidy", 1, { verify: "true" }), {
    files,
    script,
  });
  expect((await evaluate("--yes")).code).toBe(0);
  const advised = server.requests.filter(({ messages }) => messages[0].content.includes("Write right"));
  expect(new Set(advised.map(workspaceIn)).size).toBe(1);
  expect((await refold("skills", "list", "--json")).json()).toMatchObject([{ record: { selected: 0 } }]);
});

test("an attempt cannot reach the user's repository, skills or list of tasks through its copy", async () => {
  const command = `ls -A . .agents/skills; git status --short; git remote; echo x > link; git commit -qam Changed
    echo x > ../../skills/idle/SKILL.md`;
  const script = (asked) =>
    asked.purpose !== "step" ? agent(asked) : asked.step ? done() : call("shell", { command });
  const tasks = tasksOn("tidy", 1, { workspace: ".", verify: "grep -q x files/notes" });
  const { evaluate, workspace, server } = await evaluation(tasks, {
    script,
    files: skill("idle", "tidy", "Hm."),
  });
  symlinkSync(join(workspace, "files/notes"), join(workspace, "link"));
  const git = "git init -q && git add . && git -c user.name=A -c user.email=a@example.com commit -qm First";
  execSync(`${git} && git remote add origin .`, { cwd: workspace });
  const before = treeOf(workspace);

  const { arms } = (await evaluate("--yes", "--json", "--repeat", "2")).json();

  expect([arms.off.passed, arms.cold.passed, treeOf(workspace)]).toEqual([2, 2, before]);
  const seen = server.requests.flatMap(toolResults);
  expect(seen.join()).not.toMatch(/tasks\.json|origin|SKILL\.md\n| D /);
  expect(seen.map((output) => output.includes("skills:\nidle"))).toEqual([false, true, true, false]);
  expect(server.requests.filter(({ purpose }) => purpose === "select")).toHaveLength(2);
});

test("the budget counts learning, and a higher one goes on with no attempt repeated", async () => {
  const tasks = [...tasksOn("tidy", 1), ...tasksOn("secret", 1, { heldOut: true })];
  const { evaluate, server } = await evaluation(tasks);
  // The first task takes 440 tokens, and learning from it 220.
  const first = await evaluate("--yes", "--token-budget", "600");
  expect(first).toMatchObject({ code: 4, stderr: expect.stringContaining("with a higher --token-budget") });
  expect(first.stdout).toContain("Unfinished, with 1 of 3 attempts made.");
  expect(server.requests).toHaveLength(6);

  const second = await evaluate("--token-budget", "9000", "--json");
  expect(second.stderr).toContain("3 attempts, of which 1 are finished.");
  expect(second.json()).toMatchObject({ status: "success", spent: { tokens: 13 * 110 } });
  expect(server.requests).toHaveLength(13);
  // One that has ended is not taken up again.
  expect((await evaluate("--yes", "--json")).json().id).toBe(second.json().id.replace(/1$/, "2"));
});

test("it waits for approvals, which the usual commands give, and an attempt whose folder is gone is made again", async () => {
  const { evaluate, refold, server } = await evaluation(tasksOn("tidy", 3));
  const first = await evaluate("--arms", "off", "--json");
  expect(first).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("Waiting for approval. shell: grep"),
  });
  expect((await refold("approve", first.json().id)).stderr).toMatch(/score:\d+ done.*Waiting for approval/s);

  rmSync(workspaceIn(server.requests.at(-1)), { recursive: true });
  const last = await evaluate("--arms", "off", "--json", "--yes");
  expect(last.json()).toMatchObject({
    id: first.json().id,
    arms: { off: { runs: 3, passed: 3, excluded: 0 } },
  });
  expect(server.requests).toHaveLength(16);
});

test.each(["cancel", "cancel --force"])(
  "%s leaves no scratch folder of an evaluation that waits",
  async (command) => {
    const { evaluate, refold, server } = await evaluation(tasksOn("tidy", 2));
    const { id } = (await evaluate("--arms", "off", "--json")).json();
    const scratch = trialFolderOf(workspaceIn(server.requests[0]));
    expect(existsSync(scratch)).toBe(true);

    expect((await refold(...command.split(" "), id)).code).toBe(0);
    expect(existsSync(scratch)).toBe(false);
  },
);

test("the scratch folder of an evaluation that has failed is removed", async () => {
  const score = fromPromise(() => Promise.reject(new Error("The disk is full.")));
  const machine = setup({ actors: { score } }).createMachine({
    id: EVALUATION,
    context: { salt: randomUUID() },
    invoke: { src: "score" },
  });
  const engine = await testEngine();
  const { id, status, snapshot } = await (await engine.start({ machine })).result();
  const scratch = scratchOf(snapshot.context.salt, id);
  writeFiles(scratch, { "files/notes": "" });

  await tidyEvaluation(engine.runtime, { id });
  expect([status, existsSync(scratch)]).toEqual(["failed", false]);
});

test("a failed set-up counts for no arm, and where nothing passes the evaluation says why", async () => {
  const broken = tasksOn("tidy", 1, { setup: "echo no registry; exit 3" });
  const { evaluate, workspace, server } = await evaluation(broken, { files: skill("idle", "tidy", "Hm.") });
  const withTasks = (tasks, ...flags) => {
    writeFiles(workspace, { "tasks.json": JSON.stringify({ tasks }) });
    return evaluate("--yes", ...flags);
  };
  expect(await evaluate("--yes")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(
      /inconclusive\. Every attempt failed in set-up\..*exit code 3.*no registry/s,
    ),
  });
  expect(server.requests).toEqual([]);

  const some = await withTasks([...broken, ...tasksOn("other", 1, { setup: "echo right > out" })], "--json");
  expect(some.json()).toMatchObject({ arms: { off: { runs: 1, excluded: 1 } }, differences: [{ tasks: 1 }] });
  expect(await withTasks(tasksOn("other", 1, { verify: "no-such-runner" }))).toMatchObject({
    stdout: expect.stringMatching(
      /inconclusive\. No attempt passed in any arm.*no-such-runner: command not found/,
    ),
    stderr: expect.stringMatching(/\(off\): failed, .*The check said: .*no-such-runner: command not found/),
  });
});

test("a bad file or flag is refused before anything runs", async () => {
  const { refold, workspace, server, engine } = await evaluation(tasksOn("tidy", 1));
  const task = `task: Do it, workspace: files, verify: "${VERIFY}"`;
  for (const [text, flags, message] of [
    ["tasks: [", [], "not valid YAML"],
    ["- a list", [], "an object with a list of tasks"],
    ["tasks: []", [], "at least one task"],
    ["tasks: [{ task: Do it, workspace: files }]", [], "exits 0 once the task is done"],
    [`tasks: [{ ${task}, heldout: true }]`, [], 'The nearest is "heldOut"'],
    [`tasks: [{ ${task.replace("files", "gone")} }]`, [], "gone"],
    [`tasks: [{ ${task}, name: a }, { ${task}, name: a }]`, [], "two tasks named a"],
    [`tasks: [{ ${task} }]`, [], "nothing to compare"],
    [`tasks: [{ ${task} }]`, ["--arms", "off,hot"], 'no arm "hot"'],
    [`tasks: [{ ${task} }]`, ["--arms", "warm"], "heldOut: true"],
    [`tasks: [{ ${task} }]`, ["--arms", "off", "--max-cost", "1"], "needs prices"],
    [`tasks: [{ ${task} }]`, ["--arms", "off", "--thinking", "hard"], "thinking"],
  ]) {
    writeFiles(workspace, { "tasks.yaml": text });
    expect(await refold("eval", "tasks.yaml", ...flags)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(message),
    });
  }
  for (const words of [[], ["tasks.json", "--example"]])
    expect(await refold("eval", ...words)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("or else give --example"),
    });
  expect([server.requests, await engine.list()]).toEqual([[], []]);
});

test("run --no-skills uses neither the user's skills nor learnt ones", async () => {
  const { refold, server, workspace } = await evaluation([], { files: skill("bad", "tidy", "Write wrong.") });
  const run = async (...flags) => (await refold("run", ...flags, "--json")).json().skillsUsed;
  await run("Do chores 1.");
  expect(await run("Do tidy 1.", "--no-analyze")).toEqual(["bad", "lesson"]);
  server.requests.length = 0;

  expect(await run("--no-skills", "Do tidy 1.", "--no-analyze")).toEqual([]);
  expect(JSON.stringify(server.requests.map(({ body }) => body))).not.toMatch(/select_skills|retrieve_skill/);
  expect(readFileSync(join(workspace, "out"), "utf8")).toBe("right");
});
