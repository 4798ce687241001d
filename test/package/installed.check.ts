import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, statSync } from "node:fs";
import { isBuiltin } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { done } from "../support/engine.js";
import { folder, until, writeFiles } from "../support/files.js";
import { byStep, modelServer } from "../support/model-server.js";
import { select } from "../support/skills.js";
import { gitUrl, install, ROOT, sh, tarball } from "./install.js";

const SOURCES = { tarball, git: gitUrl };
const scratch = realpathSync(mkdtempSync(join(tmpdir(), "refold-package-")));

afterAll(() => rmSync(scratch, { recursive: true, force: true, maxRetries: 5 }));

describe.each(Object.keys(SOURCES))("installed from %s", (source) => {
  const project = join(scratch, source);
  const installed = join(project, "node_modules/refold");
  const bin = join(project, "node_modules/.bin/refold");
  beforeAll(async () => install(project, await SOURCES[source](scratch)));

  test("the package holds the build, the manual and the example tasks, and nothing else", () => {
    const files = readdirSync(installed, { recursive: true }).filter(
      (path) => !path.startsWith("node_modules") && statSync(join(installed, path)).isFile(),
    );
    const expected = [
      /^(LICENSE|(README|CHANGELOG)\.md|package\.json|docs\/.+\.(md|ts|png))$/,
      /^examples\/eval\//,
      /^dist\/(fingerprint|config\.schema\.json|store-template\.gz|\w+\/licenses\.txt)$/,
      /^dist\/(bin\/.+\.c?js|lib\/.+\.js|types\/.+\.d\.ts|inspector\/.+\.(html|js|css|svg))$/,
    ];
    expect(files.filter((path) => !expected.some((pattern) => pattern.test(path)))).toEqual([]);
    const read = (path) => readFileSync(join(installed, path));
    expect(files.filter((path) => read(path).includes(`${ROOT}/node_modules`))).toEqual([]);
  });

  test("with all its dependencies, it takes at most 85 MB on disk", async () => {
    expect(
      Number.parseInt(await sh(project, ["du", "-sm", "--exclude=@types", "node_modules"]), 10),
    ).toBeLessThanOrEqual(85);
  });

  test("every package that the shipped code imports is a dependency, and every dependency is imported", () => {
    const code = readdirSync(join(installed, "dist"), { recursive: true })
      .filter((path) => /^(bin|lib|types)\/.+\.(c?js|ts)$/.test(path))
      .map((path) => readFileSync(join(installed, "dist", path), "utf8"))
      .join("\n");
    // Some chunks are minified. A `require` after a backtick is text, in the code that a bundled validator generates.
    const imports = code.matchAll(
      /(?:(?:^|;)(?:import|export)\b[^;\n]*from ?|\bimport\(|(?<!`)\brequire(?:\$\d+)?\()"((?:@[\w-]+\/)?\w[\w-]*)["/]/gm,
    );
    const { dependencies, peerDependencies } = JSON.parse(
      readFileSync(join(installed, "package.json"), "utf8"),
    );
    const names = [...imports].map(([, name]) => name).filter((name) => !isBuiltin(name));
    expect([...new Set(names)].sort()).toEqual(Object.keys({ ...dependencies, ...peerDependencies }).sort());
    expect(readdirSync(join(project, "node_modules"))).not.toContain("react");
  });

  test("an import of refold loads no package that only some programs need", async () => {
    writeFiles(project, {
      "hooks.js": `import { appendFileSync } from "node:fs";
        export const load = (url, context, next) => (appendFileSync("loaded", url + "\\n"), next(url, context));`,
      "import.js": `import { appendFileSync } from "node:fs";
        import { createRequire, register } from "node:module";
        register("./hooks.js", import.meta.url);
        await import("refold");
        appendFileSync("loaded", Object.keys(createRequire(import.meta.url).cache).join("\\n"));`,
    });
    await sh(project, [process.execPath, "import.js"]);
    const loaded = readFileSync(join(project, "loaded"), "utf8").match(/\/.*\/node_modules\/.*/g);
    // A bundle names each of its modules in a comment.
    const bundled = loaded
      .filter((path) => path.includes("/refold/dist/"))
      .flatMap((path) => readFileSync(path, "utf8").match(/^\/\/ node_modules\/.*/gm) ?? []);
    const names = [...loaded, ...bundled].map((path) => /.*node_modules\/((@[^/]+\/)?[^/]+)/.exec(path)[1]);
    expect([...new Set(names)].sort()).toEqual([
      "@cfworker/json-schema",
      "croner",
      "image-dimensions",
      "leven",
      "lru-cache",
      "p-limit",
      "refold",
      "superjson",
      "xstate",
      "yocto-queue",
      "zod",
    ]);
  });

  test("the demo runs", async () => {
    expect(await sh(project, [bin], { TMPDIR: folder() })).toMatch(/SIGKILL.*ran once.*Replayed.*Try next/s);
  });

  test("the example tasks are evaluated with one command", async () => {
    const model = await modelServer(({ purpose }) => (purpose === "select" ? select("cut-release") : done()));
    const flags = ["--model", "test-model", "--base-url", model.baseUrl, "--token-budget", "1", "--json"];
    const cwd = folder();
    // The budget stops it in the first attempt, and the cancel removes that attempt's folder.
    const script = '"$0" eval --example --yes --arms cold "$@"; test $? = 4';
    const { id, planned } = JSON.parse(await sh(cwd, ["sh", "-c", script, bin, ...flags]));
    await sh(cwd, [bin, "cancel", id]);
    expect(planned).toBe(15);
    expect(JSON.stringify(model.requests[0].messages)).toContain("- cut-release: ");
  });

  test("a task runs with a config and a tool of the user's, and the inspector shows it", async () => {
    const calls = [
      { name: "greeting", arguments: { who: "world" } },
      { name: "shell", arguments: { command: "echo hello > hello.txt" } },
    ];
    const model = await modelServer(byStep({ toolCalls: calls }, { text: "Greeted. <COMPLETE>" }));
    writeFiles(project, {
      "refold.config.json": JSON.stringify({
        $schema: "./node_modules/refold/dist/config.schema.json",
        model: "test-model",
        baseUrl: model.baseUrl,
        workspace: "work",
        tools: "./tools.js",
      }),
      "tools.js": `import { defineTool } from "refold";
        import { z } from "zod";
        const input = z.object({ who: z.string() });
        export default defineTool({ name: "greeting", description: "Greets", input, run: ({ who }) => "Hi, " + who });`,
      "work/README": "",
    });

    await sh(project, [bin, "trust"]);
    const flags = ["--yes", "--no-analyze", "--verify", "grep hello hello.txt"];
    expect(await sh(project, [bin, "run", "Greet.", "--id", "greet", ...flags])).toBe("Greeted.\n");
    expect(readFileSync(join(project, "work/hello.txt"), "utf8")).toBe("hello\n");
    expect(model.requests.at(-1).messages).toContainEqual(expect.objectContaining({ content: "Hi, world" }));

    const ui = spawn(bin, ["ui", "--port", "0", "--no-open", "--json"], { cwd: project });
    const [closed, complaints] = [once(ui, "close"), text(ui.stderr)];
    onTestFinished(() => (ui.kill() ? closed : undefined));
    let printed = "";
    ui.stdout.on("data", (chunk) => {
      printed += chunk;
    });
    await until(() => printed.includes("}") || ui.exitCode !== null);
    if (ui.exitCode !== null) throw new Error(await complaints);
    const { url, token } = JSON.parse(printed);
    const get = async (path) => {
      const response = await fetch(new URL(path, url), { headers: { authorization: `Bearer ${token}` } });
      expect([path, response.status]).toEqual([path, 200]);
      return response.text();
    };
    const linked = [...(await get("/")).matchAll(/"\.\/(assets\/[^"]+)"/g)].map(([, path]) => path);
    const assets = readdirSync(join(installed, "dist/inspector/assets")).map((name) => `assets/${name}`);
    expect(linked).toContainEqual(expect.stringMatching(/\.js$/));
    for (const path of new Set([...linked, ...assets])) {
      expect(await get(path)).toBe(readFileSync(join(installed, "dist/inspector", path), "utf8"));
    }
    expect(JSON.parse(await get("/v1/runs")).runs).toMatchObject([{ id: "greet", status: "success" }]);
  });

  const CONFIG = `import { defineConfig, defineTool } from "refold";
    import { scriptedModel } from "refold/testing";
    import { z } from "zod";
    const input = z.object({ who: z.string() });
    export default defineConfig({
      tools: [defineTool({ name: "greeting", description: "Greets", input, run: ({ who }) => "Hi, " + who })],
      model: scriptedModel(({ step, messages }) =>
        step === 0
          ? { toolCalls: [{ name: "greeting", arguments: { who: "world" } }] }
          : { text: messages.at(-1)?.content + " <COMPLETE>" }),
    });`;

  test("refold.config.ts compiles strictly, and works in the project and where nothing is installed", async () => {
    const inside = join(project, "typed");
    writeFiles(inside, { "refold.config.ts": CONFIG });
    const strictly = ["--strict", "--noEmit", "--module", "nodenext", "--types", "node"];
    await sh(inside, [join(ROOT, "node_modules/.bin/tsc"), ...strictly, "refold.config.ts"]);

    for (const cwd of [inside, folder({ "refold.config.ts": CONFIG })])
      expect(await sh(cwd, [bin, "run", "Greet.", "--no-analyze"], { REFOLD_TRUST: "1" })).toBe(
        "Hi, world\n",
      );
  });

  test("the README's examples compile strictly, with every declaration checked, and run", async () => {
    const readme = readFileSync(join(installed, "README.md"), "utf8");
    const [[, machine], [, agent]] = readme.matchAll(/^```ts\n(.*?)^```/gms);
    writeFiles(project, {
      "machine.ts": machine,
      "agent.ts": agent,
      "rest.ts": `import { runMachine } from "refold/machines";
        export * from "refold/ai-sdk";
        export * from "refold/http";
        export type { useRun } from "refold/react";
        import { createRequire } from "node:module";
        const require = createRequire(import.meta.url);
        console.log(runMachine.id, require("refold/config.schema.json").title);`,
    });
    const strictly = ["--strict", "--skipLibCheck", "false", "--module", "nodenext", "--types", "node"];
    await sh(project, [
      join(ROOT, "node_modules/.bin/tsc"),
      ...strictly,
      "machine.ts",
      "agent.ts",
      "rest.ts",
    ]);

    const node = (file) => sh(project, [process.execPath, file], { FORCE_COLOR: "0" });
    expect(await node("machine.js")).toBe("shipped\n");
    expect(await node("agent.js")).toBe("Refunded.\n");
    expect(await node("rest.js")).toBe("run refold.config.json\n");
  });
});
