import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, realpathSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { runtimeFolder } from "../../src/base/folders.js";
import { folder } from "../support/files.js";

const root = join(import.meta.dirname, "../..");

/** A copy of the binary, so that its cache is this test's alone. */
function install() {
  const copy = realpathSync(folder());
  for (const path of ["package.json", "dist/bin"])
    cpSync(join(root, path), join(copy, path), { recursive: true });
  const bin = join(copy, "dist/bin");
  const cache = join(runtimeFolder(), `code-${process.version}-${crc32(bin)}`);
  onTestFinished(() => rmSync(cache, { force: true }));
  const help = () => execFileSync(process.execPath, [join(bin, "refold.js"), "--help"], { encoding: "utf8" });
  return { bin, cache, help };
}

test("the first start writes the code cache, and the next leaves it as it is", () => {
  const { cache, help } = install();
  const text = help();
  const { ino } = statSync(cache);
  expect(help()).toBe(text);
  expect(statSync(cache).ino).toBe(ino);
});

test("a chunk that is edited to the same length runs as edited", () => {
  const { bin, help } = install();
  expect(help()).toContain("durably");
  const chunk = execFileSync("grep", ["-rl", "agents durably", bin], { encoding: "utf8" }).trim();
  writeFileSync(chunk, readFileSync(chunk, "utf8").replace("agents durably", "agents DURABLY"));
  expect(help()).toContain("DURABLY");
});

test.each([
  ["cut short", (bytes) => bytes.subarray(0, bytes.length / 2)],
  ["overwritten in the middle", (bytes) => bytes.fill(255, 2000, 4000)],
])("a cache that is %s is made again", (_, damage) => {
  const { cache, help } = install();
  const text = help();
  writeFileSync(cache, damage(readFileSync(cache)));
  const { ino } = statSync(cache);
  expect(help()).toBe(text);
  expect(statSync(cache).ino).not.toBe(ino);
});

test("an open store leaves V8's flags as they were, so cached code stays usable", () => {
  const program = `
    import { cachedDataVersionTag } from "node:v8";
    import { openEngine } from "refold";
    const before = cachedDataVersionTag();
    const engine = await openEngine({ store: "memory" });
    await engine.list();
    console.log(cachedDataVersionTag() === before);
    await engine.close();`;
  const args = ["--input-type=module", "--eval", program];
  expect(execFileSync(process.execPath, args, { cwd: root, encoding: "utf8" })).toBe("true\n");
});
