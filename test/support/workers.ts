import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const BIN = fileURLToPath(new URL("../../dist/bin/refold.js", import.meta.url));

/** A worker process on a machine of its own, which is the folder `home`. `logs` fills with its parsed lines. */
export function spawnWorker(home, env, args = []) {
  mkdirSync(home, { recursive: true });
  const child = spawn(process.execPath, [BIN, "worker", ...args], {
    cwd: home,
    env: { ...process.env, ...env, XDG_STATE_HOME: home },
    stdio: ["ignore", "ignore", "pipe"],
  });
  const logs = [];
  const exited = once(child, "close").then(([code]) => code);
  const ready = new Promise((resolve, reject) => {
    createInterface(child.stderr).on("line", (line) => {
      logs.push(line.startsWith("{") ? JSON.parse(line) : { level: "stray", message: line });
      if (logs.at(-1).message === "worker ready") resolve(logs.at(-1));
    });
    exited.then(() => reject(new Error(`The worker ended: ${JSON.stringify(logs)}`)));
  });
  ready.catch(() => {});
  return { child, home, logs, ready, exited };
}
