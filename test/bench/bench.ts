/** Runs each benchmark in a fresh process, one after another. */
import { execFileSync } from "node:child_process";
import { join } from "node:path";

const BENCHMARKS = [
  ["steps.ts", "1000"],
  ["steps.ts", "10000"],
  ["steps.ts", "100", "100"],
  ["snapshot.ts"],
  ["skills.ts"],
];

for (const [file, ...args] of BENCHMARKS) {
  execFileSync(process.execPath, [...process.execArgv, join(import.meta.dirname, file), ...args], {
    stdio: "inherit",
  });
}
