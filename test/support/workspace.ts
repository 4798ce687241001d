import { randomUUID } from "node:crypto";
import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { onTestFinished } from "vitest";
import { z } from "zod";
import { defineTool } from "../../src/index.js";
import { scriptedModel } from "../../src/models/scripted.js";
import { SNAPSHOT_LIMITS } from "../../src/workspace/scanner.js";
import { call, done, eventsOf, testEngine } from "./engine.js";
import { folder } from "./files.js";

export const SKILL = "---\nname: tidy\ndescription: Tidies a project\n---\nAlways use the secret broom.\n";

/** Every path under the folder with its kind, mode and bytes. It shares no code with snapshots. */
export function treeOf(root, prefix = "") {
  const tree = {};
  for (const name of readdirSync(Buffer.from(root, "latin1"), "latin1").sort()) {
    const path = Buffer.from(`${root}/${name}`, "latin1");
    const stats = lstatSync(path);
    const mode = (stats.mode & 0o7777).toString(8);
    if (stats.isSymbolicLink()) tree[prefix + name] = `link ${readlinkSync(path, "latin1")}`;
    else if (stats.isFile()) tree[prefix + name] = `file ${mode} ${readFileSync(path, "latin1")}`;
    else if (!stats.isDirectory()) tree[prefix + name] = "special";
    else
      Object.assign(
        tree,
        { [prefix + name]: `folder ${mode}` },
        treeOf(`${root}/${name}`, `${prefix}${name}/`),
      );
  }
  return tree;
}

export const sh = (command) => call("shell", { command });

/** A tool that writes files by calling `edits[n]`, which is far quicker than a shell. */
export const editor = (edits) =>
  defineTool({
    name: "mutate",
    description: "Changes files",
    input: z.object({ n: z.number() }),
    writesFiles: true,
    run: async ({ n }, context) => (await edits[n](context)) ?? "ok",
  });

/** Picks the skill, gives `replies` in phase 1 until its steps run out, and finishes phase 2 at once. */
function failingSkill(replies) {
  const requests = [];
  const model = scriptedModel((request) => {
    requests.push(request);
    if (request.purpose === "select") return call("select_skills", { skills: ["tidy"], plan: "Tidy." });
    if (!request.tools.some((tool) => tool.name === "retrieve_skill")) return done();
    const reply = replies[request.step];
    return typeof reply === "function" ? reply(request) : reply;
  });
  return Object.assign(model, { requests });
}

export function fallbackOptions(workspace, replies, more = {}) {
  // A new text each time, since a skill that keeps failing is no longer offered.
  const skills = [folder({ "tidy/SKILL.md": SKILL + randomUUID() })];
  return {
    model: failingSkill(replies),
    workspace,
    skills,
    yes: true,
    maxIterations: replies.length,
    ...more,
  };
}

/** Runs a phase 1 that fails, and whatever follows it. `report` is the cleanup's. */
export async function fallBack(workspace, replies, more = {}, internals = {}) {
  const options = fallbackOptions(workspace, replies, more);
  const engine = await testEngine(options, internals);
  const run = await engine.start({ task: "Tidy the project." });
  const result = await run.result();
  return { engine, run, result, model: options.model, report: await reportOf(run) };
}

export const reportOf = async (run) => (await eventsOf(run, "workspace.restored"))[0]?.data;

/** Lowers the limits of snapshots until the test ends. */
export function withLimits(limits) {
  const usual = { ...SNAPSHOT_LIMITS };
  Object.assign(SNAPSHOT_LIMITS, limits);
  onTestFinished(() => void Object.assign(SNAPSHOT_LIMITS, usual));
}
