/** Fills a store with runs of every kind, for the screenshots. Only the model is scripted. */
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { openEngine } from "../../src/index.js";
import { until, writeFiles } from "../support/files.js";
import { startModelServer } from "../support/model-server.js";

const CART = `export function total(items, discount = 0) {
  const sum = items.reduce((sum, item) => sum + item.price, 0);
  return sum - discount;
}
`;
const FILES = {
  "package.json": '{ "name": "shop", "type": "module" }\n',
  "src/cart.js": CART,
  "check.js": `import { total } from "./src/cart.js";
const got = total([{ price: 5, quantity: 3 }], 2);
console.log(got === 13 ? "ok: 3 items at 5, less 2" : \`FAIL: expected 13, got \${got}\`);
process.exitCode = got === 13 ? 0 : 1;
`,
  ".agents/skills/fix-tests/SKILL.md": `---
name: fix-tests
description: Find and mend the cause of a failing check. Use when a test or check fails.
---
1. Run the check, and read the first failure.
2. Read the code that it names.
3. Make the smallest change that mends the cause.
`,
};

const say = (text, name, input) => ({ text, toolCalls: name ? [{ name, arguments: input }] : [] });
const check = (text) => say(text, "shell", { command: "node check.js" });
const edit = (text, old, better) => say(text, "edit_file", { path: "src/cart.js", old, new: better });
const FIX = [
  check("I'll run the check first, to see the failure."),
  say("The total is too low. I'll read the cart's code.", "read_file", { path: "src/cart.js" }),
  edit(
    "It adds each price once, and ignores the quantity.",
    "item.price, 0",
    "item.price * item.quantity, 0",
  ),
  check("Now the check again."),
  say("Fixed: total() now multiplies each price by its quantity, and the check passes. <COMPLETE>"),
];
const OTHER_FIX = [
  edit("A line with no quantity should count once.", "item.price, 0", "item.price * (item.quantity ?? 1), 0"),
  edit("The total should never fall below zero either.", "sum - discount", "Math.max(0, sum - discount)"),
  check("Now the check again."),
  say("Fixed: quantities count, a missing one is 1, and the total is never negative. <COMPLETE>"),
];
const BETTER_SKILL = {
  name: "fix-tests",
  description: "Find and mend the cause of a failing check. Use when a test or check fails.",
  body: "1. Run the check, and read the first failure.\n2. Read the code that it names.\n3. Make the smallest change that mends the cause.\n4. Run the check again before you report.\n",
};
const REASON = "The skill stops before the check is run again.";

const TASK = "Fix the cart total, so that the check passes";

export async function showcase(root) {
  const met = new Set();
  const isFirst = (trouble) => met.size < met.add(trouble).size;
  const server = await startModelServer(async ({ purpose, step, messages, body }) => {
    await sleep(350 + 140 * ((step * 7) % 5));
    const said = JSON.stringify(messages);
    const reply = (what) => ({
      ...what,
      usage: { prompt_tokens: Math.round(said.length / 4) + 640, completion_tokens: 38 + 9 * step },
    });
    if (purpose === "select")
      return reply(say("", "select_skills", { skills: ["fix-tests"], plan: "Run the check, then mend it." }));
    if (purpose === "evolution") return reply(say("", "write_skill", BETTER_SKILL));
    if (purpose === "analysis") {
      const suggestions = [{ type: "fix", targets: ["fix-tests"], direction: REASON }];
      const skills = [{ name: "fix-tests", applied: true }];
      return reply(say("", "report_analysis", { taskCompleted: true, note: "Done.", skills, suggestions }));
    }
    if (said.includes("no quantity")) return reply(OTHER_FIX[step - 2]);
    if (said.includes("release"))
      return reply(say("I'll tag it.", "shell", { command: "git tag v1.4.0 && npm run build" }));
    if (said.includes("README")) return reply(say("A small shop, with one module for the cart. <COMPLETE>"));
    if (said.includes("unused")) return reply(say("", "search_files", { pattern: `export ${step}` }));
    if (
      step === 1 &&
      body.model === "large-model" &&
      !met.has("overloaded") &&
      (isFirst("limit") || isFirst("overloaded"))
    )
      return {
        status: 429,
        headers: { "retry-after": "1" },
        body: { error: { message: "Too many requests." } },
      };
    if (step === 3 && isFirst("crash")) return undefined;
    return reply(FIX[step]);
  });

  const [workspace, store] = [join(root, "shop"), join(root, "store")];
  mkdirSync(workspace);
  writeFiles(workspace, FILES);
  const options = { store, workspace, model: "large-model", baseUrl: server.baseUrl };
  const engine = await openEngine(options);
  const finish = async (starting) => (await starting).result();

  await finish(engine.start({ task: "Summarise this project for the README" }));
  await finish(engine.start({ task: "Find the unused exports, and remove them", maxIterations: 2 }));
  const dying = await openEngine(options);
  const skills = [join(workspace, ".agents/skills")];
  await dying.start({
    id: "cart-total",
    task: TASK,
    skills,
    yes: true,
    analyze: true,
    fallback: ["small-model"],
    maxAttempts: 2,
  });
  await until(() => met.has("crash"));
  await dying.close();
  await sleep(1200);
  await finish(engine.resume("cart-total"));

  const events = [];
  for await (const event of (await engine.get("cart-total")).events()) events.push(event);
  const seqOf = (tool) => events.find(({ type, data }) => type === "tool.finished" && data.tool === tool).seq;
  const message = "Some lines have no quantity. Handle those too.";
  await finish(
    engine.fork("cart-total", {
      id: "cart-total-2",
      at: seqOf("read_file"),
      message,
      analyze: false,
      by: "inspector",
    }),
  );
  await finish(engine.start({ id: "release", task: "Tag and build the next release" }));
  await engine.close();
  return { workspace, store, server, edited: seqOf("edit_file") };
}
