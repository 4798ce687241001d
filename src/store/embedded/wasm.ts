import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { setFlagsFromString } from "node:v8";

/** Node's types leave this global out. */
declare const WebAssembly: { Module: new (bytes: Uint8Array) => object };

/** How much a function must run before V8 compiles it a second time, to optimise it. */
const TIERING_FLAG = "--wasm-tiering-budget";
const PATIENT_BUDGET = 2_000_000_000;
const DEFAULT_BUDGET = Number.parseInt(process.versions.v8, 10) < 12 ? 1_800_000 : 13_000_000;

let compiled: object | undefined;

/**
 * PostgreSQL, compiled once a process. Left alone, V8 spends seconds of CPU and 50 MB on optimising
 * code that barely runs. A module takes its budget as it is compiled, so no other module is affected.
 */
export function postgresModule(): object {
  if (compiled) return compiled;
  const folder = dirname(createRequire(import.meta.url).resolve("@electric-sql/pglite"));
  const bytes = readFileSync(join(folder, "pglite.wasm"));
  const isUsersChoice = process.execArgv.some((flag) => flag.replaceAll("_", "-").startsWith(TIERING_FLAG));
  if (!isUsersChoice) setFlagsFromString(`${TIERING_FLAG}=${PATIENT_BUDGET}`);
  try {
    compiled = new WebAssembly.Module(bytes);
    return compiled;
  } finally {
    if (!isUsersChoice) setFlagsFromString(`${TIERING_FLAG}=${DEFAULT_BUDGET}`);
  }
}
