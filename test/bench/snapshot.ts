/** A snapshot of an unchanged workspace against `git status`. It prints its figures as JSON. */
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { engineOf } from "../../dist/src/engine/engine.js";
import { snapshot } from "../../dist/src/engine/files.js";
import { loadRun } from "../../dist/src/engine/load.js";
import { createRuntime } from "../../dist/src/engine/runtime.js";
import { scriptedModel } from "../../dist/src/testing.js";
import { Journal } from "../../src/kernel/journal.js";
import { median } from "./measure.js";

async function timed(work) {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

/** Milliseconds. The two are taken in turns, so that a busy machine weighs on both. */
async function measureSnapshot({ files = 10_000, rounds = 21 } = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "refold-bench-")));
  const workspace = join(root, "workspace");
  const git = (...args) =>
    execFileSync(
      "git",
      ["-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0", ...args],
      { cwd: workspace },
    );
  const runtime = await createRuntime({
    store: join(root, "store"),
    model: scriptedModel(() => ({})),
    workspace,
  });
  const engine = engineOf(runtime);
  try {
    for (let n = 0; n < files; n++) {
      const folder = join(workspace, `package-${n % 20}`, `module-${n % 500}`);
      mkdirSync(folder, { recursive: true });
      writeFileSync(join(folder, `file-${n}.js`), `export const value = ${n};\n`.repeat(40));
    }
    writeFileSync(join(workspace, ".gitignore"), "dist/\n*.log\n.env\n");
    // Git reads again any file that is as young as its index, which would flatter the snapshot.
    await sleep(2600);
    git("init", "--quiet");
    git("add", ".");
    git("commit", "--quiet", "--message", "Add the files");

    const { id } = await engine.start({ task: "Measure.", detach: true });
    const journal = new Journal(runtime.kernel, runtime.kind, id, await loadRun(runtime.store, id));
    const work = { runtime, journal, memory: {}, signal: new AbortController().signal };
    journal.claim();
    const firstMs = await timed(() => snapshot(work).then(() => journal.commit()));
    const { first } = journal.state.files;
    const [ours, gits] = [[], []];
    for (let round = 0; round < rounds; round++) {
      gits.push(await timed(() => git("status", "--porcelain")));
      ours.push(
        await timed(async () => {
          if (!first || (await snapshot(work)) !== first) throw new Error("The snapshot failed, or differs.");
        }),
      );
    }
    return {
      [`The first snapshot of ${files} files, ms`]: firstMs,
      "A snapshot of them unchanged, ms": median(ours),
      "git status there, ms": median(gits),
    };
  } finally {
    await engine.close();
    rmSync(root, { recursive: true, force: true });
  }
}

console.log(JSON.stringify(await measureSnapshot()));
