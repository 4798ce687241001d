/** The first release stored other stores' files, took no stamps, and knew nothing of tracked files. */
import { appendFileSync, lstatSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { planUndo } from "../../src/agent/files/undo-plan.js";
import { sha256 } from "../../src/store/chain.js";
import { restore } from "../../src/workspace/restore.js";
import { Rules } from "../../src/workspace/rules.js";
import { Scanner } from "../../src/workspace/scanner.js";
import { Trees } from "../../src/workspace/tree.js";
import { folder, writeFiles } from "../support/files.js";
import { treeOf } from "../support/workspace.js";

const RULES = '{"above":[],"within":[["","*.log"]],"identities":[]}';

function snapshotAsReleased(trees, root) {
  const rowOf = (name, path) => {
    const stats = lstatSync(path);
    if (name.endsWith(".log")) return [name, "unstored", 0, `${stats.ino}-${stats.birthtimeMs}`];
    if (stats.isFile()) return [name, "file", stats.mode & 0o7777, sha256(readFileSync(path))];
    const rows = readdirSync(path).map((child) => rowOf(child, join(path, child)));
    return [name, "folder", stats.mode & 0o7777, keep(rows)];
  };
  const keep = (rows) => {
    const bytes = Buffer.from(JSON.stringify(rows));
    trees.remember(sha256(bytes), bytes);
    return sha256(bytes);
  };
  return keep([rowOf("workspace", root)]);
}

async function releasedCall(files, written) {
  const [root, trees] = [folder(files), new Trees(undefined)];
  const before = snapshotAsReleased(trees, root);
  writeFiles(root, written);
  const after = snapshotAsReleased(trees, root);
  const acts = [{ tool: "shell", before, after, at: Date.now() + 1 }];
  await sleep(20);
  const plan = async () => {
    const current = await new Scanner(root, "/nowhere", Rules.thaw(Buffer.from(RULES))).snapshot(
      (digest, content) => trees.remember(digest, content),
    );
    const planned = await planUndo(trees, { root, current, acts, since: 0 });
    return { ...planned, paths: (await trees.between(current, planned.target)).map(({ path }) => path) };
  };
  return { root, trees, before, after, plan };
}

test("an unstored path without a stamp goes, unless it has been written since the call", async () => {
  const { root, plan } = await releasedCall({}, { "mine.log": "", "run.log": "" });
  appendFileSync(join(root, "mine.log"), "secret");
  expect(await plan()).toMatchObject({ paths: ["run.log"], conflicts: ["mine.log"] });
});

test("a store that is in the snapshots is left alone, by a new plan and by one that was under way", async () => {
  const { root, trees, before, after, plan } = await releasedCall(
    { "store/schema": "1", "store/db/PG_VERSION": "19" },
    { "store/db/paid": "", made: "" },
  );
  const { made: _made, ...rest } = treeOf(root);
  const kept = new Map([["store", "It holds a refold store."]]);
  expect(await plan()).toMatchObject({ paths: ["made"], conflicts: [], kept });

  const left = await restore(
    trees,
    { root, aside: folder() },
    await trees.root(after),
    await trees.root(before),
  );

  expect([left, treeOf(root)]).toEqual([kept, rest]);
});
