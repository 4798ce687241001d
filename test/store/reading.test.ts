import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { sql } from "../../src/store/backend.js";
import { openStore } from "../../src/store/store.js";
import { BIN, project } from "../support/cli.js";
import { commitOf, storedEvents } from "../support/commits.js";
import { done, steps } from "../support/engine.js";
import { folder } from "../support/files.js";
import { AS_USER, filesIn, hasProgram, start } from "./support.js";

test("a store that is opened for reading is made by its first write, and by nothing before", async () => {
  const path = join(folder(), "store");
  const store = await openStore(path, { reading: true });
  onTestFinished(() => store.backend.close());

  expect(await store.query(sql("SELECT id FROM runs"))).toEqual([]);
  await (await store.backend.tryHold("run"))();
  expect(store.backend.folder).not.toBe(path);
  expect([await store.exists(), existsSync(path)]).toEqual([false, false]);

  const commit = commitOf("a", [1]);
  await store.append(commit);
  expect(await storedEvents(store, "a")).toEqual(commit.events);
  await store.backend.close();
  const again = await openStore(path, { reading: true });
  onTestFinished(() => again.backend.close());
  expect(await storedEvents(again, "a")).toEqual(commit.events);
});

test("export and doctor refuse a named store that is not there, and no reader makes it", async () => {
  const { refold, store } = await project({ env: { REFOLD_MODEL: "" } });
  const absent = expect.stringContaining(`There is no store at ${store}`);

  expect(await refold("export", "--all")).toMatchObject({ code: 1, stdout: "", stderr: absent });
  const doctor = await refold("doctor", "--json");
  expect(doctor.code).toBe(1);
  expect(doctor.json().store).toMatchObject({ opened: false, problems: [{ code: "store_not_found" }] });
  expect(await refold("list")).toMatchObject({ code: 0, stderr: absent });
  expect(await refold("diff", "last")).toMatchObject({ code: 2, stderr: absent });
  expect(existsSync(store)).toBe(false);

  // As a mount point is, while its disk is not mounted.
  const empty = folder();
  expect((await refold("export", "--all", "--store", empty)).code).toBe(1);
  expect(readdirSync(empty)).toEqual([]);
});

test("a project with no store yet is sound and empty, and gets none from a reader", async () => {
  const state = folder();
  const { refold } = await project({ env: { REFOLD_STORE: "", REFOLD_MODEL: "", XDG_STATE_HOME: state } });

  expect(await refold("doctor")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(new RegExp(`Store ${state}/refold/workspace-.*\n.*none yet`)),
  });
  expect(await refold("export", "--all")).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("no runs to export"),
  });
  expect(readdirSync(state)).toEqual([]);
});

test.skipIf(AS_USER.length > 0 && !hasProgram("setpriv"))(
  "a read-only store is exported whole and left as it was, whether it is open, closed or was killed",
  async () => {
    const { root, store, env, workspace, host, refold } = await project();
    const engine = await host({ model: steps(done()) });
    await (await engine.start({ id: "r", task: "Go." })).result();
    const { stdout } = await refold("export", "--all");
    expect(stdout).toContain("run.started");
    const [killed, temporary] = [join(root, "killed"), folder()];
    cpSync(store, killed, { recursive: true });

    const readOnly = async (path, ...args) => {
      const before = filesIn(path);
      execFileSync("chmod", ["-R", "a-w", path]);
      const argv = [...AS_USER, process.execPath, BIN, ...args, "--store", path];
      const result = await start(argv, { env: { ...env, TMPDIR: temporary }, cwd: workspace }).finished;
      execFileSync("chmod", ["-R", "u+w", path]);
      expect(filesIn(path)).toEqual(before);
      expect(readdirSync(temporary)).toEqual([]);
      return result;
    };

    expect(await readOnly(store, "export", "--all")).toMatchObject({ code: 0, stdout });
    await engine.close();
    for (const path of [store, killed])
      expect(await readOnly(path, "export", "--all")).toMatchObject({ code: 0, stdout });
    expect(await readOnly(store, "prune", "--older-than", "0s")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Make it writable"),
    });
  },
);
