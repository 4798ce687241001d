import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { activityOf, diffRun } from "../../../src/agent/files/changes.js";
import { revertRun } from "../../../src/agent/files/revert.js";
import { call, done, runTask, steps } from "../../support/engine.js";
import { folder, writeFiles } from "../../support/files.js";
import { treeOf } from "../../support/workspace.js";

const write = (path, content) => call("write_file", { path, content });

async function edited() {
  const root = folder({ a: "0\n", "src/b": "0\n" });
  const byUser = () => writeFiles(root, { user: "mine" }) ?? write("src/b", "2\n");
  const model = steps(write("a", "1\n"), byUser, write("new/c", "3\n"), write("a", "4\n"), done());
  const { engine } = await runTask({ model, workspace: root, yes: true }, { id: "run" });
  const { runtime } = engine;
  const diff = async (selection) => {
    const files = [];
    for await (const file of diffRun(runtime.store, "run", selection)) files.push(file);
    return files;
  };
  const contents = () =>
    Object.entries(treeOf(root))
      .map(([path, entry]) => `${path}=${entry.split(" ")[2]?.trim() ?? ""}`)
      .join(" ");
  return { root, runtime, diff, contents, revert: (options) => revertRun(runtime, "run", options) };
}

test("diff has what a run or a call changed, and not what a person did meanwhile", async () => {
  const { diff } = await edited();
  expect((await diff()).map(({ path, change }) => `${change} ${path}`)).toEqual([
    "changed a",
    "added new",
    "added new/c",
    "changed src/b",
  ]);
  expect((await diff({ call: "call00004" })).map(({ patch }) => patch)).toEqual([
    "diff --git a/a b/a\nindex d00491f..b8626c4 100644\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+4\n",
  ]);
  expect((await diff({ paths: ["./src/"] })).map(({ path }) => path)).toEqual(["src/b"]);
  for (const selection of [{ call: "nope" }, { phase: "phase2" }, { paths: ["../x"] }, { after: 999 }])
    await expect(diff(selection)).rejects.toMatchObject({ name: "RefoldError" });
});

test("a file that is rewritten throughout still gives a patch that applies", async () => {
  const lines = (word) => Array.from({ length: 1100 }, (_, n) => `${word} ${n}`).join("\n");
  const [root, copy] = [folder({ a: lines("old") }), folder({ a: lines("old") })];
  const { engine, run } = await runTask({
    model: steps(write("a", lines("new")), done()),
    workspace: root,
    yes: true,
  });
  for await (const { patch } of diffRun(engine.runtime.store, run.id))
    execFileSync("git", ["apply"], { cwd: copy, input: patch });
  expect(readFileSync(join(copy, "a"), "utf8")).toBe(lines("new"));
});

test("revert undoes the run and nothing else, a dry run only says so, and a second finds nothing", async () => {
  const { revert, contents } = await edited();
  const before = contents();
  const planned = await revert({ dryRun: true });
  expect([planned.files.length, contents()]).toEqual([4, before]);

  expect(await revert()).toEqual(planned);

  expect(contents()).toBe("a=0 src= src/b=0 user=mine");
  expect(await revert()).toMatchObject({ files: [], refused: [] });
});

test("revert takes a call, all after an event, or paths", async () => {
  const { revert, contents, runtime } = await edited();
  const { files } = await activityOf(runtime.store, "run");
  await revert({ call: "call00002" });
  expect(contents()).toBe("a=4 new= new/c=3 src= src/b=0 user=mine");
  await revert({ paths: ["new/c"] });
  expect(contents()).toBe("a=4 src= src/b=0 user=mine");
  await revert({ after: files[0].seq });
  expect(contents()).toBe("a=1 src= src/b=0 user=mine");
  await expect(revert({ paths: ["user"] })).rejects.toThrow("no change to user");
});

test("revert refuses files that have changed since, and then touches none", async () => {
  const { root, revert, contents } = await edited();
  await expect(revert({ call: "call00001" })).rejects.toMatchObject({ code: "files_changed" });
  writeFiles(root, { "src/b": "later" });
  const before = contents();

  await expect(revert()).rejects.toThrow("changed since: src/b");

  expect([contents(), (await revert({ dryRun: true })).refused]).toEqual([before, ["src/b"]]);
  await revert({ paths: ["a", join(root, "new")] });
  expect(contents()).toBe("a=0 src= src/b=later user=mine");
});
