import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

const root = join(import.meta.dirname, "../..");

test("each entry point loads as the first module of a process, whatever the cycles behind it", () => {
  const actions = readdirSync(join(root, "src/cli/actions")).map((name) => name.replace(/\.ts$/, ""));
  const chunks = readdirSync(join(root, "dist/bin")).filter((name) =>
    actions.includes(name.replace(/-[\w-]{8}\.js$/, "")),
  );
  expect(chunks.length).toBeGreaterThanOrEqual(actions.length);
  for (const entry of ["src/index.js", "src/testing.js", ...chunks.map((name) => `bin/${name}`)]) {
    execFileSync(process.execPath, [join(root, "dist", entry)]);
  }
});
