import { execFileSync } from "node:child_process";
import { existsSync, renameSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { defineTool, openEngine } from "../../src/index.js";
import { sql } from "../../src/store/backend.js";
import { Database } from "../../src/store/embedded/database.js";
import { streamNames } from "../../src/store/events.js";
import { commitOf } from "../support/commits.js";
import { call, done, steps } from "../support/engine.js";
import { folder, until } from "../support/files.js";
import { filesIn, open, otherOwner, ownerOf } from "./support.js";

const REPLACED = { code: "store_replaced" };

async function streamsIn(store) {
  const names = [];
  for await (const name of streamNames(store)) names.push(name);
  return names;
}

/** A closed store with one stream, and a backup of it. `sh` runs a command beside the two. */
async function backedUp() {
  const root = folder();
  const path = join(root, "store");
  const store = await open(path);
  await store.append(commitOf("kept", [1]));
  await store.backend.close();
  const sh = (command) => execFileSync("sh", ["-c", command], { cwd: root });
  sh("cp -a store backup");
  return { root, path, sh };
}

test.each([
  "mv store old && cp -a backup store",
  "rm -r store && cp -a backup store",
  "rm -r store/db && cp -a backup/db store/db",
  "cp -a backup/. store",
])("after `%s` the owner and its guest stop, and the backup is whole", async (restore) => {
  const { path, sh } = await backedUp();
  const [owner, guest] = [await open(path), await open(path)];
  await owner.append(commitOf("later", [1]));

  sh(restore);
  const restored = filesIn(join(path, "db"));

  await expect(owner.append(commitOf("lost", [1]))).rejects.toMatchObject(REPLACED);
  await expect(guest.append(commitOf("lost", [1]))).rejects.toMatchObject(REPLACED);
  for (const store of [owner, guest]) {
    await expect(store.query(sql("SELECT 1"))).rejects.toMatchObject(REPLACED);
    await expect(store.backend.tryHold("run")).rejects.toMatchObject(REPLACED);
    await store.backend.close();
  }
  expect(filesIn(join(path, "db"))).toEqual(restored);
  expect(await streamsIn(await open(path))).toEqual(["kept"]);
});

test("an owner that only closes leaves the new folder, and its new owner's locks, alone", async () => {
  const { path, sh } = await backedUp();
  const old = await open(path);
  await old.append(commitOf("later", [1]));
  const release = await old.backend.tryHold("run");
  sh("mv store old && cp -a backup store");
  const current = await open(path);
  await current.backend.tryHold("run");
  const before = filesIn(path);

  await release();
  await old.backend.close();

  expect(filesIn(path)).toEqual(before);
  expect(await current.backend.isHeld("run")).toBe(true);
});

test("a copy that has reached only the write-ahead log stops the next commit before it writes", async () => {
  const { root, path, sh } = await backedUp();
  const owner = await open(path);
  await owner.append(commitOf("later", [1]));

  sh("cp -a backup/db/pg_wal store/db");

  await expect(owner.append(commitOf("lost", [1]))).rejects.toMatchObject(REPLACED);
  await owner.backend.close();
  expect(filesIn(join(path, "db/pg_wal"))).toEqual(filesIn(join(root, "backup/db/pg_wal")));
});

test("a commit during which the folder is replaced is not acknowledged", async () => {
  const { path, sh } = await backedUp();
  const owner = await open(path);
  const { run } = Database.prototype;
  const spy = vi.spyOn(Database.prototype, "run").mockImplementationOnce(function (statements) {
    const results = run.call(this, statements);
    sh("mv store old && mv backup store");
    return results;
  });
  onTestFinished(() => spy.mockRestore());

  await expect(owner.append(commitOf("lost", [1]))).rejects.toMatchObject(REPLACED);
});

test("an idle owner notices by itself, and gives way", async () => {
  const { path, sh } = await backedUp();
  await (await open(path)).append(commitOf("later", [1]));
  const { socket } = ownerOf(path);

  sh("cp -a backup/. store");

  await until(() => !existsSync(socket));
  expect(await streamsIn(await open(path))).toEqual(["kept"]);
});

test("a guest whose owner is killed does not make a removed store again", async () => {
  const path = join(folder(), "store");
  const owner = await otherOwner(path);
  const guest = await open(path);
  owner.child.kill("SIGKILL");
  await owner.finished;
  renameSync(path, `${path}-moved`);

  await expect(guest.append(commitOf("lost", [1]))).rejects.toMatchObject(REPLACED);
  expect(existsSync(path)).toBe(false);
});

test("a run stops before its next call, while a backup's links and a chmod stop nothing", async () => {
  const { path, sh } = await backedUp();
  const commands = ["cp -al store linked && chmod -R u+rw store", "mv store old && mv backup store", "true"];
  const run = vi.fn(({ command }) => void sh(command));
  const engine = await openEngine({
    store: path,
    tools: [defineTool({ name: "act", description: "", input: z.object({ command: z.string() }), run })],
    model: steps(...commands.map((command) => call("act", { command })), done()),
  });
  onTestFinished(() => engine.close());

  await expect((await engine.start({ task: "Act." })).result()).rejects.toMatchObject(REPLACED);
  expect(run).toHaveBeenCalledTimes(2);
});
