import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { filesAt } from "../../src/agent/files/files-at.js";
import { defineTool, openEngine } from "../../src/index.js";
import { call, done, runTask, steps } from "../support/engine.js";
import { folder, writeFiles } from "../support/files.js";
import { editor, fallBack, fallbackOptions, reportOf } from "../support/workspace.js";

test.for([
  ["was there before", "state/store", true],
  ["is made meanwhile, in an ignored folder", "cache/store", false],
])("a cleanup leaves another store that %s, so nothing is paid twice", async ([, path, isThere]) => {
  const home = folder({ ".gitignore": "cache" });
  const run = vi.fn(() => "paid");
  const tools = [defineTool({ name: "pay", description: "Pays", input: z.object({}), run })];
  const payInvoice = async (id) => {
    const engine = await openEngine({ store: join(home, path), tools, model: steps(call("pay"), done()) });
    await (await engine.start({ id, task: "Pay." })).result();
    await engine.close();
  };
  if (isThere) await payInvoice("earlier");
  run.mockClear();

  const { report } = await fallBack(home, [call("mutate", { n: 0 })], {
    tools: [editor([() => payInvoice("invoice")])],
    onSkillFailure: "retry",
  });
  await payInvoice("invoice");

  expect(run).toHaveBeenCalledTimes(1);
  expect(report).toMatchObject({
    restored: [],
    removed: [],
    movedAside: [],
    kept: isThere ? [] : [{ path: "cache", reason: expect.stringContaining("refold store") }],
  });
});

test("no snapshot has a store of any kind, and a folder that only looks like one is stored", async () => {
  const home = folder({
    "state/refold/project/spool/a": "",
    "backup/schema": "1",
    "backup/db/PG_VERSION": "19",
    "elsewhere/postgres-0123456789ab/private/spool/a": "",
    "library/holds/a": "",
    "library/db/a": "",
  });
  mkdirSync(join(home, "new"), 0o700);
  writeFiles(home, { "new/holds/a": "", "new/lock": "" });
  vi.stubEnv("XDG_STATE_HOME", join(home, "state"));

  const { engine, run } = await runTask({ model: steps(done()), workspace: home });

  const files = await filesAt(engine.runtime.store, run.id);
  const pathsOf = (kind) => files.filter((file) => file.kind === kind).map(({ path }) => path);
  expect(pathsOf("unstored")).toEqual(["backup", "elsewhere/postgres-0123456789ab", "new", "state/refold"]);
  expect(pathsOf("file")).toEqual(["library/db/a", "library/holds/a"]);
});

test("a workspace inside another store gets no snapshot, and no cleanup", async () => {
  const store = folder({ schema: "1", "db/PG_VERSION": "19" });
  const { report } = await fallBack(join(store, "db"), [call("write_file", { path: "a", content: "" })]);
  expect([readdirSync(join(store, "db")), report.skipped]).toEqual([
    ["PG_VERSION", "a"],
    expect.stringContaining("inside a store"),
  ]);
});

test("what a cleanup moved aside outlives a memory store", async () => {
  const options = fallbackOptions(folder({ ".gitignore": "*.log" }), [
    call("write_file", { path: "a.log", content: "" }),
  ]);
  const engine = await openEngine({ ...options, store: "memory" });
  const run = await engine.start({ task: "Tidy." });
  await run.result();
  const { aside } = await reportOf(run);
  onTestFinished(() => rmSync(join(aside, "../../.."), { recursive: true }));

  await engine.close();

  expect(readdirSync(aside)).toEqual(["a.log"]);
});
