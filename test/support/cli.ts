import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { openEngine } from "../../src/index.js";
import { folder, writeFiles } from "./files.js";
import { modelServer } from "./model-server.js";

export const BIN = fileURLToPath(new URL("../../dist/bin/refold.js", import.meta.url));

/** Starts the built binary. `output` fills as it runs, and `finished` has the end. */
export function spawnRefold(args, { cwd, env, input } = {}) {
  const child = spawn(process.execPath, [BIN, ...args], { cwd, env: { ...process.env, ...env } });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  child.stdin.on("error", () => {}).end(input);
  const finished = once(child, "close").then(([code, signal]) => ({
    code,
    signal,
    ...output,
    json: () => JSON.parse(output.stdout),
  }));
  return { child, output, finished };
}

/**
 * A workspace, a store and a model server, with the built binary pointed at them.
 * `host()` opens the store in this process, which makes each command a guest and about three times quicker.
 */
export async function project({
  files = {},
  script = () => ({ text: "Done. <COMPLETE>" }),
  env: extraEnv = {},
} = {}) {
  const root = folder();
  const [workspace, store] = [join(root, "workspace"), join(root, "store")];
  mkdirSync(workspace);
  writeFiles(workspace, files);
  const server = await modelServer(script);
  const env = {
    REFOLD_STORE: store,
    REFOLD_MODEL: "test-model",
    OPENAI_BASE_URL: server.baseUrl,
    ...extraEnv,
  };
  const start = (args, options = {}) => {
    const started = spawnRefold(args, { cwd: workspace, ...options, env: { ...env, ...options.env } });
    onTestFinished(() => void started.child.kill("SIGKILL"));
    return started;
  };
  const host = async (options = {}) => {
    const engine = await openEngine({ store, ...options });
    onTestFinished(() => engine.close());
    return engine;
  };
  return { root, workspace, store, server, env, start, host, refold: (...args) => start(args).finished };
}
