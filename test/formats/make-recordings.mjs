/**
 * Adds the recordings that are missing for a release: `node test/formats/make-recordings.mjs CHECKOUT N`,
 * where CHECKOUT is a built checkout of it, and N its behaviour version. It never replaces one.
 */
import { execFileSync } from "node:child_process";
import fs, { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import os from "node:os";
import { join, resolve } from "node:path";
import { CASES, layOut, ROOT, scriptOf } from "./recorded-cases.mjs";

// What a log would otherwise say of the machine that made it.
const { readFileSync } = fs;
os.hostname = () => "example";
fs.readFileSync = (path, ...rest) => (/boot_id$/.test(path) ? "boot" : readFileSync(path, ...rest));
syncBuiltinESMExports();

const dist = resolve(process.argv[2], "dist");
const { openEngine } = await import(join(dist, "src/index.js"));
const { scriptedModel } = await import(join(dist, "src/testing.js"));
const folder = join(import.meta.dirname, `../fixtures/recorded-${process.argv[3]}`);
mkdirSync(folder, { recursive: true });

for (const [name, one] of Object.entries(CASES)) {
  const file = join(folder, `${name}.jsonl`);
  if (existsSync(file)) continue;
  layOut();
  const store = join(ROOT, "store");
  const engine = await openEngine({ ...one.options, store, model: scriptedModel(scriptOf(one)) });
  const { status } = await (await engine.start({ id: name, task: "Do the task." })).result();
  await engine.close();
  writeFileSync(
    file,
    execFileSync(process.execPath, [join(dist, "bin/refold.js"), "export", name, "--store", store]),
  );
  console.log(`Added ${file}: ${status}`);
}
rmSync(ROOT, { recursive: true, force: true });
