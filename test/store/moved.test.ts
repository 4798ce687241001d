import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { revertRun } from "../../src/agent/files/revert.js";
import { defaultStore } from "../../src/agent/projects/find.js";
import { loadRun } from "../../src/agent/reducer.js";
import { openEngine } from "../../src/index.js";
import { spawnRefold } from "../support/cli.js";
import { call, done, steps, testEngine } from "../support/engine.js";
import { folder } from "../support/files.js";

const OTHER_DISK = "/dev/shm";
const hasOtherDisk = existsSync(OTHER_DISK) && statSync(OTHER_DISK).dev !== statSync(tmpdir()).dev;

let root = "";
let state = "";
const sh = (command) => execFileSync("sh", ["-c", command], { cwd: root, stdio: "pipe" });
const storeOf = (path) => defaultStore(join(root, path));
const writing = () => steps(call("shell", { command: "printf once >> paid.txt" }), done());

beforeEach(() => {
  root = folder({ "shop/web/a.txt": "a", "shop/refold.config.json": "{}" });
  state = folder();
  vi.stubEnv("XDG_STATE_HOME", state);
  const cwd = process.cwd();
  return () => process.chdir(cwd);
});

/** A folder on another filesystem, as `far` in the root. */
function otherDisk() {
  const far = mkdtempSync(join(OTHER_DISK, "refold-test-"));
  onTestFinished(() => rmSync(far, { recursive: true, force: true }));
  sh(`ln -s ${far} far`);
}

/** Uses the project's own store, from a folder of the project. */
async function inProject(path, use, model = writing()) {
  process.chdir(join(root, path));
  const engine = await openEngine({ model, workspace: "." });
  return use(engine).finally(() => engine.close());
}

const pay = async (engine) => (await (await engine.start({ id: "pay", task: "Pay." })).result()).status;
const approve = async (engine) => (await (await engine.approve("pay")).result()).status;
/** All that tells an older refold's store from this one's. */
const forgetRecords = () => rmSync(join(state, "refold/projects"), { recursive: true });

describe("a project's store", () => {
  test.each([
    ["a rename", "mv shop store", "store"],
    ["a move", "mkdir -p a/b && mv shop a/b", "a/b/shop/web"],
    ["a move that leaves a link", "mv shop store && ln -s store shop", "shop"],
    ["a rename, when a new folder has its path", "mv shop store && mkdir shop", "store"],
    ["a fresh clone at its path", "cp -a shop clone && rm -r shop && mv clone shop", "shop"],
  ])("is found after %s", async (_name, command, place) => {
    const store = await storeOf("shop");
    sh(command);
    expect(await storeOf(place)).toBe(store);
    expect(await storeOf(place)).toBe(store);
  });

  test.each([
    ["a copy", "cp -a shop new"],
    ["a copy whose original is deleted", "cp -a shop new && rm -r shop"],
    ["a new folder that may have its inode", "rm -r shop && mkdir new"],
  ])("does not go to %s", async (_name, command) => {
    sh("git init -q shop");
    const store = await storeOf("shop");
    sh(command);
    expect(await storeOf("new")).not.toBe(store);
  });

  test("stays with each of two projects that swap names, and is not given to a new one at its first path", async () => {
    sh("mkdir blog");
    const [shop, blog] = [await storeOf("shop"), await storeOf("blog")];
    sh("mv shop x && mv blog shop && mv x blog");
    expect([await storeOf("blog"), await storeOf("shop")]).toEqual([shop, blog]);

    sh("mv shop away");
    expect(await storeOf("away")).toBe(blog);
    sh("mkdir shop");
    const fresh = await storeOf("shop");
    expect([shop, blog]).not.toContain(fresh);
    expect(await storeOf("shop")).toBe(fresh);
  });

  test("that an older refold made is found by its runs' folder, and never by a copy", async () => {
    expect(await inProject("shop/web", pay)).toBe("waiting");
    const store = await storeOf("shop");
    forgetRecords();
    sh("mkdir copies && cp -a shop copies && mv shop store");

    expect(await storeOf("copies/shop")).not.toBe(store);
    expect(await inProject("store", approve)).toBe("success");
    expect(readFileSync(join(root, "store/web/paid.txt"), "utf8")).toBe("once");
  });

  test("that an older refold made, and that holds no proof, is named to the user", async () => {
    process.chdir(join(root, "shop"));
    await (await openEngine()).close();
    const store = await storeOf("shop");
    forgetRecords();
    sh("mv shop store");

    const { stderr } = await spawnRefold(["list"], { cwd: join(root, "store") }).finished;

    expect(stderr).toContain(`moved here from ${root}/shop, its runs are in --store ${store}`);
  });

  test.skipIf(!hasOtherDisk)("follows a checkout to another disk, but not a copy of it", async () => {
    otherDisk();
    sh("git init -q shop");
    expect(await inProject("shop", pay)).toBe("waiting");
    sh("cp -a shop far/copy");
    expect(await storeOf("far/copy")).not.toBe(await storeOf("shop"));

    sh("mv shop far/moved");

    expect(await inProject("far/moved", approve)).toBe("success");
    expect(readFileSync(join(root, "far/moved/paid.txt"), "utf8")).toBe("once");
  });
});

describe("a run of a renamed project", () => {
  test("is not started twice, and goes on in its own folder though another has the old path", async () => {
    const model = writing();
    expect(await inProject("shop", pay, model)).toBe("waiting");
    sh("mv shop store && mkdir shop");

    expect(await inProject("store", approve, model)).toBe("success");
    expect(await inProject("store", pay, model)).toBe("success");

    expect(model.requests).toHaveLength(2);
    expect(JSON.stringify(model.requests[1].messages)).toContain(`moved from ${root}/shop to ${root}/store`);
    expect(readFileSync(join(root, "store/paid.txt"), "utf8")).toBe("once");
    expect(readdirSync(join(root, "shop"))).toEqual([]);
  });

  test("in a named store takes its skills and git's HEAD along, and can be reverted after another rename", async () => {
    sh("git init -q shop && git -C shop -c user.name=n -c user.email=e commit -q --allow-empty -m first");
    mkdirSync(join(root, "shop/skills"));
    const [workspace, skills] = [join(root, "shop/web"), [join(root, "shop/skills")]];
    const engine = await testEngine({ model: writing(), workspace, skills });
    const stateNow = async () => (await loadRun(engine.runtime.store, "pay")).state;
    expect(await pay(engine)).toBe("waiting");
    const { head } = (await stateNow()).files;
    sh("mv shop store && cp -a store copy");

    process.chdir(join(root, "copy"));
    await expect(approve(engine)).rejects.toMatchObject({
      code: "workspace_missing",
      message: expect.stringContaining("run refold from inside it"),
    });
    process.chdir(join(root, "store"));
    expect(await approve(engine)).toBe("success");

    expect(await stateNow()).toMatchObject({
      run: { settings: { workspace: join(root, "store/web"), skills: [join(root, "store/skills")] } },
      files: { head: expect.stringContaining(head) },
    });
    expect((await engine.replay("pay")).status).toBe("success");
    sh("mv store market");
    process.chdir(join(root, "market"));
    await revertRun(engine.runtime, "pay");
    expect(readdirSync(join(root, "market/web"))).toEqual(["a.txt"]);
  });
});
