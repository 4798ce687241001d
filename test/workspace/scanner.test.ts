import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { moveAside } from "../../src/workspace/aside.js";
import { Rules } from "../../src/workspace/rules.js";
import { Scanner } from "../../src/workspace/scanner.js";
import { ROOT_NAME, Trees } from "../../src/workspace/tree.js";
import { folder } from "../support/files.js";
import { treeOf, withLimits } from "../support/workspace.js";

function watch(root, store = "/nowhere") {
  const scanner = new Scanner(root, store, Rules.toLearn(root));
  const trees = new Trees(undefined);
  const files = [];
  const take = () =>
    scanner.snapshot((digest, content, isListing) =>
      isListing ? trees.remember(digest, content) : void files.push(`${content}`),
    );
  return { take, files, unstored: async () => [...(await trees.unstored(await take())).keys()] };
}

test("only what has changed is stored again, even if its size and mtime are as they were", async () => {
  const root = folder({ "a/b/c": "one", d: "two" });
  const file = join(root, "a/b/c");
  fs.utimesSync(file, 1000, 1000);
  await sleep(60);
  const { take, files } = watch(root);
  const first = await take();
  expect(await take()).toBe(first);

  const written = Array.from({ length: 50 }, (_, n) => `${100 + n}`);
  for (const content of written) {
    fs.writeFileSync(file, content);
    fs.utimesSync(file, 1000, 1000);
    await take();
  }

  expect(files).toEqual(["one", "two", ...written]);
});

test("the ignore files of the checkout around a workspace count, unless they ignore the workspace", async () => {
  const top = folder({
    ".git/info/exclude": "*.private",
    ".gitignore": "/app/build/\nscratch/\n*.LOG",
    "app/build/x": "",
    "app/a.private": "",
    "app/a.log": "",
    "scratch/work/a": "",
  });
  expect(await watch(join(top, "app")).unstored()).toEqual(["a.private", "build"]);
  expect(await watch(join(top, "scratch/work")).unstored()).toEqual([]);
});

test("a store inside the workspace is left out", async () => {
  const root = folder({ "data/store/pg": "rows", "data/a": "a" });
  const { unstored, files } = watch(root, join(root, "data/store"));
  expect([await unstored(), files]).toEqual([["data/store"], ["a"]]);
});

test.skipIf(process.getuid() === 0)("what cannot be read is left out", async () => {
  const root = folder({ secret: "", "locked/a": "", open: "" });
  for (const path of ["secret", "locked"]) fs.chmodSync(join(root, path), 0);
  const unstored = await watch(root).unstored();
  fs.chmodSync(join(root, "locked"), 0o700);
  expect(unstored).toEqual(["locked", "secret"]);
});

test("too many bytes are found out before any is read", async () => {
  withLimits({ bytes: 5 });
  const { take, files } = watch(folder({ a: "123", b: "456" }));
  await expect(take()).rejects.toThrow("past the limit");
  expect(files).toEqual([]);
});

test.for(["..", "a/b", "", ".git"])("a listing with the name %j is refused", async (name) => {
  const trees = new Trees(undefined);
  const ref = trees.make(new Map([[name, { kind: "link", mode: 0, ref: "x" }]]));
  const snapshot = trees.make(new Map([[ROOT_NAME, { kind: "folder", mode: 0o755, ref }]]));
  await expect(trees.unstored(snapshot)).rejects.toMatchObject({ code: "invalid_snapshot" });
});

test.skipIf(!fs.existsSync("/dev/shm"))("a folder can be moved aside to another file system", async () => {
  const root = folder({ "out/deep/a": "a" });
  fs.symlinkSync("deep", join(root, "out/link"));
  const before = treeOf(root);
  const aside = fs.mkdtempSync("/dev/shm/refold-test-");
  onTestFinished(() => fs.rmSync(aside, { recursive: true }));

  await moveAside(join(root, "out"), join(aside, "out"));

  expect([treeOf(aside), treeOf(root)]).toEqual([before, {}]);
});
