import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { sql } from "../../src/store/backend.js";
import { sha256 } from "../../src/store/chain.js";
import { openStore } from "../../src/store/store.js";
import { until } from "../support/files.js";

export const hasProgram = (name) => spawnSync("sh", ["-c", `command -v ${name}`]).status === 0;

/** Root passes over modes, unless it gives that power up. */
export const AS_USER =
  process.getuid() === 0 ? ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] : [];

/** A store that has been reached, and is closed when the test ends. */
export async function open(location) {
  const store = await openStore(location);
  onTestFinished(() => store.backend.close());
  await store.query(sql("SELECT 1"));
  return store;
}

export const ownerOf = (store) => JSON.parse(readFileSync(join(store, "owner"), "utf8"));

/** Every file's digest, by its path. */
export function filesIn(root) {
  const paths = readdirSync(root, { recursive: true }).filter((path) => statSync(join(root, path)).isFile());
  return Object.fromEntries(paths.map((path) => [path, sha256(readFileSync(join(root, path)))]));
}

export function start(argv, options = {}) {
  const child = spawn(argv[0], argv.slice(1), { ...options, env: { ...process.env, ...options.env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  return {
    child,
    output,
    finished: once(child, "close").then(([code, signal]) => ({ code, signal, ...output })),
  };
}

const built = (path) => JSON.stringify(new URL(`../../dist/src/${path}`, import.meta.url).href);

/** The command for a program that uses the built library. */
export function program(code) {
  const imports = `
    import { defineTool, openEngine } from ${built("index.js")};
    import { scriptedModel } from ${built("testing.js")};
    import { Database } from ${built("store/embedded/database.js")};
    import { z } from "zod";`;
  return [process.execPath, "--liftoff-only", "--input-type=module", "-e", `${imports}\n${code}`];
}

/** Another process that owns the store. It kills itself between committing a statement that starts with `diesAfter` and answering. */
export async function otherOwner(store, { diesAfter } = {}) {
  const owner = start(
    program(`
      await openEngine({ store: ${JSON.stringify(store)} });
      const { run } = Database.prototype;
      Database.prototype.run = function (statements) {
        const results = run.call(this, statements);
        if (statements.some(({ text }) => text.startsWith(${JSON.stringify(diesAfter ?? "never")}))) process.kill(process.pid, "SIGKILL");
        return results;
      };
      console.log("open");
      process.stdin.resume();`),
  );
  await until(() => owner.output.stdout || owner.output.stderr);
  if (!owner.output.stdout) throw new Error(owner.output.stderr);
  return owner;
}
