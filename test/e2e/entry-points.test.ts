import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

const root = join(import.meta.dirname, "../..");

test("each entry point loads as the first module of a process, whatever the cycles behind it", () => {
  const actions = readdirSync(join(root, "src/cli/actions")).map((name) => name.replace(/\.ts$/, ""));
  const chunks = readdirSync(join(root, "dist/bin")).filter((name) =>
    actions.includes(name.replace(/-[\w-]{8}\.cjs$/, "")),
  );
  expect(chunks.length).toBeGreaterThanOrEqual(actions.length);
  for (const entry of ["index.js", "testing.js"])
    execFileSync(process.execPath, [join(root, "dist/src", entry)]);
  for (const name of chunks) {
    const load = `import("./dist/bin/code-cache.js").then(({ loadChunk }) => loadChunk("./${name}"))`;
    execFileSync(process.execPath, ["--eval", load], { cwd: root });
  }
});
