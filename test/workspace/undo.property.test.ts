import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { diffRun } from "../../src/agent/files/changes.js";
import { checkoutRun } from "../../src/agent/files/checkout.js";
import { call, eventsOf } from "../support/engine.js";
import { folder } from "../support/files.js";
import { editor, fallBack, treeOf } from "../support/workspace.js";

// Names are bytes, held here as Latin-1: one is UTF-8, and one is not.
const NAMES = ["a", "b", "c d", "\xc3\xa9", "\xff\xfe", '-"\n\\', "__proto__"];
const place = fc.array(fc.constantFrom(...NAMES, "a", "a", "b"), { minLength: 1, maxLength: 3 });
const content = fc.oneof(
  fc.constantFrom("", "one\ntwo\n", "one\r\nthree", "one\n2\n"),
  fc.uint8Array({ maxLength: 200 }),
);
const edit = fc.record({
  kind: fc.constantFrom("write", "write", "write", "folder", "link", "remove", "rename", "chmod"),
  at: place,
  other: place,
  pick: fc.nat(),
  content,
  mode: fc.constantFrom(0o700, 0o755, 0o750, 0o1777),
});

function perform(root, { kind, at, other, pick, content, mode }) {
  const disk = (path) => Buffer.from(`${root}/${path}`, "latin1");
  const stats = (path) => fs.lstatSync(disk(path), { throwIfNoEntry: false });
  const remove = (path) =>
    stats(path)?.isDirectory()
      ? fs.rmSync(disk(path), { recursive: true })
      : stats(path) && fs.unlinkSync(disk(path));
  const makeRoom = (names) => {
    for (let depth = 1; depth < names.length; depth++) {
      const parent = names.slice(0, depth).join("/");
      if (stats(parent)?.isDirectory()) continue;
      remove(parent);
      fs.mkdirSync(disk(parent));
    }
    remove(names.join("/"));
    return disk(names.join("/"));
  };
  const paths = Object.keys(treeOf(root));
  const existing = paths[pick % paths.length];
  if (kind === "write")
    fs.writeFileSync(
      pick % 2 && existing && stats(existing).isFile() ? disk(existing) : makeRoom(at),
      content,
    );
  else if (kind === "folder") fs.mkdirSync(makeRoom(at));
  else if (kind === "link")
    fs.symlinkSync(Buffer.from(pick % 3 ? other.join("/") : "..", "latin1"), makeRoom(at));
  else if (!existing) return;
  else if (kind === "remove") remove(existing);
  else if (kind === "chmod" && !stats(existing).isSymbolicLink()) fs.chmodSync(disk(existing), mode);
  else if (kind === "rename") {
    fs.renameSync(disk(existing), disk("moving"));
    fs.renameSync(disk("moving"), makeRoom(at));
  }
}

function loops(root, path) {
  try {
    fs.statSync(Buffer.from(`${root}/${path}`, "latin1"));
    return false;
  } catch (error) {
    return error.code === "ELOOP";
  }
}

/** What a git patch can say: no folders, and of a mode only whether it is executable. */
function asGitSeesIt(tree) {
  const files = Object.entries(tree).filter(([, entry]) => !entry.startsWith("folder"));
  return files.map(([path, entry]) => [
    path,
    entry.replace(/^file (\d+)/, (_, mode) => `${Number.parseInt(mode, 8) & 0o100}`),
  ]);
}

test("after any edits to any tree, cleanup gives back the same bytes, and checkout and diff give back the edits", async () => {
  const property = fc.asyncProperty(
    fc.array(edit, { maxLength: 25, size: "max" }),
    fc.array(fc.array(edit, { minLength: 1, maxLength: 6 }), { minLength: 1, maxLength: 3 }),
    async (initial, calls) => {
      const root = folder();
      for (const one of initial) perform(root, one);
      const original = treeOf(root);
      let edited = original;
      const tool = editor(
        calls.map((edits) => () => {
          for (const one of edits) perform(root, one);
          edited = treeOf(root);
        }),
      );
      const replies = calls.map((_, n) => call("mutate", { n }));

      const { engine, run, result, report } = await fallBack(root, replies, {
        tools: [tool],
        onSkillFailure: "retry",
      });

      expect(result.toolCalls.map(({ outcome }) => outcome)).toEqual(calls.map(() => "ok"));
      expect([treeOf(root), report.kept]).toEqual([original, []]);
      const [{ seq }] = await eventsOf(run, "phase.ended");
      const { folder: copy } = await checkoutRun(engine.runtime, run.id, { at: seq, to: folder() });
      expect(treeOf(copy)).toEqual(edited);

      // Git looks through the old links for each new path, and gives up at a loop.
      if (Object.keys(original).some((path) => loops(root, path))) return;
      let patch = "";
      for await (const file of diffRun(engine.runtime.store, run.id, { phase: "phase1" }))
        patch += file.patch;
      // Git removes no empty folder to make room for a file.
      execFileSync("find", [root, "-mindepth", "1", "-type", "d", "-empty", "-delete"]);
      execFileSync("git", ["apply", "--allow-empty", "--whitespace=nowarn"], {
        cwd: root,
        input: patch,
        stdio: "pipe",
      });
      expect(asGitSeesIt(treeOf(root))).toEqual(asGitSeesIt(edited));
    },
  );
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 20_240_607),
    numRuns: Number(process.env.RUNS ?? 30),
  });
});
