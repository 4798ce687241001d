import { spawnSync } from "node:child_process";

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** The median of each figure, over rounds that each give the same figures. */
export function medians(rounds) {
  if (typeof rounds[0] === "number") return median(rounds);
  const names = Object.keys(rounds[0]);
  return Object.fromEntries(names.map((name) => [name, medians(rounds.map((round) => round[name]))]));
}

/** Runs Node afresh. `endsBy` is the signal that the process is meant to die of. */
export function node(args, { endsBy = null, ...options } = {}) {
  // These would make the peers send traces, or add a machine's own settings to each start of Node.
  const env = Object.entries(process.env).filter(
    ([name]) => !/^(LANG(SMITH|CHAIN)|DBOS|REFOLD|NODE)_/.test(name),
  );
  const start = performance.now();
  const { status, signal, stdout, stderr } = spawnSync(process.execPath, args, {
    encoding: "utf8",
    env: Object.fromEntries(env),
    ...options,
  });
  if (signal !== endsBy || status) throw new Error(`node ${args.join(" ")} failed:\n${stderr}`);
  return { stdout, ms: performance.now() - start };
}
