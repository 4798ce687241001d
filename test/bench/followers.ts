/** What idle followers cost a server. It needs Linux. Usage: npm run bench:followers -- [--followers 1000] [--seconds 30] */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { get } from "node:http";
import { availableParallelism, cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { openEngine } from "../../dist/src/index.js";
import { scriptedModel } from "../../dist/src/testing.js";
import { startPostgres } from "../support/postgres.js";

const { values } = parseArgs({
  options: {
    followers: { type: "string", default: "1000" },
    seconds: { type: "string", default: "30" },
  },
});
const [followers, seconds] = [Number(values.followers), Number(values.seconds)];
const BIN = join(import.meta.dirname, "../../dist/bin/refold.js");
/** Time for the compiler's threads and the collector to finish with the start. */
const SETTLE_MS = 10_000;
const TICKS_A_SECOND = Number(execFileSync("getconf", ["CLK_TCK"], { encoding: "utf8" }));

/** Each follower gets a run of its own, which is the dearer case. */
async function waitingRuns(store) {
  const model = scriptedModel(() => ({ toolCalls: [{ name: "ask", arguments: {} }] }));
  const clientTools = [{ name: "ask", description: "Asks.", parameters: { type: "object" } }];
  const engine = await openEngine({ store, model, clientTools });
  const runs = [];
  while (runs.length < followers) runs.push(await (await engine.start({ task: "Wait." })).result());
  await engine.close();
  if (runs.some(({ status }) => status !== "waiting")) throw new Error("A run does not wait.");
  return runs;
}

/** User and system time of all the process's threads, as a percentage of one core. */
async function cpuShare(pid) {
  const used = () => {
    const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
    return (Number(fields[11]) + Number(fields[12])) / TICKS_A_SECOND;
  };
  await sleep(SETTLE_MS);
  const before = used();
  await sleep(seconds * 1000);
  return `${((100 * (used() - before)) / seconds).toFixed(1)}%`;
}

async function measure(name, store, cwd) {
  const runs = await waitingRuns(store);
  const args = [BIN, "serve", "--store", store, "--port", "0", "--json"];
  const server = spawn(process.execPath, args, { cwd, stdio: ["ignore", "pipe", "ignore"] });
  const streams = [];
  try {
    const { url, token } = JSON.parse(await once(server.stdout, "data"));
    const alone = await cpuShare(server.pid);
    for (const { id, seq } of runs) {
      const request = get(`${url}/v1/runs/${id}/events?after=${seq}`, {
        headers: { authorization: `Bearer ${token}` },
      });
      const [response] = await once(request, "response");
      streams.push(response.resume());
    }
    const followed = await cpuShare(server.pid);
    const open = streams.filter(({ statusCode, closed }) => statusCode === 200 && !closed).length;
    console.log(`${name}: ${followed} of a core with ${open} idle followers, and ${alone} with none.`);
  } finally {
    for (const stream of streams) stream.destroy();
    if (server.kill("SIGKILL")) await once(server, "close");
  }
}

const root = mkdtempSync(join(tmpdir(), "refold-bench-"));
process.env.XDG_STATE_HOME = root;
const postgres = await startPostgres();
try {
  console.log(`${availableParallelism()} cores of ${cpus()[0].model.trim()}, Node ${process.versions.node}`);
  await measure("Embedded", join(root, "store"), root);
  await measure("PostgreSQL", await postgres.newDatabase(), root);
} finally {
  await postgres.stop();
  rmSync(root, { recursive: true, force: true });
}
