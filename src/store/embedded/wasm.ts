import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { setFlagsFromString } from "node:v8";

/** Node's types leave this global out. */
declare const WebAssembly: { Module: new (bytes: Uint8Array) => object };

const V8 = Number.parseInt(process.versions.v8, 10);
const IS_USERS_CHOICE = process.execArgv.some((flag) => /^--.*(liftoff|wasm.*tier)/.test(flag));

type Flags = [own: string, usual: string];

/**
 * By V8's major version, the flags that keep its optimiser off PostgreSQL, where it would cost seconds of CPU and much memory.
 * V8 reads some when it compiles the module, and others when it compiles a function, which is at that function's first call.
 */
const BY_MODULE_AND_FUNCTION: { module: Flags; calls?: Flags } = {
  module: ["--no-wasm-dynamic-tiering --no-wasm-tier-up", "--wasm-dynamic-tiering --wasm-tier-up"],
  calls: ["--no-wasm-tier-up", "--wasm-tier-up"],
};
const BY_VERSION: Record<number, typeof BY_MODULE_AND_FUNCTION | undefined> = {
  11: BY_MODULE_AND_FUNCTION,
  12: BY_MODULE_AND_FUNCTION,
  13: { module: ["--wasm-tiering-budget=2000000000", "--wasm-tiering-budget=13000000"] },
};
const FLAGS = IS_USERS_CHOICE ? undefined : BY_VERSION[V8];

/** Most of PostgreSQL never runs, so each function is checked when it is first called. */
const LAZY: Flags = ["--wasm-lazy-validation", "--no-wasm-lazy-validation"];

let compiled: object | undefined;
let callers = 0;

/** PostgreSQL, compiled once a process. */
export function postgresModule(): object {
  if (compiled) return compiled;
  const folder = dirname(createRequire(import.meta.url).resolve("@electric-sql/pglite"));
  const bytes = readFileSync(join(folder, "pglite.wasm"));
  if (FLAGS) setFlagsFromString(`${FLAGS.module[0]} ${LAZY[0]}`);
  try {
    compiled = new WebAssembly.Module(bytes);
    return compiled;
  } finally {
    if (FLAGS) setFlagsFromString(`${FLAGS.module[1]} ${LAZY[1]}`);
  }
}

/**
 * Comes before any call into PostgreSQL, and returns what must come after it. The flag cannot just stay set: V8 would then
 * refuse all cached code, even that of Node's own modules.
 */
export function enterPostgres(): () => void {
  const [own, usual] = FLAGS?.calls ?? [];
  // Emscripten sets the exit code of the whole process when PostgreSQL's main returns.
  const { exitCode } = process;
  if (own && callers++ === 0) setFlagsFromString(own);
  return () => {
    if (usual && --callers === 0) setFlagsFromString(usual);
    if (process.exitCode !== exitCode) process.exitCode = exitCode;
  };
}
