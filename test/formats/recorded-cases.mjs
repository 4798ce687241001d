/** Runs that an earlier release recorded, and that `recordedModel` must still play. It imports no refold of its own. */
import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";

/** A skill's folder is part of the prompt, so the path is the same for the recording and for the test. */
export const ROOT = "/tmp/example/recorded";
const workspace = join(ROOT, "repo/web");

export const FILES = {
  "repo/AGENTS.md": "Mind the root.\n\nIt has two paragraphs.",
  "repo/web/AGENTS.md": "Mind the web.",
  "repo/web/notes.txt": "One\ntwo\ntwo\n",
  "repo/web/old.txt": Buffer.from("caf\xe9 au lait\n", "latin1"),
  "repo/web/dot.gif": Buffer.from("R0lGODlhAQABAAAAACwAAAAAAQABAAACAUwAOw==", "base64"),
  "skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies\n---\nUse the broom.\n",
};

export function layOut(changes = {}) {
  rmSync(ROOT, { recursive: true, force: true });
  for (const [path, content] of Object.entries({ ...FILES, ...changes })) {
    mkdirSync(dirname(join(ROOT, path)), { recursive: true });
    writeFileSync(join(ROOT, path), content);
  }
  execFileSync("git", ["init", "-q", "-b", "main"], { cwd: join(ROOT, "repo") });
}

export const price = {
  name: "price",
  description: "Gives a price",
  input: z.object({ n: z.number() }),
  effect: "read",
  run: ({ n }) => `Item ${n} costs ${n}. ${"Small print. ".repeat(40)}`,
};

const calls = (...list) => ({ toolCalls: list.map(([name, input]) => ({ name, arguments: input })) });
const priced = (n) => calls(["price", { n }]);
const done = { text: "All done. <COMPLETE>" };
const skills = [join(ROOT, "skills")];

/** `replies` is by step. Each case ends with the answer "All done.", or with an output. */
export const CASES = {
  // It talks without a call, calls a tool that is not there, and goes on past the reminder of its budget.
  "own-tools": {
    options: { tools: [price], instructions: "Be exact.", maxIterations: 6 },
    replies: [priced(1), { text: "Thinking." }, calls(["nothing", {}]), priced(2), priced(3), done],
  },
  output: {
    options: { tools: [price], outputSchema: { type: "object", properties: { n: { type: "number" } } } },
    replies: [priced(1), calls(["finish", { n: 1 }])],
  },
  compacted: {
    options: { tools: [price], contextBudget: 1100 },
    replies: [1, 2, 3, 4, 5, 6, 7].map(priced).concat(done),
  },
  "built-in-tools": {
    options: { workspace, skills, yes: true, analyze: true, evolution: "off" },
    replies: [
      calls(["read_file", { path: "notes.txt" }], ["list_files", {}]),
      calls(
        ["search_files", { pattern: "one", ignoreCase: true }],
        ["read_file", { path: "notes.txt", lines: 1 }],
      ),
      calls(["edit_file", { path: "notes.txt", old: "two", new: "2" }]),
      calls(
        ["edit_file", { path: "notes.txt", old: "Onee", new: "1" }],
        ["edit_file", { path: "notes.txt" }],
      ),
      calls(["read_file", { path: "old.txt" }], ["read_file", { path: "dot.gif" }]),
      calls(["shell", { command: "printf '1%%\\r\\033[32m99%%\\033[0m\\n'" }]),
      calls(
        ["edit_file", { path: "notes.txt", old: "One", new: "1" }],
        ["shell", { command: "cat AGENTS.md; exit 3" }],
      ),
      calls(["retrieve_skill", { query: "tidy" }]),
      done,
    ],
  },
  fallback: {
    options: { tools: [price], skills, maxIterations: 3 },
    replies: [priced(1), priced(2), priced(3)],
    withoutSkill: [priced(4), done],
  },
};

export function scriptOf({ replies, withoutSkill }) {
  return ({ purpose, step, tools }) => {
    if (purpose === "select") return calls(["select_skills", { skills: ["tidy"], plan: "Sweep." }]);
    if (purpose === "summary") return { text: "Some items were priced." };
    if (purpose === "analysis") return calls(["report_analysis", { taskCompleted: true, note: "Fine." }]);
    return ((!tools.some(({ name }) => name === "retrieve_skill") && withoutSkill) || replies)[step];
  };
}
