import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folder } from "../support/files.js";
import { workspace } from "./workspace.js";

const numbered = (count, width = 0) =>
  Array.from({ length: count }, (_, index) => `${index + 1}`.padEnd(width, ".")).join("\n");

test("reads page at 2,000 lines, and say how to go on", async () => {
  const { read } = workspace({ "long.txt": numbered(2500) });
  expect(await read({ path: "long.txt" })).toBe(
    `${numbered(2000)}\n[Lines 1-2000 of 2500. Go on with offset 2001.]`,
  );
  expect(await read({ path: "long.txt", offset: 2499 })).toBe("2499\n2500\n[Lines 2499-2500 of 2500.]");
  expect(await read({ path: "long.txt", offset: "3", limit: 1 })).toBe(
    "3\n[Lines 3-3 of 2500. Go on with offset 4.]",
  );
  expect(await read({ path: "long.txt", offset: 2501, limit: null })).toMatch(/has only 2500 lines/);
});

test("reads page at 50 KB, far into a large file and within one huge line", async () => {
  const { read } = workspace({ "wide.txt": numbered(3000, 999), "one.txt": `${"x".repeat(200_000)}\nnext` });
  expect(await read({ path: "wide.txt", offset: 2001 })).toMatch(
    /^2001\..*\[Lines 2001-2051 of 3000\. Go on with offset 2052\.\]$/s,
  );
  expect((await read({ path: "one.txt" })).slice(51_200)).toMatch(
    /^\n\[Line 1 of 2 is cut at 50 KB.*offset 2\.\]$/,
  );
});

test("reading what is not a text file says what it is", async () => {
  const { read, root } = workspace({ empty: "", "a.bin": Buffer.alloc(64), "dir/x": "" });
  execFileSync("mkfifo", [join(root, "pipe")]);
  expect(await Promise.all(["empty", "a.bin", "dir", "pipe"].map((path) => read({ path })))).toEqual([
    "(The file is empty.)",
    expect.stringMatching(/^BinaryFile/),
    expect.stringMatching(/is a folder/),
    expect.stringMatching(/not a plain file/),
  ]);
});

test("an edit keeps BOM, line ends, mode and bytes that are not UTF-8", async () => {
  const around = (middle) =>
    Buffer.concat([Buffer.from(`\uFEFFone\r\n${middle}\r\n`), Buffer.from([0xe9, 0x0a])]);
  const { edit, bytes, root } = workspace({ "w.txt": around("two\r\nthree") });
  chmodSync(join(root, "w.txt"), 0o751);

  expect(await edit({ path: "w.txt", old: "two\nthree", new: "2\n$&\n3" })).toBe("Edited w.txt.");
  expect(bytes("w.txt")).toEqual(around("2\r\n$&\r\n3"));
  expect(statSync(join(root, "w.txt")).mode & 0o777).toBe(0o751);
  expect(readdirSync(root)).toEqual(["w.txt"]);
});

test("an edit needs exactly one match", async () => {
  const { edit, bytes } = workspace({ a: "x = 1\nx = 1\n", b: "aaa" });
  expect(await edit({ path: "a", old: "x = 1", new: "" })).toMatch(/^AmbiguousMatch.*2 times/);
  expect(await edit({ path: "b", old: "aa", new: "" })).toMatch(/^AmbiguousMatch/);
  expect(await edit({ path: "a", old: "y", new: "" })).toMatch(/^NoMatch/);
  expect(bytes("a").toString()).toBe("x = 1\nx = 1\n");
});

test("a write makes folders, and goes through a link inside the workspace", async () => {
  const { write, bytes, root } = workspace({ real: "old" });
  symlinkSync("real", join(root, "link"));
  await write({ path: "a/b/c.txt", content: "é" });
  await write({ path: "link", content: "new" });
  expect([bytes("a/b/c.txt").toString(), bytes("real").toString()]).toEqual(["é", "new"]);
});

test("file tools stay inside the workspace, with links resolved", async () => {
  const outside = folder({ secret: "s3cret" });
  const { read, write, list, search, root } = workspace({});
  symlinkSync(outside, join(root, "out"));
  symlinkSync(join(outside, "new"), join(root, "dangling"));

  for (const path of [
    "../x",
    `${outside}/secret`,
    "out/secret",
    "out/deep/new",
    "dangling",
    `${root}-sibling/x`,
  ]) {
    expect(await read({ path })).toMatch(/^PathRefused/);
    expect(await write({ path, content: "" })).toMatch(/^PathRefused/);
  }
  expect([await list({ path: "out" }), await search({ pattern: "s3cret" })]).toEqual([
    expect.stringMatching(/^PathRefused/),
    "No matches.",
  ]);
  expect(readdirSync(outside)).toEqual(["secret"]);
});

test("file tools cannot write the store, the config or git's hooks", async () => {
  const { write, list, root } = workspace({ "store/db": "", "tools.mjs": "" });
  symlinkSync("refold.config.json", join(root, "alias"));
  for (const path of [
    "store/db",
    "store/new",
    "refold.config.json",
    "sub/refold.config.json",
    "alias",
    "tools.mjs",
    ".git/hooks/pre-commit",
  ]) {
    expect(await write({ path, content: "x" })).toMatch(/^PathRefused/);
  }
  expect(existsSync(join(root, "refold.config.json"))).toBe(false);
  expect(await list({})).toBe("alias\ntools.mjs");
});

test("list and search pass over ignored and binary files, unless a folder is named", async () => {
  const { list, search } = workspace({
    ".gitignore": "build/\n*.log\n",
    "src/.gitignore": "!keep.log\n",
    "src/a.ts": "one\nneedle two\n",
    "src/keep.log": "needle",
    "x.log": "needle",
    "x.bin": "needle\0",
    "build/out.js": "needle",
  });
  expect((await list({})).split("\n")).toEqual([
    ".gitignore",
    "build/",
    "src/",
    "src/.gitignore",
    "src/a.ts",
    "src/keep.log",
    "x.bin",
    "x.log",
  ]);
  expect(await search({ pattern: "(?i)NEEDLE" })).toBe("src/a.ts:2: needle two\nsrc/keep.log:1: needle");
  expect(await search({ pattern: "needle", path: "build" })).toBe("build/out.js:1: needle");
});

test("a bad or runaway pattern is an error for the model", async () => {
  const { search } = workspace({ a: `${"a".repeat(60)}!` });
  expect(await search({ pattern: "f(" })).toMatch(/^InvalidArguments.*backslash/);
  expect(await search({ pattern: "^(a+)+$" })).toMatch(/^Timeout/);
});
